"""The same answer from files or a store, in any memory, on threads or a cluster."""

import os
import signal
import tempfile
import traceback

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control

import gpudss
from gpudss.data.sites import Sites
from gpudss.options.execution import Execution
from gpudss.runtime import budget as memory
from gpudss.runtime.engine import Engine
from gpudss.runtime.spill import DiskArray, NpyColumn
from gpudss.stats import fdr as adjustment
from tests.support.folders import contents
from tests.support.runs import command

TABLES = "sites.tsv", "dmrs.tsv", "dmls.tsv", "dmr_samples.tsv"
TESTS = {"groups": ["--compare", "group", "A", "B"], "design": ["--design", "~group+age", "--coef", "groupB"]}


@pytest.fixture(scope="module")
def experiment():
    return gpudss.simulate(sites=55_000, groups=(3, 3, 2), missing=0.3, age=True, seed=2)


@pytest.fixture(scope="module")
def sheet(experiment, tmp_path_factory):
    return experiment.write(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def store(sheet):
    assert command("import", sheet, "--out", sheet.with_name("counts.zarr")) == 0
    return sheet.with_name("counts.zarr")


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.mark.slow
@pytest.mark.parametrize("test", TESTS)
@pytest.mark.parametrize("method", ["dss", "calibrated"])
def test_every_way_of_running_writes_the_same_bytes(sheet, store, client, tmp_path, method, test):
    cluster = "--scheduler", client.scheduler.address
    ways = [(sheet, "--threads", 1), (sheet, "--threads", 5), (store,), (store, *cluster), (sheet, *cluster)]
    for number, way in enumerate(ways):
        assert (
            command("run", *way, *TESTS[test], "--method", method, "--device", "cpu", "--out", tmp_path / str(number))
            == 0
        )
        for name in TABLES:
            assert (tmp_path / str(number) / name).read_bytes() == (tmp_path / "0" / name).read_bytes(), (way, name)
    assert len(pd.read_csv(tmp_path / "0" / "dmrs.tsv", sep="\t")) > 3


def test_a_run_from_a_store_keeps_no_copy_of_the_counts_and_can_be_called_again(store, tmp_path):
    command("run", store, *TESTS["groups"], "--out", tmp_path)
    before = (tmp_path / "dmr_samples.tsv").read_bytes()
    assert not (tmp_path / "state" / "counts.npy").exists()
    assert command("regions", tmp_path) == 0
    assert (tmp_path / "dmr_samples.tsv").read_bytes() == before


@pytest.mark.slow
def test_workers_read_the_store_themselves(store, client, monkeypatch):
    counts = gpudss.read_counts(store)
    read = type(counts.cells).read

    def only_for_the_surveys(*arguments):
        assert not [frame for frame in traceback.extract_stack() if frame.filename.endswith(("engine.py", "tasks.py"))]
        return read(*arguments)

    monkeypatch.setattr(type(counts.cells), "read", only_for_the_surveys)
    assert len(gpudss.call_dmr(gpudss.dml_test(counts, compare=("group", "A", "B"), scheduler=client))) > 3


@pytest.mark.slow
def test_killing_a_worker_changes_nothing(experiment, client):
    counts, victims = experiment.counts, list(client.run(os.getpid).values())[:1]

    def kill(stage, done, total):
        if stage == "test" and 0 < done < total and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    options = {"compare": ("group", "A", "B"), "chunk_sites": 2000, "device": "cpu"}
    survived = gpudss.dml_test(counts, scheduler=client, progress=kill, **options)
    expected = gpudss.dml_test(counts, **options)
    assert not victims
    pd.testing.assert_frame_equal(survived.to_frame(), expected.to_frame(), check_exact=True)
    pd.testing.assert_frame_equal(gpudss.call_dmr(survived), gpudss.call_dmr(expected), check_exact=True)


@pytest.mark.slow
def test_a_local_scheduler_is_started_and_named(store, tmp_path):
    pytest.importorskip("distributed")
    assert command("run", store, *TESTS["groups"], "--scheduler", "local", "--threads", 2, "--out", tmp_path) == 0
    assert "2 Dask workers" in (tmp_path / "run.json").read_text()


@pytest.mark.parametrize("method", ["dss", "calibrated"])
def test_results_that_do_not_fit_go_to_disk_unchanged(experiment, method):
    counts = experiment.counts
    least = memory.PROCESS_BYTES + memory.THREAD_BYTES + memory.SITE_BYTES * len(counts) + counts.cells.resident_bytes
    roomy, tight = (
        gpudss.dml_fit(counts, "~ group + age", method=method, memory=budget, device="cpu").test(coef="groupB")
        for budget in ("8GB", least)
    )
    assert all(isinstance(column, DiskArray) for column in tight.table.columns.values())
    pd.testing.assert_frame_equal(tight.to_frame(), roomy.to_frame(), check_exact=True)
    pd.testing.assert_frame_equal(gpudss.call_dmr(tight), gpudss.call_dmr(roomy), check_exact=True)
    with pytest.raises(gpudss.ResourceError, match="Raise --memory"):
        gpudss.dml_fit(counts, "~ group", method=method, memory=least - 1)


@pytest.mark.parametrize("method", ["dss", "calibrated"])
def test_a_large_runs_results_go_straight_into_its_folder_unchanged(sheet, tmp_path, monkeypatch, method):
    run, made = ("run", sheet, *TESTS["groups"], "--method", method, "--device", "cpu", "--out"), []
    assert command(*run, tmp_path / "small") == 0

    def column(*arguments):
        made.append(((new := NpyColumn(*arguments)).path, new.path.stat().st_ino))
        return new

    monkeypatch.setattr("gpudss.runtime.engine.SCRATCH_FROM_SITES", 1)
    monkeypatch.setattr("gpudss.runtime.engine.NpyColumn", column)
    out = tmp_path / "large"
    assert command(*run, out) == 0
    assert all(out in path.parents for path, _ in made)
    assert {path.stat().st_ino for path in out.glob("state/column*")} <= {inode for _, inode in made}
    small, large = contents(tmp_path / "small"), contents(out)
    assert small.keys() == large.keys() and all(small[name] == large[name] for name in TABLES)
    pd.testing.assert_frame_equal(*(gpudss.load(f).to_frame() for f in (out, tmp_path / "small")), check_exact=True)


def test_the_budget_is_as_documented(tmp_path, monkeypatch):
    def budget(size, sites=0):
        return memory.Budget(Execution(memory=size, threads=8), sites)

    assert [budget(size, 28_000_000).threads for size in ("812MB", "1.3GB", "4GB")] == [1, 4, 8]
    for size, sites, named in (("811MB", 28_000_000, "812 MB"), ("364MB", 1, "365 MB"), ("1GB", 40_000_000, "1.1 GB")):
        with pytest.raises(gpudss.ResourceError, match=f"sites need {named} of memory"):
            budget(size, sites)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    tight = budget("500MB")  # Python, one thread, and half of the other 136 MB
    held, spilled = (tight.array((size,), np.uint8) for size in (68_000_000, 1))
    assert (type(held), type(spilled)) == (np.ndarray, DiskArray) and not list(tmp_path.iterdir())


@pytest.mark.parametrize("band", [700, 10**6])
def test_the_fdr_in_bands_is_that_of_one_sort(monkeypatch, band):
    rng = np.random.default_rng(0)
    pvals = rng.permutation(
        np.concatenate([rng.random(6000) ** 4, [0.0] * 900, [1.0] * 900, [0.01] * 2000, [np.nan] * 200])
    )
    monkeypatch.setattr(adjustment, "_LEAST_BAND", band)
    monkeypatch.setattr(adjustment, "_CPU_BAND", band)
    engine = Engine(
        Sites.from_keys(["chr1"], np.arange(1, len(pvals) + 1)), None, 0, Execution(device="cpu", chunk_sites=1111)
    )
    fdr, significant = adjustment.false_discovery_rates(engine, pvals)
    tested = ~np.isnan(pvals)
    np.testing.assert_allclose(fdr[tested], false_discovery_control(pvals[tested]), rtol=1e-14)
    assert np.isnan(fdr[~tested]).all() and significant == np.sum(fdr <= 0.05)
