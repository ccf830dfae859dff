import errno
import json
import pickle
import signal
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray
import zarr

import gpudss
from gpudss.data.counts import Counts
from gpudss.data.covariates import Covariate
from gpudss.data.storage import CountStorage, compact_dtype
from gpudss.errors import InputError, ResourceError
from gpudss.io import claim
from gpudss.io.store import check_target, is_store, open_store, store_identity, write_store
from gpudss.io.store import writing as store_writing


def made_up(sites=250, samples=5, seed=0, most=50):
    rng = np.random.default_rng(seed)
    total = rng.integers(0, most, (sites, samples))
    total[100:200] = 0  # a whole chunk of zeros
    names = [f"s{j}é" for j in range(samples)]
    chromosomes = rng.choice(["chr10", "chr2", "X"], sites)
    counts = Counts(chromosomes, np.arange(sites) * 7 + 1, rng.binomial(total, 0.4), total, samples=names)
    counts.covariates = {
        "cell/type": Covariate(tuple("ba"[j % 2] for j in range(samples)), ("b", "a")),
        "total": Covariate((None, *map(str, range(1, samples)))),
    }
    counts.provenance = {"left_out": {"low depth": 3}, "notes": ["made up"]}
    return counts


def assert_same(found, counts):
    assert (found.samples, found.covariates, found.provenance) == (counts.samples, counts.covariates, counts.provenance)
    pd.testing.assert_frame_equal(found.positions(), counts.positions())
    np.testing.assert_array_equal(found.methylated, counts.methylated, strict=True)
    np.testing.assert_array_equal(found.total, counts.total, strict=True)


def files(target):
    fs, path = fsspec.url_to_fs(target)
    return {name: fs.cat_file(name) for name in fs.find(path.rpartition("/")[0])}


def interrupt(stage, done, total):
    raise KeyboardInterrupt


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(store_writing, "CHUNK_SITES", (100, 100))
    monkeypatch.setattr(store_writing, "CHUNK_SAMPLES", 2)


@pytest.fixture(params=["path", "file", "memory"])
def target(request, tmp_path):
    folder = {"path": tmp_path, "file": f"file://{tmp_path}", "memory": f"memory://{uuid.uuid4()}"}[request.param]
    return f"{folder}/my [1] counts"


@pytest.fixture
def store(tmp_path):
    write_store(made_up(), tmp_path / "counts.zarr")
    return tmp_path / "counts.zarr"


def test_a_store_returns_what_was_written(target):
    counts, calls = made_up(), []
    assert not is_store(target)
    write_store(counts, target, progress=lambda *call: calls.append(call[1:]))
    assert is_store(target)
    assert calls == [(100, 250), (200, 250), (250, 250)]
    assert_same(open_store(target), counts)


@pytest.mark.parametrize(("sites", "samples", "most"), [(0, 2, 9), (1, 1, 9), (100, 3, 999), (101, 2, 2**32)])
def test_any_size_and_depth_is_kept(tmp_path, sites, samples, most):
    counts = made_up(sites, samples, most=most)
    counts.covariates = {}
    write_store(counts, tmp_path / "s")
    assert_same(open_store(tmp_path / "s"), counts)


def test_a_late_deep_site_widens_the_store(tmp_path):
    total = np.append(np.ones(249, int), 70_000)[:, None]
    counts = Counts("chr1", np.arange(1, 251), total - 1, total)

    class Narrowest(CountStorage):
        def read(self, start, stop):
            x, n = counts.cells.read(start, stop)
            return x.astype(compact_dtype(n.max())), n.astype(compact_dtype(n.max()))

    write_store(Counts.of(counts.sites, Narrowest(), counts.samples), tmp_path / "s")
    assert_same(open_store(tmp_path / "s"), counts)


def test_any_range_reads_from_many_threads(store):
    cells, counts = open_store(store).cells, made_up()
    assert (cells.grain, cells.resident_bytes) == (100, 0)
    ranges = [(0, 0), (0, 250), (99, 101), (100, 200), (249, 250), (250, 250), (3, 207)] * 3
    with ThreadPoolExecutor(4) as pool:
        for span, found in zip(ranges, pool.map(lambda span: cells.read(*span), ranges), strict=True):
            np.testing.assert_array_equal(found, counts.cells.read(*span))
            assert found[0].flags.c_contiguous


def test_some_samples_need_only_their_own_chunks(store):
    for chunk in store.glob("*/c.*.1"):
        chunk.unlink()
    chosen = ["s4é", "s0é", "s1é"]
    assert_same(open_store(store, samples=chosen), made_up().select(chosen))


def test_a_small_pickle_reads_in_another_process_and_folder(store, monkeypatch):
    monkeypatch.chdir(store.parent)
    cells = open_store("counts.zarr").cells
    expected = cells.read(0, 250)[1].sum()
    assert cells.portable
    assert len(packed := pickle.dumps(cells)) < 1000
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).read(0, 250)[1].sum())"
    assert int(subprocess.check_output([sys.executable, "-c", script], input=packed, cwd=store / "pos")) == expected


@pytest.mark.filterwarnings("error")
def test_xarray_opens_it(store):
    counts, data = made_up(), xarray.open_zarr(store, chunks=None)
    assert data.total.dims == data.methylated.dims == ("site", "sample")
    np.testing.assert_array_equal(data.total.sel(sample="s1é"), counts.cells.read(0, len(counts))[1][1], strict=True)
    np.testing.assert_array_equal(data.total.pos, counts.sites.pos)
    assert list(data.chromosome.values[data.chr.values]) == list(counts.positions().chr)
    assert list(data.covariates.to_pandas()["cell/type"]) == list("babab")


def test_a_newer_format_is_neither_read_nor_replaced(store):
    root = json.loads((store / "zarr.json").read_text())
    root["attributes"]["gpudss_format"] = 2
    (store / "zarr.json").write_text(json.dumps(root))
    for action in (open_store, check_target):
        with pytest.raises(InputError, match=r"format 2.*Upgrade gpudss"):
            action(store)


def test_what_is_not_a_store_is_said_to_be_none(tmp_path):
    (tmp_path / "samples.tsv").write_text("sample\tpath\n")
    assert not any(map(is_store, [tmp_path, tmp_path / "samples.tsv", ["a.zarr"], pd.DataFrame(), None]))
    zarr.create_group(tmp_path / "other.zarr")
    for name, message in [("absent.zarr", "no such store"), ("other.zarr", "not a gpudss store")]:
        assert is_store(tmp_path / name)
        with pytest.raises(InputError, match=message):
            open_store(tmp_path / name)
    with pytest.raises(InputError, match="Check the URL"):
        open_store("nosuchscheme://counts.zarr")


def test_reading_a_store_imports_no_zarr(store):
    script = "import sys; from gpudss.io.store import *; open_store('.').cells.read(0, 9); print('zarr' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True, cwd=store).strip() == "False"


@pytest.mark.parametrize("member", ["total/c.1.0", "methylated/c.2.2", "pos/c.0", "sample/c.0", "pos/zarr.json"])
@pytest.mark.parametrize("damage", ["remove", "cut", "empty", "flip"])
def test_damage_is_an_error(store, member, damage):
    data = (store / member).read_bytes()
    (store / member).unlink()
    if damage != "remove":
        flipped = data[:-6] + bytes([data[-6] ^ 0x80]) + data[-5:]
        (store / member).write_bytes({"cut": data[: len(data) // 2], "empty": b"", "flip": flipped}[damage])
    with pytest.raises(InputError, match=f"cannot read {member.partition('/')[0]}"):
        open_store(store).cells.read(0, 250)


@pytest.mark.parametrize("member", ["", "/notes.txt", "/zarr.json", "/total/c.0.0"])
def test_other_peoples_files_are_never_overwritten(target, member):
    fs, path = fsspec.url_to_fs(target + member)
    fs.makedirs(path.rpartition("/")[0], exist_ok=True)
    fs.pipe_file(path, b"precious")
    before = files(target)
    with pytest.raises(InputError, match="not a gpudss store"):
        write_store(made_up(), target)
    assert files(target) == before


def test_a_store_with_additions_is_not_replaced(store):
    (store / "notes.txt").write_text("precious")
    with pytest.raises(InputError, match=r"would delete 'notes\.txt'"):
        write_store(made_up(), store)


def test_an_addition_inside_an_array_is_not_deleted_either(store):
    (store / "total" / "notes.txt").write_text("precious")
    with pytest.raises(InputError, match=r"would delete 'total/notes\.txt'"):
        write_store(made_up(), store)


def test_a_stores_identity_follows_its_counts_and_not_its_import(store):
    first, counts = store_identity(store), made_up()
    write_store(counts, store)
    assert store_identity(store) == first
    swapped = counts.cells.subset([1, 0, 2, 3, 4])
    write_store(Counts.of(counts.sites, swapped, counts.samples), store)
    assert store_identity(store) != first


def test_the_layout_is_as_documented(store):
    root = zarr.open_group(store, mode="r")
    assert set(root.attrs) == {"gpudss_format", "gpudss_version", "id", "checksum", "levels", "provenance"}
    assert {name: array.metadata.dimension_names for name, array in root.arrays()} == {
        "methylated": ("site", "sample"), "total": ("site", "sample"), "pos": ("site",), "chr": ("site",),
        "chromosome": ("chromosome",), "chromosome_sites": ("chromosome",), "sample": ("sample",),
        "covariate": ("covariate",), "covariates": ("sample", "covariate"),
    }  # fmt: skip
    assert root["covariates"][0, 1] == ""


@pytest.mark.parametrize(("samples", "chunk"), [(2, (262_144, 2)), (257, (16_384, 29))])
def test_chunks_have_the_documented_size(tmp_path, monkeypatch, samples, chunk):
    monkeypatch.undo()
    ones = np.ones((chunk[0] + 1, samples), np.uint8)
    write_store(Counts("chr1", np.arange(1, len(ones) + 1), ones, ones), tmp_path / "s")
    assert zarr.open_array(tmp_path / "s" / "total").chunks == chunk


@pytest.mark.filterwarnings("ignore")
def test_a_copy_that_xarray_made_opens(store, tmp_path):
    xarray.open_zarr(store, chunks=None).load().to_zarr(tmp_path / "copy.zarr")
    np.testing.assert_array_equal(open_store(tmp_path / "copy.zarr").total, made_up().total)


def test_a_second_import_to_a_url_is_refused_while_the_first_writes():
    url, refusals = f"memory://{uuid.uuid4()}/counts", []

    def second(stage, done, total):
        if done == total:
            with pytest.raises(InputError, match="another gpudss command is writing") as refusal:
                write_store(made_up(seed=1), url)
            refusals.append(refusal)

    write_store(made_up(), url, progress=second)
    assert refusals
    assert_same(open_store(url), made_up())


def test_a_store_can_be_replaced_from_itself_and_old_readers_stop(store):
    old = open_store(store)
    write_store(old.select(["s1é"]), store)
    assert_same(open_store(store), made_up().select(["s1é"]))
    assert list(store.parent.iterdir()) == [store]
    with pytest.raises(InputError, match="replaced"):
        old.cells.read(0, 10)


def test_a_store_at_a_url_is_not_replaced():
    write_store(made_up(), url := f"memory://{uuid.uuid4()}/counts.zarr")
    with pytest.raises(InputError, match="cannot be replaced in one step"):
        write_store(made_up(seed=1), url)
    assert_same(open_store(url), made_up())


def test_an_interrupted_import_leaves_nothing(target):
    with pytest.raises(KeyboardInterrupt):
        write_store(made_up(), target, progress=interrupt)
    assert files(target) == {}


def test_an_unfinished_import_at_a_url_is_refused_and_can_be_repeated(monkeypatch):
    url, left = f"memory://{uuid.uuid4()}/counts", {}
    write_store(made_up(400), url, progress=lambda *_: left.update(files(url)))
    fs = fsspec.filesystem("memory")
    fs.rm(url, recursive=True)
    monkeypatch.setattr(claim, "is_running", lambda owner: False)
    fs.pipe(left)  # what a kill after the last chunk leaves
    assert is_store(url)
    with pytest.raises(InputError, match="has not finished"):
        open_store(url)
    write_store(made_up(), url)
    assert_same(open_store(url), made_up())
    assert not [name for name in files(url) if "c.3" in name or "unfinished" in name]


@pytest.mark.parametrize("fault", ["interrupt", "full disk", "last rename"])
def test_a_failed_import_leaves_the_old_store(store, monkeypatch, fault):
    before, rename = files(store.as_posix()), Path.rename

    def full_disk(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    if fault == "full disk":
        monkeypatch.setattr(zarr.Array, "__setitem__", full_disk)
    if fault == "last rename":
        monkeypatch.setattr(
            Path, "rename", lambda old, new: interrupt(0, 0, 0) if old.name == "new" else rename(old, new)
        )
    with pytest.raises(ResourceError if fault == "full disk" else KeyboardInterrupt):
        write_store(made_up(seed=1), store, progress=interrupt if fault == "interrupt" else None)
    assert files(store.as_posix()) == before


def test_a_killed_import_leaves_the_old_store_and_no_other(store):
    script = (
        "import signal, sys; from gpudss.io.store import *; counts = open_store(sys.argv[1], samples=['s1\\xe9']);"
        "write_store(counts, sys.argv[1], progress=lambda *_: signal.raise_signal(signal.SIGKILL))"
    )
    assert subprocess.run([sys.executable, "-c", script, store]).returncode == -signal.SIGKILL
    assert_same(open_store(store), made_up())
    (draft,) = store.parent.glob(".gpudss-partial-*/new")
    with pytest.raises(InputError, match="not a gpudss store"):
        open_store(draft)
    write_store(made_up(), store)
    assert list(store.parent.iterdir()) == [store]


def test_a_kill_between_the_renames_leaves_the_old_store_in_sight(store):
    script = (
        "import os, pathlib, sys; from gpudss.io.store import *; rename = pathlib.Path.rename;"
        "pathlib.Path.rename = lambda old, new: os._exit(9) if old.name == 'new' else rename(old, new);"
        "write_store(open_store(sys.argv[1], samples=['s1\\xe9']), sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, store]).returncode == 9
    write_store(made_up(seed=1), store)
    (previous,) = store.parent.glob("counts.zarr.previous-*")
    assert_same(open_store(previous), made_up())


def test_a_store_of_format_1_opens_whole():
    fixtures = Path(__file__).parents[1] / "fixtures"  # the store and the run were made from the same files
    stored, saved = gpudss.read_counts(fixtures / "store_v1.zarr"), gpudss.load(fixtures / "run_v1").counts
    assert (len(stored), stored.samples, stored.covariates) == (400, saved.samples, saved.covariates)
    assert stored.positions().equals(saved.positions())
    np.testing.assert_array_equal([stored.methylated, stored.total], [saved.methylated, saved.total])
