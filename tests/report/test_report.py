import html
import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import gpudss
from gpudss.data.sites import Sites
from gpudss.report import html as report
from gpudss.report.genome_plots import draw_genome, draw_pvalues, quantiles
from tests.support.runs import command, saved, two_groups

MARKUP = "<script>alert(1)</script>"


@pytest.fixture(autouse=True)
def few_small_figures(monkeypatch):
    monkeypatch.setattr(report, "MAX_PLOTS", 1)
    monkeypatch.setattr(report, "_DPI", 30)


def words(page):
    """What a reader sees."""
    body = re.sub(r"<(style|script)>.*?</\1>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"</(td|th|dd)>", " ", body))).split())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return saved(gpudss.simulate(sites=12_000, chromosomes=12).counts, tmp_path_factory.mktemp("run"))


def test_the_page_says_what_the_run_found_and_loads_nothing(run, monkeypatch):
    monkeypatch.setattr(report, "MAX_ROWS", 5)
    assert command("report", run) == 0
    page = (run / "report.html").read_text()
    text, record = words(page), json.loads((run / "run.json").read_text())
    regions = pd.read_csv(run / "dmrs.tsv", sep="\t")
    best = regions.iloc[0]
    for phrase in (
        "more methylation in A than in B",
        "A 3 samples A1, A2, A3",
        f"{record['sites']['significant']:,} sites at FDR 0.05",
        f"{len(regions)} regions, {(regions['diff.Methy'] > 0).sum()} higher in A",
        f"The first 5 of the {len(regions)} regions",
        f"1 {best['chr']}:{best['start']:,}-{best['end']:,} {best['length']:,} {best['nCG']} {best['meanMethy1']:.3f}",
        "moving average over 500 bp",
        "9 relabellings of the samples",
        "doi:10.1093/nar/gkv715",
        "doi:10.1093/bioinformatics/btw026",
    ):
        assert phrase in text
    assert "from a sample of" not in text and "no replicates" not in text
    assert re.findall(r'src="([^,]*)', page) == ["data:image/png;base64"] * 5
    assert all(link.startswith(("#", "data:", "https://doi.org/")) for link in re.findall(r'href="([^"]*)', page))


def test_names_stay_text(tmp_path):
    pytest.importorskip("bioframe")
    chromosome = f"{MARKUP}$\\a$"
    sites = {(chromosome, pos): ((30, 30), (0, 30)) for pos in range(1, 200, 20)} | {("c", 1): ((1, 9), (1, 9))}
    counts = two_groups(sites, samples=(MARKUP, '"><b>', "$\\b$", "{{ 7 * 7 }}"), labels=("<i>up", "$\\c$"))
    (genes := tmp_path / "genes.bed").write_text(f"{chromosome}\t0\t90\t<u>gene$\\d$\n")
    page = gpudss.write_report(saved(counts, tmp_path / "run"), genes=genes).read_text()
    assert page.count("<script>") == 1
    assert not any(raw in page for raw in ('"><b>', "<i>up", "<u>"))
    assert all(name in words(page) for name in (*counts.samples, f"{chromosome}:1-181", "<i>up", "<u>gene$\\d$"))


def simulated(**settings):
    return gpudss.simulate(**{"sites": 3000} | settings).counts


def halves(counts, **options):
    return gpudss.dml_test(counts, compare=("group", "A", "B"), **options)


CASES = {
    "no regions": (lambda: halves(simulated(region_share=0)), ["No region passed"]),
    "nothing tested": (
        lambda: halves(two_groups({("chr1", 5): ((1, 2), (0, 0))}), method="dss"),
        ["Nothing could be tested", "Dropped: too few reads", "DSS's Wald test"],
    ),
    "two samples": (
        lambda: halves(simulated(groups=(1, 1))),
        ["There are no replicates", "two samples' correlation", "with no error rate"],
    ),
    "many samples": (
        lambda: halves(simulated(sites=21_000, groups=(100, 100)), method="dss"),
        ["from a sample of 19,968 of the 21,000 sites", "A12 and 88 more", "sites with p < 1e-05"],
    ),
    "tiles": (lambda: halves(simulated(), tiles=1000), ["regions tested", "pooled within each given region"]),
    "a term": (
        lambda: gpudss.dml_fit(simulated(groups=(3, 3, 3)), "~ group").test(term="group"),
        ["any difference among A, B, C", "moderated F test", "1 is each site's highest"],
    ),
    "a covariate": (
        lambda: gpudss.dml_fit(simulated(groups=(5, 5), follow="age"), "~ age", method="dss").test(coef="age"),
        ["age in the design ~ age", "age ≤", "generalised least squares"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_kind_of_run_is_described(tmp_path, case):
    make, phrases = CASES[case]
    gpudss.save(make(), tmp_path, sites_format="none")
    text = words(gpudss.write_report(tmp_path).read_text())
    assert [phrase for phrase in phrases if phrase not in text] == []
    assert not re.search(r"\b(nan|None|inf)\b", text)


def test_weighted_sites_stand_for_all():
    pval, weight = np.array([0.5, 0.0, 0.01]), np.array([98.0, 1, 1])
    expected, observed = quantiles(pval, weight)
    np.testing.assert_allclose(10**-expected, [0.005, 0.015, 0.51])
    np.testing.assert_allclose(observed, [300, 2, np.log10(2)])
    bars = draw_pvalues(pd.DataFrame({"pval": pval, "weight": weight}), "sites").axes[0].patches
    assert (bars[0].get_height(), bars[20].get_height()) == pytest.approx((0.02, 0.98))


def test_scaffolds_lie_end_to_end_and_only_long_ones_are_named():
    names = ("chr1", "empty", *(f"s{k}" for k in range(100_000)))
    sites = Sites(names, np.array([0, 2, *range(2, 100_003)]), np.array([1, 10**6, *[5] * 100_000], np.uint32))
    overview = pd.DataFrame({"chr": ["chr1", "s0", "s99999"], "pos": [10**6, 5, 5], "stat": [1.0, 2.0, 3.0]})
    regions = pd.DataFrame({"chr": ["s99999"], "start": 5, "end": 5, "nCG": 4, "areaStat": 12.0})
    record = {"settings": {"units": "sites"}, "test": {"signed": True, "labels": ["A", "B"]}}
    axes = draw_genome(overview, regions, sites, record).axes[0]
    x = {y: x for line in axes.lines[:2] for x, y in line.get_xydata()}
    assert x[1] < x[2] < x[3]
    assert axes.lines[3].get_xydata().tolist() == [[x[3], 3]]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["chr1"]
    assert axes.get_xlabel().startswith("100,001 chromosomes")


CLICKS = """<script>
const table = document.getElementById("region-table"), seen = {};
const shown = () => Array.from(table.querySelectorAll("tbody tr:not([hidden])"), (row) => +row.cells[0].textContent);
const click = (name) => Array.from(table.rows[0].cells).find((cell) => cell.textContent === name).click();
click("diff.Methy"); seen.rising = shown();
click("diff.Methy"); seen.falling = shown();
click("Region"); seen.genome = shown();
const filter = document.getElementById("filter");
filter.value = "CHR12:"; filter.dispatchEvent(new Event("input")); seen.filtered = shown();
addEventListener("load", () => {
  seen.images = Array.from(document.images, (image) => image.naturalWidth > 0);
  console.log(JSON.stringify(seen));
});
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_with_no_network_the_table_sorts_and_the_console_is_clean(run, tmp_path):
    (page := tmp_path / "page.html").write_text(gpudss.write_report(run).read_text() + CLICKS)
    options = ["--headless", "--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr"]
    browser = ["chromium", *options, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", page.as_uri()]
    log = subprocess.run(browser, capture_output=True, text=True, timeout=120, check=True).stderr
    (message,) = [line for line in log.splitlines() if "CONSOLE" in line]
    seen = json.loads(re.search(r"\{.*\}", message)[0])
    regions = pd.read_csv(run / "dmrs.tsv", sep="\t").rename(index=lambda row: row + 1)
    in_order = regions.assign(number=regions["chr"].str[3:].astype(int)).sort_values(["number", "start"])
    assert seen["rising"] == seen["falling"][::-1] == regions.sort_values("diff.Methy").index.tolist()
    assert seen["genome"] == in_order.index.tolist()
    assert seen["filtered"] == in_order.query("chr == 'chr12'").index.tolist() != []
    assert seen["images"] == [True] * 5
