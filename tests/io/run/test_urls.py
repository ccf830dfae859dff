"""Runs and stores on S3, as served by moto on this machine."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import uuid

import fsspec
import numpy as np
import pytest

import gpudss
from gpudss.errors import InputError, ResourceError
from gpudss.io.place import Url, place_of
from gpudss.io.run.destination import publishing
from gpudss.io.run.journal import whole_record
from tests.support.folders import contents, fill, publish
from tests.support.runs import command

s3fs = pytest.importorskip("s3fs")
server = pytest.importorskip("moto.server")
AB = "--compare", "group", "A", "B"


def aim_at(monkeypatch, port):
    """Made-up credentials and a loopback endpoint, so that nothing can leave this machine."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_")) or name.lower().endswith("proxy")]:
        monkeypatch.delenv(name)
    settings = {
        "ACCESS_KEY_ID": "testing", "SECRET_ACCESS_KEY": "testing", "DEFAULT_REGION": "us-east-1", "MAX_ATTEMPTS": "1",
        "EC2_METADATA_DISABLED": "true", "CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull,
        "ENDPOINT_URL": f"http://127.0.0.1:{port}",
    }  # fmt: skip
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": settings["ENDPOINT_URL"]})
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)


@pytest.fixture(scope="module")
def port():
    moto = server.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    yield moto.get_host_and_port()[1]
    moto.stop()


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    """An empty working folder, which also takes the temporary files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.fixture
def out(port, monkeypatch):
    aim_at(monkeypatch, port)
    fsspec.filesystem("s3").mkdir(bucket := uuid.uuid4().hex)
    return f"s3://{bucket}/my [1] results"


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    return gpudss.simulate(sites=3000, region_share=0.2).write(tmp_path_factory.mktemp("data"))


def objects(url):
    fs, path = fsspec.url_to_fs(url)
    fs.invalidate_cache()
    return {name.removeprefix(f"{path}/"): fs.cat_file(name) for name in fs.find(path)}


def test_a_run_goes_to_the_bucket_with_its_record_last(sheet, out, here, monkeypatch, capsys):
    arrived, take = [], Url.take
    monkeypatch.setattr(Url, "take", lambda target, source: (take(target, source), arrived.append(target.name)))
    assert command("run", sheet, *AB, "--out", out) == 0
    assert f"{out}/dmrs.tsv" in capsys.readouterr().out
    assert arrived[-1] == f"{out}/run.json" and not list(here.iterdir())
    assert command("run", sheet, *AB, "--out", "my [1] results") == 0
    remote, local = objects(out), contents(here / "my [1] results")
    assert sorted(remote) == json.loads(remote["run.json"])["files"] == sorted(local)
    assert remote | {"run.json": None} == local | {"run.json": None}


@pytest.mark.slow
def test_the_other_commands_work_on_a_run_in_a_bucket(sheet, out):
    assert command("run", sheet, *AB, "--out", out) == 0
    assert command("report", out) == command("regions", out, "--fdr", 0.01) == 0
    found = objects(out)
    assert json.loads(found["run.json"])["regions"]["settings"]["fdr"] == 0.01 and "report.html" in found
    assert len(gpudss.load(out)) == 3000


@pytest.mark.slow
def test_a_new_run_replaces_only_the_old_ones_objects(out):
    publish(out, "old", tests=["a", "b"])
    fsspec.filesystem("s3").pipe_file(f"{out}/a/notes.txt", b"mine")
    publish(out, "new", names=["dmrs.tsv"])
    assert objects(out).keys() == {"a/notes.txt", "dmrs.tsv", "run.json"}
    fsspec.filesystem("s3").pipe_file(f"{out}/dmrs.tsv", b"own")
    with pytest.raises(InputError, match="has changed since"):
        publish(out, "third")


@pytest.mark.slow
def test_a_second_run_into_a_bucket_is_refused(out):
    with publishing(out) as destination:
        with pytest.raises(InputError, match="another gpudss command"):
            publish(out, "second")
        fill(destination.stages[0], "first")


@pytest.mark.slow
@pytest.mark.parametrize("step", ["upload", "take"])
def test_a_connection_that_breaks_loses_nothing(out, here, monkeypatch, step):
    publish(out, "old")
    earlier, real = objects(out), getattr(Url, step)

    def breaking(target, source):
        if target.name.endswith("sites.tsv"):
            raise ConnectionError("the connection broke")
        real(target, source)

    with monkeypatch.context() as patch, pytest.raises(ResourceError, match=r"connection broke.*results are kept in"):
        patch.setattr(Url, step, breaking)
        publish(out, "new")
    (kept,) = here.iterdir()
    assert (kept / "sites.tsv").read_text() == "new"
    if step == "upload":
        assert objects(out) == earlier
    else:
        assert "run.json" not in objects(out)
        assert whole_record(place_of(out))["test"] == "new"
        assert objects(out) == contents(kept)


def test_a_run_may_go_to_the_top_of_a_bucket(out):
    publish(f"{out.rpartition('/')[0]}/", "new", names=["dmrs.tsv"])
    assert objects(out.rpartition("/")[0]).keys() == {"dmrs.tsv", "run.json"}


def test_a_bucket_that_does_not_exist_is_not_made(sheet, out):
    assert "Cannot write to s3://mistyped/results" in command("run", sheet, *AB, "--out", "s3://mistyped/results")
    assert not fsspec.filesystem("s3").exists("mistyped")


def test_an_unreachable_endpoint_gets_a_message_before_any_count_is_read(sheet, here, monkeypatch, caplog):
    with socket.socket() as closed:  # bound and not listening
        closed.bind(("127.0.0.1", 0))
        aim_at(monkeypatch, closed.getsockname()[1])
        caplog.set_level("INFO", "gpudss")
        for words in (
            ("run", sheet, *AB, "--out", "s3://bucket/results"),
            ("import", sheet, "--out", "s3://bucket/counts.zarr"),
            ("run", "s3://bucket/counts.zarr", *AB, "--out", "local"),
            ("run", "s3://bucket/counts", *AB, "--out", "local"),
        ):
            assert "Check the address, the network and your credentials" in command(*words)
    assert "Read " not in caplog.text and not list(here.iterdir())


@pytest.mark.slow
def test_a_store_in_a_bucket(sheet, out):
    store = f"{out}/counts.zarr"
    assert command("import", sheet, "--out", store) == 0
    np.testing.assert_array_equal(gpudss.read_counts(store).total, gpudss.read_counts(sheet).total)
    assert not [name for name in objects(store) if "gpudss" in name]
    assert "cannot be replaced in one step" in command("import", sheet, "--out", store)


def test_an_unknown_scheme_is_refused(sheet, here):
    assert "install its fsspec package" in command("run", sheet, *AB, "--out", "nosuch://bucket/results")
    assert not list(here.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("words", [("run", *AB), ("import",)])
def test_a_signal_leaves_nothing_in_the_bucket(sheet, out, here, words):
    script = (
        "import os, s3fs; from gpudss.cli.main import program; call, puts = s3fs.S3FileSystem._call_s3, []\n"
        "def counting(fs, method, *rest, **named):\n"
        "    puts.extend([method] * (method == 'put_object'))\n"
        "    len(puts) == 8 and method == 'put_object' and os.kill(os.getpid(), 15)\n"
        "    return call(fs, method, *rest, **named)\n"
        "s3fs.S3FileSystem._call_s3 = counting; program()"
    )
    words = [sys.executable, "-c", script, *words, sheet, "--out", out]
    ended = subprocess.run(words, env=os.environ | {"TMPDIR": str(here)}, capture_output=True, text=True)
    assert ended.returncode == 143 and "Traceback" not in ended.stderr
    assert (objects(out), list(here.iterdir())) == ({}, [])
