"""A folder holds one whole run, and publishing replaces nothing but what gpudss recorded, unchanged."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gpudss.errors import InputError, ResourceError
from gpudss.io import claim
from gpudss.io.place import Place, place_of
from gpudss.io.run.destination import publishing
from gpudss.io.run.journal import whole_record
from tests.support.folders import contents, fill, publish, record_of

RUN = {"dmrs.tsv", "sites.tsv", "state/pos.npy", "run.json"}
TWO = "A - B", "A - C"


def says(folder):
    """What the files of the runs under a folder say."""
    files = contents(folder)
    texts = {json.loads(data)["test"] for name, data in files.items() if name.endswith("run.json")}
    return texts | {data.decode() for name, data in files.items() if not name.endswith(".json")}


def test_a_new_run_removes_the_old_ones_files_and_no_others(tmp_path):
    publish(tmp_path, "old", names=["dmrs.tsv", "report.html", "tracks/diff.bw", "plots/a.png"])
    mine = dict.fromkeys(["tracks/H3K27ac.bw", "background.bed", "notes.txt", "dmrs.annotated.tsv"], b"mine")
    for name, data in mine.items():
        (tmp_path / name).write_bytes(data)
    publish(tmp_path, "new")
    assert contents(tmp_path).keys() == RUN | mine.keys()
    assert mine.items() <= contents(tmp_path).items()
    assert not (tmp_path / "plots").exists()


@pytest.mark.parametrize(
    "name",
    ["sites.tsv", "dmrs.bed", "run.json", "report.html", "background.bed", "tracks/diff.bw", "tracks/level1.A.bw",
     "state/pos.npy", "state", "tracks", "gpudss-unfinished.json"],
)  # fmt: skip
def test_a_users_file_is_never_replaced_and_the_run_is_refused_at_its_start(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    options = {"files": ["sites.tsv"], "additions": ["report", "annotation", "tracks"]}
    with pytest.raises(InputError, match=f"^{tmp_path / name}: .*Move it"), publishing(tmp_path, **options):
        pytest.fail("the run started")
    assert contents(tmp_path) == {name: b"mine"}


def test_a_folder_or_a_broken_link_with_an_outputs_name_is_refused(tmp_path):
    (tmp_path / "a" / "dmrs.tsv").mkdir(parents=True)
    (tmp_path / "b").mkdir()
    (tmp_path / "b" / "dmrs.tsv").symlink_to("elsewhere")
    for out in "ab":
        with pytest.raises(InputError, match="was not written by gpudss"):
            publish(tmp_path / out, "new")


@pytest.mark.parametrize("name", ["dmrs.tsv", "run.json"])
def test_an_output_that_was_edited_is_the_users(tmp_path, name):
    publish(tmp_path, "old")
    before = (tmp_path / name).stat()
    (tmp_path / name).write_text((tmp_path / name).read_text().replace("old", "own"))
    os.utime(tmp_path / name, ns=(before.st_atime_ns, before.st_mtime_ns))
    edited = contents(tmp_path)
    with pytest.raises(InputError, match=f"{name}: has changed since gpudss wrote it"):
        publish(tmp_path, "new")
    assert contents(tmp_path) == edited


def test_an_edited_output_that_is_not_in_the_way_stays_and_is_named(tmp_path, caplog):
    publish(tmp_path, "old", names=["dmrs.tsv", "report.html"])
    (tmp_path / "report.html").write_text("mine")
    publish(tmp_path, "new")
    assert (tmp_path / "report.html").read_text() == "mine"
    assert "not part of this run: report.html" in caplog.text


def test_damaged_state_is_mended_by_running_again(tmp_path):
    publish(tmp_path, "old")
    (tmp_path / "state" / "pos.npy").write_text("damaged")
    publish(tmp_path, "new")
    assert says(tmp_path) == {"new"}


def test_a_runs_own_input_is_neither_removed_nor_replaced(tmp_path):
    publish(out := tmp_path / "out", "old", names=["dmrs.bed", "background.bed"])
    (tmp_path / "link.bed").symlink_to(out / "dmrs.bed")
    with pytest.raises(InputError, match=r"dmrs\.bed: is an input of this run"):
        publish(out, "new", inputs=[tmp_path / "link.bed"])
    publish(out, "new", inputs=[None, out / "background.bed"])
    assert (out / "background.bed").read_text() == "old"


def test_a_record_cannot_reach_outside_its_folder(tmp_path):
    (tmp_path / "mine").write_text("mine")
    publish(out := tmp_path / "out", "old")
    record = record_of(out)
    (out / "run.json").write_text(json.dumps(record | {"files": [*record["files"], "../mine"]}))
    with pytest.raises(InputError, match="left alone"):
        publish(out, "new")
    assert (tmp_path / "mine").exists()


def test_a_file_that_appears_during_the_run_stays_and_so_do_the_new_results(tmp_path):
    with pytest.raises(InputError, match="The new results are kept in") as error, publishing(tmp_path) as destination:
        fill(destination.stages[0], "new")
        (tmp_path / "dmrs.tsv").write_text("mine")
    (kept,) = tmp_path.glob("gpudss-unpublished-*")
    assert str(kept) in str(error.value)
    assert (contents(kept).keys(), (tmp_path / "dmrs.tsv").read_text()) == (RUN, "mine")


def test_a_newer_format_is_not_replaced(tmp_path):
    publish(tmp_path, "old")
    (tmp_path / "run.json").write_text(json.dumps(record_of(tmp_path) | {"format_version": 3}))
    with pytest.raises(InputError, match="newer gpudss"):
        publish(tmp_path, "new")


def test_a_folder_of_format_1_is_replaced_unless_a_table_is_later_than_its_record(tmp_path, caplog):
    shutil.copytree(Path(__file__).parents[2] / "fixtures" / "run_v1", tmp_path, dirs_exist_ok=True)
    (tmp_path / "report.html").write_text("whose, the record does not say")
    for path in tmp_path.rglob("*"):
        os.utime(path, (0, 1000 + 60 * (path.name == "dmrs.tsv")))
    with pytest.raises(InputError, match=r"dmrs\.tsv: has changed"):
        publish(tmp_path, "new")
    os.utime(tmp_path / "dmrs.tsv", (0, 1000))
    publish(tmp_path, "new")
    assert contents(tmp_path).keys() == RUN | {"report.html"}
    assert "not part of this run: report.html" in caplog.text


def test_an_out_that_is_a_file_or_a_mangled_url_is_refused(tmp_path):
    (tmp_path / "file").write_text("mine")
    for out in (tmp_path / "file", tmp_path / "file" / "inner"):
        with pytest.raises(ResourceError, match="Cannot write to"):
            publish(out, "new")
    with pytest.raises(InputError, match="looks like a URL"):
        publish(Path("s3://bucket/results"), "new")


def test_a_run_that_fails_leaves_no_folder(tmp_path):
    with pytest.raises(KeyboardInterrupt), publishing(tmp_path / "a" / "b", tests=TWO):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_a_later_run_replaces_all_the_earlier_tests(tmp_path):
    publish(tmp_path, "single", names=["dmrs.tsv", "report.html"])
    publish(tmp_path, "two", tests=TWO)
    assert ({path.name for path in tmp_path.iterdir()}, says(tmp_path)) == ({"A_vs_B", "A_vs_C", "tests.json"}, {"two"})
    publish(tmp_path, "others", tests=["A - B", "age", "AGE", "state"])
    assert {path.name for path in tmp_path.iterdir()} == {"A_vs_B", "age", "AGE_2", "state_2", "tests.json"}
    publish(tmp_path, "single")
    assert contents(tmp_path).keys() == RUN and len(list(tmp_path.iterdir())) == 4


def test_runs_that_the_user_put_in_inner_folders_stay(tmp_path, caplog):
    publish(tmp_path, "two", tests=TWO)
    for name in ("mine", "A_vs_C"):
        publish(tmp_path / name, "mine")
    publish(tmp_path, "new", tests=["x", "y"])
    assert [says(tmp_path / name) for name in ("mine", "A_vs_C", "A_vs_B")] == [{"mine"}, {"mine"}, set()]
    assert "not part of this run: A_vs_C, mine" in caplog.text


def test_an_interrupt_between_two_tests_leaves_both_as_they_were(tmp_path):
    publish(tmp_path, "old", tests=TWO)
    earlier = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt), publishing(tmp_path, tests=TWO) as destination:
        fill(destination.stages[0], "new")
        raise KeyboardInterrupt
    assert contents(tmp_path) == earlier


def killed_states(tmp_path, monkeypatch, old_tests, new_tests):
    """Copies of a folder as a kill would leave it before each step of publishing."""
    out, copies = tmp_path / "out", []
    publish(out, "old", tests=old_tests, names=["dmrs.tsv", "report.html", "state/pos.npy"])

    def copying(step):
        def wrapped(*arguments):
            copies.append(shutil.copytree(out, tmp_path / str(len(copies))))
            return step(*arguments)

        return wrapped

    with monkeypatch.context() as patch:
        for name in ("take", "remove"):
            patch.setattr(Place, name, copying(getattr(Place, name)))
        publish(out, "new", tests=new_tests)
    for module in ("claim", "staging"):
        monkeypatch.setattr(f"gpudss.io.{module}.is_running", lambda owner: False)
    assert len(copies) > 8
    return copies


@pytest.mark.parametrize(("old_tests", "new_tests"), list(itertools.product([[""], TWO], [[""], ["A - B", "age"]])))
def test_after_a_kill_at_any_step_a_reader_finds_one_whole_run(tmp_path, monkeypatch, old_tests, new_tests):
    seen = []
    for copy in killed_states(tmp_path, monkeypatch, old_tests, new_tests):
        visible = contents(copy, hidden=False)
        for name in (name for name in visible if name.endswith("run.json")):  # for programs that know of no journal
            record = json.loads(visible[name])
            tables = {visible[name.replace("run.json", file)] for file in record["files"] if file != "run.json"}
            assert tables == {record["test"].encode()}
        unfinished = "gpudss-unfinished.json" in visible
        whole_record(place_of(copy / ("" if len(new_tests) == 1 else "A_vs_B")))
        texts = {data for name, data in contents(copy, hidden=False).items() if not name.endswith(".json")}
        seen.append(texts)
        assert not unfinished or contents(copy, hidden=False) == contents(tmp_path / "out")
    assert all(len(texts) == 1 for texts in seen) and (seen[0], seen[-1]) == ({b"old"}, {b"new"})


@pytest.mark.parametrize("stage_lost", [False, True])
def test_after_a_kill_at_any_step_the_next_run_mends_the_folder(tmp_path, monkeypatch, stage_lost):
    refused = 0
    for copy in killed_states(tmp_path, monkeypatch, TWO, ["A - B", "age"]):
        if stage_lost:
            for stage in copy.glob(".gpudss-partial-*"):
                shutil.rmtree(stage)
            try:
                whole_record(place_of(copy / "A_vs_B"))
            except InputError as error:
                refused += "is unfinished" in str(error)
        publish(copy, "third")
        assert (contents(copy).keys(), says(copy)) == (RUN, {"third"})
    assert bool(refused) == stage_lost


def test_mending_spares_a_file_that_the_user_has_since_put_there(tmp_path, monkeypatch):
    copy = next(c for c in killed_states(tmp_path, monkeypatch, [""], [""]) if not (c / "dmrs.tsv").exists())
    (copy / "dmrs.tsv").write_text("mine")
    with pytest.raises(InputError, match="left alone"):
        whole_record(place_of(copy))
    assert (copy / "dmrs.tsv").read_text() == "mine"


@pytest.mark.parametrize(("first", "second"), [("", ""), ("", "A_vs_B"), ("A_vs_B", "")])
def test_a_second_run_is_refused_at_its_start(tmp_path, first, second):
    with publishing(tmp_path / first, tests=[""] if first else TWO) as destination:
        with pytest.raises(InputError, match="another gpudss command is writing here"):
            publish(tmp_path / second, "second", tests=[""] if second else TWO)
        for stage in destination.stages:
            fill(stage, "first")
    assert says(tmp_path) == {"first"}


def test_of_runs_that_start_together_exactly_one_goes_on(tmp_path):
    together, refused = threading.Barrier(3), threading.Semaphore(0)

    def run(text):
        together.wait()
        try:
            with publishing(tmp_path) as destination:
                assert refused.acquire(timeout=20) and refused.acquire(timeout=20)
                fill(destination.stages[0], text)
        except InputError:
            return refused.release()
        return text

    with ThreadPoolExecutor(3) as pool:
        (winner,) = filter(None, pool.map(run, "abc"))
    assert says(tmp_path) == {winner}


def test_a_killed_runs_lock_and_stage_go_at_once(tmp_path):
    script = "import os, sys; from gpudss.io.run.destination import *\nwith publishing(sys.argv[1]): os._exit(9)"
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == 9
    assert len(list(tmp_path.iterdir())) == 2
    publish(tmp_path, "new")
    assert not list(tmp_path.glob(".*"))


def test_a_run_on_another_machine_holds_the_folder_while_its_lock_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(claim, "is_running", lambda owner: None)
    monkeypatch.setattr(claim, "BEAT_SECONDS", 0.02)
    with publishing(tmp_path) as destination:
        with pytest.raises(InputError, match="another gpudss command"):
            publish(tmp_path, "second")
        fill(destination.stages[0], "first")


def test_a_run_that_stood_still_loses_the_folder_and_mixes_nothing_in(tmp_path, monkeypatch):
    monkeypatch.setattr(claim, "is_running", lambda owner: None)
    monkeypatch.setattr(claim, "SILENCE_SECONDS", 0)
    with pytest.raises(InputError, match="taken by another command"), publishing(tmp_path) as destination:
        fill(destination.stages[0], "first")
        time.sleep(0.01)
        publish(tmp_path, "second")
    assert says(tmp_path) == {"second"}
