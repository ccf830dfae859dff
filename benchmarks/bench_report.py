"""What is made from a finished run: the report, a region plot, annotation and tracks.

    pytest benchmarks/bench_report.py
    GPUDSS_BENCH_SITES=28000000 pytest benchmarks/bench_report.py -k "test_report and genome"

A report must take under 15 s and 15 MB whatever the number of sites.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import gpudss
from gpudss.io.genes import read_genes
from gpudss.io.run.folder import SavedRun

SITES = int(os.environ.get("GPUDSS_BENCH_SITES", 500_000))
GENES = 20_000
RUNS: dict[str, dict[str, Any]] = {
    "genome": {"sites": SITES, "chromosomes": 24},
    "cohort": {"sites": SITES // 20, "groups": (100, 100)},
    "scaffolds": {"sites": SITES, "chromosomes": min(100_000, SITES // 5)},
}


@pytest.fixture(scope="module", params=RUNS)
def folder(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Path:
    out = tmp_path_factory.mktemp(request.param)
    gpudss.save(gpudss.dml_test(gpudss.simulate(**RUNS[request.param]).counts, compare=("group", "A", "B")), out)
    return out


@pytest.fixture(scope="module")
def gtf(folder: Path) -> Path:
    """Genes of two transcripts and five exons that start at evenly spaced sites."""
    sites = gpudss.load(folder).table.sites
    at = np.linspace(0, len(sites) - 1, GENES).astype(np.int64)
    (path := folder.with_name(f"{folder.name}.gtf")).write_text(
        "".join(
            f"{sites.chromosomes[number]}\tbench\texon\t{pos + 900 * exon}\t{pos + 900 * exon + 150}\t.\t{'+-'[k % 2]}"
            f'\t.\tgene_id "g{k}"; transcript_id "g{k}.{transcript}"; gene_name "GENE{k}";\n'
            for k, (number, pos) in enumerate(zip(sites.chromosome_of(at), sites.pos[at].tolist(), strict=True))
            for transcript in range(2)
            for exon in range(5)
        )
    )
    return path


@pytest.mark.parametrize("with_genes", [False, True])
def test_report(benchmark: Any, folder: Path, gtf: Path, with_genes: bool) -> None:
    genes = gtf if with_genes else None
    size = benchmark.pedantic(gpudss.write_report, (folder,), {"genes": genes}, rounds=2).stat().st_size
    benchmark.extra_info["bytes"] = size
    assert size < 15_000_000


def test_plot(benchmark: Any, folder: Path) -> None:
    sites = gpudss.load(folder).table.sites
    region = sites.chromosomes[0], int(sites.pos[0]), int(sites.pos[0]) + 5000
    assert benchmark.pedantic(lambda: gpudss.plot_region(folder, region).png(200), rounds=3).startswith(b"\x89PNG")


def test_read_genes(benchmark: Any, gtf: Path) -> None:
    assert len(benchmark.pedantic(read_genes, (gtf,), rounds=2).table) == GENES


def test_annotation(benchmark: Any, folder: Path, gtf: Path) -> None:
    pytest.importorskip("bioframe")
    table, _ = benchmark.pedantic(gpudss.write_annotation, (folder, read_genes(gtf)), rounds=2)
    assert len(table.read_text().splitlines()) == 1 + SavedRun(folder).record["regions"]["count"]


def test_tracks(benchmark: Any, folder: Path) -> None:
    assert len(benchmark.pedantic(gpudss.write_tracks, (folder,), rounds=1)) == 3
