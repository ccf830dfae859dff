"""A Dask cluster on this machine's loopback: how work is shared, and what its loss looks like."""

import subprocess
import sys
import time

import pytest

import gpudss
from gpudss.options.execution import Execution
from gpudss.runtime.engine import Engine
from tests.support import jobs


@pytest.mark.parametrize("workers", [1, 16])
def test_a_cluster_of_gpus_gets_several_tasks_for_each_worker(monkeypatch, workers):
    sent = []

    class Cards:
        name, threads, device_bytes = "workers", workers, 80 * 10**9

        def __init__(self, *arguments):
            self.close = lambda: None

        def map(self, tasks):
            sent.extend(tasks)
            return []

    monkeypatch.setattr("gpudss.runtime.engine.Cluster", Cards)
    monkeypatch.setattr("gpudss.runtime.engine._LEAST_SHARED_CELLS", 1)
    counts = jobs.counts(20_000)
    Engine(counts.sites, counts.cells, 9, Execution(scheduler="any")).run("test", None, width=100)
    assert 4 * workers <= len(sent) <= 5 * workers + 1
    assert all(task.checks for task in sent)


@pytest.mark.slow
@pytest.mark.parametrize("when", ["between passes", "in a pass"])
def test_a_killed_scheduler_gets_a_message(tmp_path, when):
    distributed, dask = pytest.importorskip("distributed"), pytest.importorskip("dask")
    file, quiet = tmp_path / "scheduler.json", {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    command = [
        sys.executable,
        "-m",
        "distributed.cli.dask_scheduler",
        "--port",
        "0",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    local = ["--host", "127.0.0.1", "--scheduler-file", file, "--no-dashboard"]
    worker = [sys.executable, "-m", "distributed.cli.dask_worker", "--no-nanny", "--nthreads", "1", *local]
    worker += ["--dashboard-address", "127.0.0.1:0", "--local-directory", tmp_path]
    processes = [subprocess.Popen([*command, *local], **quiet), subprocess.Popen(worker, **quiet)]

    def kill(*_):
        processes[0].kill()
        processes[0].wait()

    try:
        with distributed.Client(scheduler_file=str(file), set_as_default=False, timeout=120) as client:
            address = client.scheduler.address
        with dask.config.set({"distributed.comm.timeouts.connect": "3s"}):
            options = {"method": "dss", "scheduler": address, "chunk_sites": 100}
            with pytest.raises(gpudss.ResourceError, match="scheduler was lost"):
                if when == "in a pass":
                    gpudss.dml_test(jobs.counts(), compare=jobs.AB, progress=kill, **options)
                fit = gpudss.dml_fit(jobs.counts(), "~ group", scheduler=address)
                kill()
                time.sleep(0.5)
                fit.test(coef="groupB")
    finally:
        for process in processes:
            process.kill()
            process.wait()
