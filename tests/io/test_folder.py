"""A run's outputs appear whole or not at all, and replace nothing but an earlier run's."""

import os
import signal
import subprocess
import sys

import pytest

import gpudss
from tests.support.runs import command

AB = "--compare", "group", "A", "B"
# The command, with something happening to it once the site table is part written.
INTERRUPTED = """
import os, resource, signal, sys
from gpudss.io import tables
from gpudss.cli.main import main

def text(frame, *rest, real=tables._text, calls=[]):
    calls.append(None)
    if len(calls) == 6:
        {}
    return real(frame, *rest)

tables._text = text
main(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    return gpudss.simulate(sites=70_000, groups=(2, 2)).write(tmp_path_factory.mktemp("data"))


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("event", "status", "tidy"),
    [
        ("os.kill(os.getpid(), signal.SIGINT)", 130, True),
        ("os.kill(os.getpid(), signal.SIGTERM)", 143, True),
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL, False),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))", 1, True),  # writes fail, as on a full disk
    ],
)
def test_an_interrupted_run_leaves_the_earlier_one_whole(sheet, tmp_path, event, status, tidy):
    out, scratch = tmp_path / "out", tmp_path / "tmp"
    scratch.mkdir()
    command("run", sheet, *AB, "--out", out)
    earlier = contents(out)
    words = [sys.executable, "-c", INTERRUPTED.format(event), "run", sheet, *AB, "--method", "dss", "--out", out]
    ended = subprocess.run(words, capture_output=True, text=True, env=os.environ | {"TMPDIR": str(scratch)})
    assert ended.returncode == status and "Traceback" not in ended.stderr
    assert status != 1 or f"Cannot write to {out}" in ended.stderr
    now = contents(out)
    assert {name: data for name, data in now.items() if tidy or not name.startswith(".")} == earlier
    assert not list(scratch.iterdir())
    command("run", sheet, *AB, "--out", out)
    assert contents(out).keys() == earlier.keys()


def test_a_new_run_removes_what_was_made_from_the_old_one_and_nothing_else(sheet, tmp_path):
    command("run", sheet, *AB, "--out", tmp_path)
    (tmp_path / "report.html").write_text("of the old run")
    (tmp_path / "notes.txt").write_text("mine")
    command("run", sheet, *AB, "--tiles", 1000, "--out", tmp_path)
    assert {"notes.txt", "regions.tsv"} <= contents(tmp_path).keys()
    assert not {"report.html", "sites.tsv"} & contents(tmp_path).keys()


@pytest.mark.parametrize("name", ["sites.tsv", "dmrs.bed", "run.json"])
def test_a_file_that_gpudss_did_not_write_is_never_replaced(sheet, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert f"{tmp_path / name}: was not written by gpudss" in command("run", sheet, *AB, "--out", tmp_path)
    assert contents(tmp_path) == {name: b"mine"}


def test_an_out_that_is_a_file_is_refused(sheet, tmp_path):
    (tmp_path / "file").write_text("mine")
    assert "Cannot write to" in command("run", sheet, *AB, "--out", tmp_path / "file")
