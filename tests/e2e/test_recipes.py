"""Each recipe's commands, as the manual gives them, find the regions that were put in a small study."""

import json
import shlex
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from gpudss.simulation.truth import region_recovery
from tests.support.count_files import Site, write
from tests.support.manual import ROOT, blocks, shell
from tests.support.runs import command

SITES = np.arange(3000)
POS = 100 + 40 * SITES
CHANGED = SITES % 300 // 30 == 5  # ten regions of 30 sites
TRUTH = pd.DataFrame({"chr": "chr1", "start": POS[150::300], "end": POS[179::300]})


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def code(heading, language="sh"):
    return "\n".join(blocks("docs/recipes.md", language, heading))


def run(heading):
    for line in filter(None, code(heading).replace("\\\n", "").splitlines()):
        assert command(*shlex.split(line)[1:]) == 0


def levels(person):
    """A person's own methylation, about 0.3."""
    return expit(-0.9 + np.random.default_rng(person).normal(0, 0.2, 300).repeat(10))


def calls(seed, level, chromosome="chr1", context="CG", shift=0):
    rng = np.random.default_rng(seed)
    total = rng.poisson(25, len(level)) + 1
    reads = zip(POS.tolist(), rng.binomial(total, level).tolist(), total.tolist(), strict=False)
    return [Site(chromosome, pos + shift, x, n, "+", context) for pos, x, n in reads]


def study(folder, rows, kind="bismark_cov", path="{sample}.cov.gz"):
    """Writes the sheet and the files of (sample's covariates, its calls) pairs."""
    for about, sites in rows:
        about["path"] = path.format(**about)
        (folder / about["path"]).parent.mkdir(parents=True, exist_ok=True)
        write(folder, kind, sites, about["path"], "gzip")
    pd.DataFrame([about for about, _ in rows]).to_csv(folder / "samples.tsv", sep="\t", index=False)


def assert_found(folder, difference, truth=TRUTH):
    regions = pd.read_csv(f"{folder}/dmrs.tsv", sep="\t")
    found, false = region_recovery(truth, regions)
    assert found >= 0.9 and false <= 0.1
    assert regions["diff.Methy"].median() == pytest.approx(difference, abs=0.05)
    return regions


def test_tumour_and_normal_pairs(tmp_path):
    rows = []
    for patient, purity in enumerate([0.4, 0.5, 0.6, 0.6, 0.7, 0.8], 1):
        for tissue, share in (("tumour", purity), ("normal", None)):
            about = {"sample": f"{tissue}{patient}", "patient": patient, "tissue": tissue, "purity": share}
            rows.append((about, calls(len(rows), levels(patient) + 0.5 * (share or 0) * CHANGED)))
    study(tmp_path, rows)
    (tmp_path / "variants.vcf.gz").write_text(f"##fileformat=VCFv4.2\nchr1\t{POS[7] + 1}\t.\tG\tA\n")
    run("Tumour")
    assert set(assert_found("pairs", 0.3)["kind"]) == {"focal"}
    assert set(POS) - set(pd.read_csv("pairs/sites.tsv", sep="\t")["pos"]) == {POS[7]}
    assert_found("pure", 0.5)


def test_haplotypes(tmp_path):
    pairs = [(person, parent) for person in (1, 2, 3, 4) for parent in ("maternal", "paternal")]
    rows = [
        (
            {"sample": f"p{person}_{parent}", "person": person, "parent": parent},
            calls(seed, levels(person) + 0.5 * CHANGED * (parent == "maternal")),
        )
        for seed, (person, parent) in enumerate(pairs)
    ]
    study(tmp_path, rows, "modkit", "{sample}.bed.gz")
    run("Haplotypes")
    assert_found("person", 0.5)
    assert_found("imprinted", 0.5)


def test_one_patient_against_a_panel(tmp_path):
    rows = [({"sample": f"h{person}", "role": "panel"}, calls(person, levels(person))) for person in range(1, 13)]
    study(tmp_path, [({"sample": "case", "role": "patient"}, calls(0, levels(0) + 0.5 * CHANGED)), *rows])
    run("One patient")
    assert_found("patient", 0.5)


def test_plants(tmp_path):
    """The mutant gains CHG alone, and its samples converted badly."""
    rows = []
    for plant, (genotype, failed) in enumerate([("mutant", 0.08), ("wild", 0.005)] * 3):
        true = {"CG": levels(plant), "CHG": levels(plant) + 0.4 * CHANGED * (genotype == "mutant")}
        true["CHH"], sites = levels(plant) / 4, []
        for shift, (context, level) in enumerate(true.items()):
            sites += calls([plant, shift], level + failed * (1 - level), "chr1", context, 7 * shift)
            sites += calls([plant, shift], np.full(300, failed), "chloroplast", context, 7 * shift)
        rows.append(({"sample": f"{genotype}{plant}", "genotype": genotype}, sorted(sites)))
    study(tmp_path, rows, "bismark_report", "{sample}.CX_report.txt.gz")
    run("Plants")
    assert_found("plants/CHG", 0.4)
    assert [len(pd.read_csv(f"plants/{context}/dmrs.tsv", sep="\t")) for context in ("CG", "CHH")] == [0, 0]


def test_a_cohort_with_visits(tmp_path):
    rows = []
    for person in range(12):
        for visit in range(2 + (person % 3 == 0)):
            about = {"sample": f"p{person}_{visit}", "person": f"p{person}", "group": ("control", "case")[person % 2]}
            about |= {"age": 40 + 7 * person % 20, "visit": visit}
            rows.append((about, calls(len(rows), levels(person) + 0.3 * CHANGED * (person % 2))))
    study(tmp_path, rows)
    run("A cohort")
    assert_found("cohort", 0.3)


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("snakemake") and shutil.which("multiqc")), reason="needs Snakemake and MultiQC")
def test_after_methylseq_in_snakemake(tmp_path):
    names = [f"{group}_{number}" for group in ("drug", "control") for number in (1, 2, 3)]
    rows = [({"sample": name}, calls(i, levels(i) + 0.4 * CHANGED * (i < 3))) for i, name in enumerate(names)]
    file = "{sample}_1_val_1_bismark_bt2_pe.deduplicated.bismark.cov.gz"
    study(tmp_path, rows, path=f"methylseq/bismark/methylation_calls/methylation_coverage/{file}")
    (tmp_path / "samples.tsv").unlink()
    run("After nf-core")
    sheet = pd.read_csv("samples.tsv", sep="\t")
    sheet.assign(group=sheet["sample"].str[:-2]).to_csv("samples.tsv", sep="\t", index=False)
    (tmp_path / "Snakefile").write_text(code("After nf-core", "snakemake"))
    (tmp_path / "multiqc_config.yaml").write_text("no_version_check: true\n")
    shell("snakemake --cores 1", tmp_path)
    regions = assert_found("results/drug", 0.4)
    summary = json.loads((tmp_path / "multiqc_data" / "multiqc_data.json").read_text())["report_saved_raw_data"]
    assert [row["regions"] for row in summary["multiqc_gpudss_tests"].values()] == [len(regions)]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_from_r_and_back(tmp_path):
    if subprocess.run(["Rscript", "-e", "find.package('bsseq')"], capture_output=True).returncode:
        pytest.skip("R's bsseq is not installed")
    shutil.copy(ROOT / "tests" / "fixtures" / "bsseq" / "plain.rds", tmp_path)
    check = """
        stopifnot(length(dmrs) == 1, GenomicRanges::countOverlaps(dmrs, granges(study)) == dmrs$nCG)
        stopifnot(abs(dmrs$nCG - 30) <= 2, by_sample[, 1:3] < 0.2, by_sample[, 4:6] > 0.6)
    """
    (tmp_path / "recipe.R").write_text(f"library(bsseq)\nstudy <- readRDS('plain.rds')\n{code('From R', 'r')}{check}")
    shell("Rscript recipe.R", tmp_path)
    assert len(pd.read_csv("results/dmrs.tsv", sep="\t")) == 1
