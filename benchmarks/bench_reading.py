"""Reading each format, beside the floor: inflating the same files and parsing the columns that hold the counts.

    pytest benchmarks/bench_reading.py --benchmark-group-by=group

Each group has a `floor` and a `read` line, and `read` should take at most 1.5 times as long. The `scaffolds` group
reads the same sites on 24 chromosomes and on 100,000 scaffolds, which should take at most twice as long.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pytest
from isal import igzip

from gpudss.io.formats.head import read_head
from gpudss.io.formats.parse import SHARES, WHOLE, _replaced
from gpudss.io.formats.recognise import recognise
from gpudss.io.read import read_counts
from gpudss.io.sheet import Sheet
from gpudss.io.text import BLOCK_BYTES
from gpudss.runtime.resources import usable_cores
from tests.support.count_files import WRITERS, Site, random_sites, text_of

SITES = int(os.environ.get("GPUDSS_BENCH_SITES", 500_000))
SAMPLES = 4

pytestmark = pytest.mark.benchmark(disable_gc=True)  # or the collector would be timed on the sites held for writing


def write_samples(folder: Path, kind: str, sites: list[Site]) -> list[Path]:
    """Gzipped files that each lack a different twentieth of the sites."""
    empty = text_of(kind, []).encode()
    rows = np.array([("\t".join(map(str, WRITERS[kind].row(site))) + "\n").encode() for site in sites], object)
    paths = [folder / f"{sample}{WRITERS[kind].file_name}.gz" for sample in range(SAMPLES)]
    for sample, path in enumerate(paths):
        kept = np.random.default_rng(sample).random(len(sites)) > 0.05
        path.write_bytes(igzip.compress(empty + b"".join(rows[kept])))
    return paths


@pytest.fixture(scope="module")
def sites() -> list[Site]:
    return random_sites(0, SITES, [f"chr{number}" for number in range(1, 25)])


@pytest.fixture(scope="module", params=WRITERS)
def files(request: Any, sites: list[Site], tmp_path_factory: pytest.TempPathFactory) -> Any:
    paths = write_samples(tmp_path_factory.mktemp(request.param), request.param, sites)
    yield request.param, paths
    for path in paths:
        path.unlink()


def test_floor(benchmark: Any, files: tuple[str, list[Path]]) -> None:
    benchmark.group, paths = files
    with igzip.open(paths[0]) as file:
        head = read_head(paths[0], iter([file.read(1 << 16)]))[0]
    layout = recognise(head, WRITERS[benchmark.group].format)
    columns = layout.columns | layout.parts.get("1", layout.parts.get("5mC", {}))
    needed = {"chr", "context", "code", "haplotype", "pos", "methylated", "unmethylated", "total", "group"}
    needed |= {*(() if "methylated" in columns else SHARES), *(() if "total" in columns else ["otherwise"])}
    kinds = dict.fromkeys(WHOLE, pl.UInt32) | dict.fromkeys(SHARES, pl.Float64)
    types = {place: kinds.get(role, pl.String) for role, place in columns.items() if role in needed}
    width = head.width if head.packed else head.first_row.count("\t") + 1
    if head.delimiter == " ":  # Polars takes one delimiter, so the floor splits at tabs and leaves some numbers as text
        types = {place: kind for place, kind in types.items() if place < 9} | {9: pl.String}
    schema = {str(place): types.get(place, pl.String) for place in range(width)}

    def parse(path: Path) -> int:
        count = 0
        with igzip.open(path) as file:
            for _ in head.preamble:
                file.readline()
            while text := file.read(BLOCK_BYTES) + file.readline():
                text = _replaced(text, ":", "\t") if head.packed else text  # the position lies between colons
                rows = pl.scan_csv(text, separator="\t", has_header=False, schema=schema, quote_char=None)
                count += rows.select(map(str, types)).collect().height
        return count

    def parse_all() -> int:
        with ThreadPoolExecutor(usable_cores()) as pool:
            return sum(pool.map(parse, paths))

    assert benchmark.pedantic(parse_all, rounds=5) > 0.9 * SITES * SAMPLES


def test_read(benchmark: Any, files: tuple[str, list[Path]]) -> None:
    benchmark.group, paths = files
    counts = benchmark.pedantic(read_counts, [paths], {"format": WRITERS[benchmark.group].format}, rounds=5)
    assert len(counts) > 0.99 * SITES


@pytest.mark.parametrize("chromosomes", [24, 100_000])
def test_scaffolds(benchmark: Any, chromosomes: int, tmp_path: Path) -> None:
    benchmark.group = "scaffolds"
    names = sorted(f"scaffold_{number}" for number in range(chromosomes))  # in text order, as many callers write them
    sites = random_sites(0, 2 * SITES)
    moved = [site._replace(chr=names[index * chromosomes // len(sites)]) for index, site in enumerate(sites)]
    counts = benchmark.pedantic(read_counts, [Sheet.of_files(write_samples(tmp_path, "bismark_cov", moved))], rounds=3)
    assert len(counts.sites.chromosomes) == chromosomes
