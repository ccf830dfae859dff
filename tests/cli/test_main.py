"""How the command ends: signals at any moment, kills, and the system's limits."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest

import gpudss
from gpudss.cli.commands import app
from tests.support.folders import contents, record_of
from tests.support.runs import command

AB, BA = ("--compare", "group", "A", "B"), ("--compare", "group", "B", "A")
# The command, with something happening to it when it first opens, renames or imports something that matches.
MEDDLED = """
import os, re, signal, sys
from gpudss.cli.main import program

def hook(event, arguments, done=[]):
    if done or event not in ("open", "import", "os.rename"):
        return
    if re.search({when!r} + "$", f"{{event}} {{arguments[0]}}"):
        done.append(None)
        try:
            {what}
        except BaseException:  # as an import, a finaliser or a callback from C may
            pass

sys.addaudithook(hook)
program()
"""


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    """A study with a run, its report and a store."""
    folder = tmp_path_factory.mktemp("earlier")
    sheet = gpudss.simulate(sites=20_000).write(folder / "s")
    (folder / "genes.bed").write_text("chr1\t1000\t90000\tgene\t0\t+\n")
    assert command("run", sheet, *AB, "--out", folder / "r") == 0
    assert command("import", sheet, "--samples", "A1,B1", "--out", folder / "c.zarr") == 0
    (folder / "tmp").mkdir()
    return folder


@pytest.fixture
def work(earlier, tmp_path):
    return shutil.copytree(earlier, tmp_path / "work")


def start(folder, *words, script="from gpudss.cli.main import program; program()", **options):
    environment = os.environ | {"TMPDIR": str(folder / "tmp")}
    words = [sys.executable, "-c", script, *map(str, words)]
    return subprocess.Popen(
        words, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def ended(process):
    output = process.communicate(timeout=120)[0]
    assert "Traceback" not in output, output
    return process.returncode, output


def meddled(folder, when, what, *words):
    return ended(start(folder, *words, script=MEDDLED.format(when=when, what=what)))


RUN, IMPORT = ("run", "s/samples.tsv", *BA, "--out", "r"), ("import", "s/samples.tsv", "--out", "c.zarr")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "when", "number"),
    [
        (RUN, "click", signal.SIGINT),
        (RUN, "dmls.tsv", signal.SIGHUP),
        (("regions", "r", "--fdr", 0.01), "dmrs.bed", signal.SIGTERM),
        (("report", "r"), "numpy", signal.SIGINT),
        (IMPORT, ".partial", signal.SIGINT),
        (("sheet", "s", "--out", "sheet.tsv"), "rename .*sheet.tsv", signal.SIGTERM),
    ],
)
def test_a_signal_stops_the_command_even_where_an_exception_would_be_lost(earlier, work, words, when, number):
    status, output = meddled(work, when, f"os.kill(os.getpid(), {int(number)})", *words)
    assert (status, output.splitlines()[-1]) == (128 + number, f"Stopped by {number.name}.")
    assert contents(work) == contents(earlier) and not list(work.rglob(".gpudss*"))


@pytest.mark.slow
def test_a_signal_during_the_final_moves_waits_for_them(work):
    assert meddled(work, "rename .*dmrs.tsv", "os.kill(os.getpid(), 15)", *RUN)[0] == 143
    assert not list(work.rglob("*gpudss-*"))
    assert record_of(work / "r")["test"]["description"] == "B minus A"


@pytest.mark.slow
@pytest.mark.parametrize(("words", "when"), [(RUN, "dmls.tsv"), (("simulate", "--out", "s"), "A1.cov.gz")])
def test_a_signal_gives_the_terminal_its_cursor_back(work, monkeypatch, words, when):
    monkeypatch.setenv("TERM", "xterm")
    script = "import sys; sys.stderr.isatty = lambda: True" + MEDDLED.format(when=when, what="os.kill(os.getpid(), 2)")
    status, output = ended(start(work, *words, script=script))
    assert status == 130 and 0 <= output.rfind("\x1b[?25l") < output.rfind("\x1b[?25h"), output


def test_a_signal_that_is_ignored_as_under_nohup_stays_ignored(work):
    script = MEDDLED.format(when="click", what="os.kill(os.getpid(), signal.SIGHUP)")
    process = start(work, "--version", script=script, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    assert ended(process)[0] == 0


@pytest.mark.slow
def test_a_kill_leaves_the_earlier_run_and_the_next_removes_what_is_left(earlier, work):
    assert meddled(work, "dmls.tsv", "os.kill(os.getpid(), 9)", *RUN)[0] == -9
    assert contents(work, hidden=False) == contents(earlier) and list(work.rglob(".gpudss*"))
    assert command("run", work / "s/samples.tsv", *BA, "--out", work / "r") == 0
    assert contents(work).keys() == contents(earlier).keys()


COMMANDS = {
    "run": RUN,
    "tests": (*RUN, *AB, "--design", "~ group"),
    "extras": (*RUN, "--report", "--tracks", "--annotate", "genes.bed"),
    "cluster": (*RUN, "--scheduler", "local", "--threads", 2),
    "regions": ("regions", "r", "--fdr", 0.01),
    "report": ("report", "r"),
    "plot": ("plot", "r", "chr1:1000-9000"),
    "annotate": ("annotate", "r", "genes.bed"),
    "tracks": ("tracks", "r"),
    "import": IMPORT,
    "convert": ("convert", "s/A1.cov.gz", "--out", "A1.tsv"),
    "simulate": ("simulate", "--out", "s", "--sites", 100_000),
    "sheet": ("sheet", "s", "--out", "new/sheet.tsv"),
    "demo": ("demo",),
    "doctor": ("doctor", "--sites", 1000),
}


@pytest.mark.parametrize("name", ["plot", "convert"])
def test_a_single_file_that_is_named_is_replaced(work, monkeypatch, name):
    monkeypatch.chdir(work)
    (work / "named.png").write_text("mine")
    assert command(*COMMANDS[name], "--out", "named.png") == 0
    assert (work / "named.png").read_bytes().startswith(b"\x89PNG" if name == "plot" else b"chr\tpos")


def test_every_command_is_swept():
    assert set(app.commands) == {words[0] for words in COMMANDS.values()}


def limited(kind, size):
    return lambda: resource.setrlimit(kind, (size, size))


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name == "tracks" else pytest.mark.slow)
        for name in COMMANDS
        if name not in ("doctor", "cluster")  # one writes nothing, and the other what `run` does
    ],
)
def test_a_full_disk_gets_a_message_and_changes_nothing(earlier, work, name):
    room = 50 if name == "sheet" else 2000
    status, output = ended(start(work, *COMMANDS[name], preexec_fn=limited(resource.RLIMIT_FSIZE, room)))
    assert status == 1 and output.splitlines()[-1].startswith("error: Cannot write to"), output
    assert ".gpudss-" not in output and "panicked" not in output
    assert contents(work) == contents(earlier) and not list(work.rglob(".gpudss*"))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
@pytest.mark.parametrize(("kilobytes", "status"), [(300_000, 1), (600_000, 0)])
def test_a_limit_on_address_space_gives_results_or_a_message(work, kilobytes, status):
    found, output = ended(start(work, *RUN, "--threads", 2, preexec_fn=limited(resource.RLIMIT_AS, kilobytes * 1024)))
    assert found == status and ("ulimit -v" in output) == bool(status), output


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
def test_a_library_that_does_not_fit_in_the_address_space_gets_a_message(earlier, work):
    fill = "done.append([]); [done[-1].append(__import__('mmap').mmap(-1, 10**7)) for _ in range(99)]"
    script = MEDDLED.format(when="import numpy", what=fill)
    status, output = ended(start(work, *RUN, script=script, preexec_fn=limited(resource.RLIMIT_AS, 600 << 20)))
    assert status == 1 and "ulimit -v" in output and contents(work) == contents(earlier)


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_a_signal_at_any_moment_leaves_the_old_files_or_the_new(earlier, tmp_path, name):
    """GPUDSS_SIGNAL_STEPS sets how many moments of each command are tried."""
    if name == "cluster":
        pytest.importorskip("distributed")
    steps, old = int(os.environ.get("GPUDSS_SIGNAL_STEPS", 4)), contents(earlier)
    script = "import gpudss.cli.main as m; real = m.show_notes; m.show_notes = lambda: (print(flush=True), real())"

    def attempt(delay, number):
        shutil.rmtree(work := tmp_path / "work", ignore_errors=True)
        shutil.copytree(earlier, work)
        process = start(work, *COMMANDS[name], script=f"{script}; m.program()", start_new_session=True)
        process.stdout.readline()
        began = time.monotonic()
        if delay is not None:
            time.sleep(delay)
            (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)  # Ctrl-C reaches children too
        status, output = ended(process)
        assert status in (0, 128 + number, -number) and "error" not in output, output
        assert not [path for path in work.rglob("*gpudss-*") if path.name != "gpudss-demo"]
        assert not list((work / "tmp").iterdir())
        # Records and pages hold times, so of those it only counts whether they have changed.
        found = {file: data != old.get(file) if file.endswith((".json", ".html")) else data
                 for file, data in contents(work).items()}  # fmt: skip
        return status, found, time.monotonic() - began

    _, new, seconds = attempt(None, 0)
    untouched = {file: False if file.endswith((".json", ".html")) else data for file, data in old.items()}
    simulated = {file: data for file, data in new.items() if not file.startswith("gpudss-demo/results/")}
    for step in range(steps):
        status, found, _ = attempt(seconds * (step + 0.5) / steps, (signal.SIGINT, signal.SIGTERM)[step % 2])
        assert found == new or (status != 0 and found in (untouched, simulated))  # the demo has two whole steps
