"""A run stays within --memory, or is refused before it tests anything."""

import gzip
import re
import subprocess
import sys

import numpy as np
import pytest

import gpudss

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="Reads Linux's peak memory.")]

AB = "--compare", "group", "A", "B"
# Runs the command, kills it as a container would once it holds more than the cap, and prints its peak.
CAPPED = """
import resource, subprocess, sys, time
cap, child = int(sys.argv[1]), subprocess.Popen([sys.executable, "-m", "gpudss", *sys.argv[2:]], stdout=sys.stderr)
while child.poll() is None:
    if int(open(f"/proc/{child.pid}/statm").read().split()[1]) * resource.getpagesize() > cap:
        child.kill()
    time.sleep(0.01)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
sys.exit(child.returncode)
"""


def capped(megabytes, *words):
    """The command's status and messages. It must not have held more than the budget."""
    words = megabytes * 10**6, *words, "--memory", f"{megabytes}MB"
    ended = subprocess.run([sys.executable, "-I", "-S", "-c", CAPPED, *map(str, words)],
                           capture_output=True, text=True)  # fmt: skip
    assert int(ended.stdout) <= megabytes * 10**6, ended.stderr
    return ended.returncode, ended.stderr


def regions_around(counts, count, path):
    places = counts.positions().sample(count, replace=True, random_state=0)
    places.assign(end=places["pos"] + np.arange(count) % 900 + 1, pos=places["pos"] - 1).to_csv(
        path, sep="\t", header=False, index=False
    )
    return path


@pytest.mark.parametrize(
    ("megabytes", "study", "test", "regions"),
    [
        (
            1000,
            {"sites": 1_000, "groups": (50, 50), "paired": True},
            ["--design", "~pair+group", "--term", "pair"],
            0,
        ),
        (600, {"sites": 2_000_000, "groups": (6, 6)}, [*AB, "--permutations", 300], 0),
        (1000, {"sites": 60_000, "groups": (250, 250), "region_share": 0.5}, AB, 50_000),
        (600, {"sites": 300_000}, AB, 1_000_000),
        (500, {"sites": 3_000_000, "region_share": 0.9}, [*AB, "--method", "dss"], 0),
    ],
    ids=["a term of 50 pairs", "300 relabellings", "regions by 500 samples", "a million regions", "differs everywhere"],
)
def test_a_run_finishes_within_its_budget(tmp_path, megabytes, study, test, regions):
    experiment = gpudss.simulate(**study)
    given = ["--regions", regions_around(experiment.counts, regions, tmp_path / "given.bed")] if regions else []
    status, said = capped(megabytes, "run", experiment.write(tmp_path), *test, *given, "--out", tmp_path / "out")
    assert status == 0, said
    status, said = capped(megabytes, "regions", tmp_path / "out", "--delta", 0.01)
    assert status == 0, said


def test_a_term_of_a_hundred_pairs_is_refused_at_once(tmp_path):
    sheet = gpudss.simulate(sites=1_000, groups=(100, 100), paired=True).write(tmp_path)
    status, said = capped(1000, "run", sheet, "--design", "~pair+group", "--term", "pair", "--out", tmp_path / "out")
    assert status == 1 and "at most 50" in said and "Read" not in said


@pytest.mark.parametrize("from_store", [False, True])
def test_two_thousand_samples_are_refused_at_once_with_a_budget_that_is_enough(tmp_path, from_store):
    source = gpudss.simulate(sites=8_000, groups=(1000, 1000)).write(tmp_path)
    if from_store:
        assert capped(400, "import", source, "--out", tmp_path / "counts.zarr")[0] == 0
        source = tmp_path / "counts.zarr"
    status, said = capped(400, "run", source, *AB, "--out", tmp_path / "out")
    assert status == 1 and "Raise --memory" in said and "Read " not in said and "Running" not in said, said
    status, said = capped(
        int(re.search(r"samples need (\d+) MB", said)[1]), "run", source, *AB, "--out", tmp_path / "o"
    )
    assert status == 0 and "8,000 of 8,000 sites tested" in said, said


@pytest.mark.parametrize("line_end", [b"\n", b""], ids=["wrapped", "one line"])
def test_a_genome_with_a_long_chromosome_is_read_within_the_budget(tmp_path, line_end):
    sheet = gpudss.simulate(sites=5_000).write(tmp_path)
    bases = gzip.compress((b"C" * 100 + line_end) * 100_000)
    members = [gzip.compress(b">chr1\n"), *[bases] * 150, gzip.compress(b"\n>chr2\n"), bases]  # 1.5 billion bases
    (genome := tmp_path / "genome.fa.gz").write_bytes(b"".join(members))
    status, said = capped(400, "run", sheet, *AB, "--genome", genome, "--context", "CHH", "--out", tmp_path / "out")
    assert status == 0 and "5,000 of 5,000 sites tested" in said, said


@pytest.mark.parametrize(
    ("option", "header", "row"),
    [
        ("--exclude", "##fileformat=VCFv4.2\n", "chr1\t{0}\t.\tC\tT\n"),
        ("--include", "", "chr1\t{0}\t9{0}\tthe_region_with_the_number_{0}\n"),
        ("--regions", "", "chr1\t{0}\t9{0}\n"),
    ],
    ids=["variants", "named regions", "given regions"],
)
def test_a_long_list_of_places_is_refused_as_soon_as_it_passes_the_budget(tmp_path, option, header, row):
    sheet, rows = gpudss.simulate(sites=5_000).write(tmp_path), "".join(map(row.format, range(1, 100_001)))
    (places := tmp_path / "places.gz").write_bytes(gzip.compress(header.encode()) + gzip.compress(rows.encode()) * 200)
    status, said = capped(500, "run", sheet, *AB, option, places, "--out", tmp_path / "out")
    assert status == 1 and "places.gz has at least" in said and "Raise --memory" in said, said
    if option != "--regions":
        fitting = int(re.search(r"at least ([\d,]+)", said)[1].replace(",", "")) // 100_001
        places.write_bytes(gzip.compress(header.encode()) + gzip.compress(rows.encode()) * fitting)
        status, said = capped(500, "run", sheet, *AB, option, places, "--out", tmp_path / "out")
        assert status == 0 and fitting > 8, said
