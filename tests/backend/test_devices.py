"""Whole analyses on each kind of device, in chunks and threads, and short of memory."""

import dataclasses
import logging
import pickle
import sys

import numpy as np
import pytest

import gpudss
from gpudss.backend import cards, plain
from gpudss.backend.arrays import is_device_array, to_host
from gpudss.backend.devices import ArrayApiDevice, CudaDevice, Device, choose_device
from gpudss.checks.doctor import ORACLE
from gpudss.data import result
from gpudss.data.sites import Sites
from gpudss.data.storage import CountStorage, SiteSubset
from gpudss.options.execution import Execution
from gpudss.runtime.engine import Engine
from gpudss.stats import fdr as adjustment
from tests.support import jobs

MAIN_JOBS = ["dss two groups", "dss coefficient", "calibrated two groups"]


@pytest.mark.parametrize("name", jobs.JOBS)
def test_every_device_in_uneven_chunks_and_threads_gives_the_oracles_tables(backend, name):
    jobs.check(name, device=backend, chunk_sites=997, threads=2)


@pytest.mark.parametrize("name", MAIN_JOBS)
def test_every_device_in_its_own_chunks_gives_the_oracles_tables(backend, name):
    jobs.check(name, device=backend)


def test_the_jobs_find_regions_and_leave_sites_untested():
    for name in MAIN_JOBS:
        sites, loci, regions = jobs.expected(name)
        assert len(loci) and len(regions), name
        assert sites["stat"].count() < len(jobs.counts()), name


@pytest.mark.parametrize("name", MAIN_JOBS)
def test_chunk_size_changes_only_rounding_and_threads_nothing(name):
    _, job = jobs.JOBS[name]
    one, several = (job(jobs.counts(), device=Device(), chunk_sites=131, threads=threads) for threads in (1, 3))
    jobs.assert_same(several, one, 0.0)
    jobs.assert_same(one, job(jobs.counts(), device=Device(), chunk_sites=10**6), jobs.JOBS[name][0])


@pytest.mark.parametrize("method", ["dss", "calibrated"])
@pytest.mark.parametrize("reads", [0, 9])
def test_one_site_with_or_without_reads(backend, method, reads):
    counts = gpudss.Counts("1", [5], [[reads // 2, 0, reads, reads]], [[reads] * 4], samples=list("abcd"))
    found, wanted = (
        jobs.tables(gpudss.dml_test(counts, ["a", "b"], ["c", "d"], method=method, device=device))
        for device in (backend, ORACLE)
    )
    jobs.assert_same(found, wanted, 1e-5)


def on_device(device):
    host = jobs.counts()
    places, (x, n) = host.positions(), (device.put(np.ascontiguousarray(a)) for a in (host.methylated, host.total))
    made = gpudss.Counts(places["chr"], places["pos"], x, n, samples=host.samples)
    return gpudss.Counts.of(made.sites, made.cells, made.samples, host.covariates)


@pytest.mark.parametrize("method", ["dss", "calibrated"])
def test_counts_on_a_device_are_tested_there_and_columns_stay(backend, method):
    found = gpudss.dml_test(on_device(backend), compare=jobs.AB, method=method)
    assert found.info["device"] == backend.name
    assert is_device_array(found["pval"]) != backend.is_host
    np.testing.assert_array_equal(to_host(found["pval"]), found.to_frame()["pval"])
    jobs.assert_same(jobs.tables(found), jobs.expected(f"{method} two groups"), 1e-5)


@pytest.mark.gpu
def test_counts_on_the_last_gpu_stay_there_and_any_gpu_or_the_cpu_can_be_chosen():
    last = CudaDevice(number=cards.count() - 1)
    counts = on_device(last)
    assert gpudss.dml_test(counts, compare=jobs.AB, method="dss")["pval"].device.id == last.number
    assert gpudss.benjamini_hochberg(last.put(np.ones(3))).device.id == last.number
    for device in ("cuda:0", "cpu"):
        jobs.check("dss two groups", counts, device=device)


def test_a_frame_gathered_in_blocks_is_the_same_and_shares_no_memory(backend, monkeypatch):
    monkeypatch.setattr(result, "_GATHER_SITES", 300)
    found = gpudss.dml_test(jobs.counts(), compare=jobs.AB, method="dss", device=backend, threads=2)
    frame = found.to_frame()
    jobs.assert_same([frame], jobs.expected("dss two groups")[:1], 1e-5)
    assert not np.shares_memory(frame["stat"].to_numpy(), to_host(found.table.columns["stat"]))


def test_the_fdr_in_bands_is_that_of_one_sort(backend, monkeypatch):
    pvals = np.round(np.random.default_rng(0).random(len(jobs.counts())) ** 3, 3)
    pvals[::7] = np.nan
    monkeypatch.setattr(adjustment, "_LEAST_BAND", 400)
    monkeypatch.setattr(adjustment, "_BYTES_TO_SORT", 2**50)
    engine = Engine(jobs.counts().sites, None, 0, Execution(device=backend, chunk_sites=900))
    found, significant = adjustment.false_discovery_rates(engine, backend.put(pvals))
    wanted = gpudss.benjamini_hochberg(pvals)
    np.testing.assert_allclose(to_host(found), wanted, rtol=1e-14)
    assert significant == np.count_nonzero(wanted <= 0.05)


# Choosing a device


GENOME = 28_000_000 * 6


@pytest.fixture
def working_cards(monkeypatch, tmp_path):
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    monkeypatch.setattr(cards, "cupy_installed", lambda: True)
    monkeypatch.setattr(cards, "count", lambda: 3)
    monkeypatch.setattr(cards, "problem", lambda number: None)


@pytest.mark.usefixtures("working_cards")
def test_auto_weighs_the_cpus_threads_against_starting_cuda_and_compiling(monkeypatch):
    def on_gpu():
        jobs = [(10**7, 1), (GENOME, 8), (GENOME, 64), (30 * GENOME, 8)]
        return [not choose_device("auto", cells, threads=threads).is_host for cells, threads in jobs]

    assert on_gpu() == [False, False, False, True]
    cards.note_kernels_cached()
    assert on_gpu() == [False, True, False, True]
    monkeypatch.setattr(cards, "problem", lambda number: pytest.fail("CUDA was started"))
    assert choose_device("auto", 10**7).is_host


@pytest.mark.usefixtures("working_cards")
def test_auto_says_why_an_installed_cupy_is_not_used_and_cuda_refuses(monkeypatch, caplog):
    monkeypatch.setattr(cards, "problem", lambda number: f"GPU {number} is asleep")
    with caplog.at_level(logging.WARNING):
        assert choose_device("auto", 30 * GENOME).is_host
    assert "GPU 0 is asleep" in caplog.text
    with pytest.raises(gpudss.DeviceError, match=r"GPU 2 is asleep.*pip install"):
        choose_device("cuda:2", 1)


@pytest.mark.usefixtures("working_cards")
def test_the_cards_that_are_asked_for_are_taken_if_they_work(monkeypatch, caplog):
    assert choose_device("cuda:2", 1) == CudaDevice(number=2)
    assert choose_device("cuda:all", 1) == CudaDevice(number=0, helpers=(1, 2))
    monkeypatch.setattr(cards, "problem", lambda number: None if number else "it is busy")
    assert choose_device("cuda:all", 1) == CudaDevice(number=1, helpers=(2,))
    assert "Leaving out GPU 0: it is busy" in caplog.text


def test_a_gpu_that_is_not_there_and_an_unknown_device_are_clear_errors():
    with pytest.raises(gpudss.DeviceError, match="Cannot run on cuda:99"):
        choose_device("cuda:99", 1)
    with pytest.raises(gpudss.InputError, match="auto, cpu, cuda, cuda:N or cuda:all"):
        choose_device("gpu", 1)


# Memory


def test_chunks_are_sized_from_the_devices_free_memory(strict):
    def chunks(free):
        engine = Engine(jobs.counts().sites, None, 0, Execution(device=dataclasses.replace(strict, assumed_bytes=free)))
        return engine.run("sizes", lambda chunk: ({}, chunk.size), width=50, counts=False)[1]

    small, large = chunks(2_000_000), chunks(4_000_000)
    assert sum(small) == sum(large) == len(jobs.counts())
    assert large[0] == pytest.approx(2 * small[0], abs=1)


class Full(ArrayApiDevice):
    """Says that it has room, but takes no array that spans more than 700 sites."""

    def put(self, array):
        self.empty(array.shape, "bool")
        return super().put(array)

    def empty(self, shape, dtype):
        if shape[-1] > 700:
            raise MemoryError
        return super().empty(shape, dtype)


@pytest.mark.slow
@pytest.mark.parametrize("name", MAIN_JOBS)
def test_what_a_device_cannot_hold_stays_on_the_host(strict, name):
    jobs.check(name, device=Full(sample=strict.sample))


def run_out_above(sites, monkeypatch):
    run, refused = plain.run, []

    def limited(kernel, call, like):
        if is_device_array(like) and call.sites > sites and call.rows > 1:
            refused.append(call.sites)
            raise MemoryError
        return run(kernel, call, like)

    monkeypatch.setattr(plain, "run", limited)
    return refused


@pytest.mark.slow
@pytest.mark.parametrize("name", MAIN_JOBS)
def test_running_out_of_memory_within_a_chunk_halves_it(strict, monkeypatch, name):
    refused = run_out_above(900, monkeypatch)
    jobs.check(name, device=strict)
    assert refused


def test_no_memory_at_all_is_a_clear_error(strict, monkeypatch):
    run_out_above(0, monkeypatch)
    with pytest.raises(gpudss.ResourceError, match="choose another device"):
        gpudss.dml_test(jobs.counts(), compare=jobs.AB, device=strict)


# Clusters


class Numbered(CountStorage):
    """As small to send as a store is. Each site's count is its index."""

    portable = True

    def read(self, start, stop):
        return (np.arange(start, stop, dtype=np.uint32)[None],) * 2


def own_totals(chunk):
    return {"n": chunk.mine("n")[0]}, None


def test_a_task_for_a_cluster_carries_only_its_own_range_of_a_site_subset(monkeypatch):
    sent = []

    class Pickling:
        name, threads, device_bytes = "workers", 25, 0

        def __init__(self, *arguments):
            self.close = lambda: None

        def map(self, tasks):
            for task in tasks:
                sent.append(pickle.dumps(task))
                yield list(pickle.loads(sent[-1]).run(ORACLE))

    monkeypatch.setattr("gpudss.runtime.engine.Cluster", Pickling)
    index = np.arange(0, 300_000, 3, dtype=np.uint32)
    sites, execution = (
        Sites.from_keys(["1"], index + np.int64(1)),
        Execution(device="cpu", scheduler="any", chunk_sites=500),
    )
    columns, _ = Engine(sites, SiteSubset(Numbered(), index), 1, execution).run("read", own_totals, width=1, reach=30)
    np.testing.assert_array_equal(columns["n"], index)
    assert max(map(len, sent)) < index.nbytes / 20


def test_a_planted_use_of_numpy_on_the_device_is_caught(strict, monkeypatch):
    monkeypatch.setattr("gpudss.methods.dss.pairs.prefix_sums", lambda values: np.append(0.0, np.cumsum(values)))
    with pytest.raises(RuntimeError, match="device"):
        jobs.check("dss two groups", device=strict)
