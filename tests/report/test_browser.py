"""The page in headless Chromium: its answers are the tables', and it asks nothing of the network."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import gpudss
from tests.support.pages import PHONE, Page, chromium
from tests.support.runs import saved, two_groups

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]
NAME = "PRJ2291_whole_blood_donor{:03d}_visit1_L001_R1_bismark_bt2_pe.deduplicated"


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def run(browser, tmp_path_factory):
    """Over 5,000 regions in 40 samples, whose names differ only in the middle."""
    counts = gpudss.simulate(sites=400_000, groups=(20, 20), region_share=0.4, chromosomes=12, batches=3).counts
    names, places = [NAME.format(j) for j in range(40)], counts.positions()
    sheet = {"sample": names, "group": ["tumour"] * 20 + ["normal"] * 20, "batch": counts.covariates["batch"].values}
    methylated = counts.methylated
    methylated[-6000:, :20] //= 4  # a block
    counts = gpudss.Counts(places["chr"], places["pos"], methylated, counts.total, samples=names, covariates=sheet)
    folder = saved(counts, tmp_path_factory.mktemp("run"), sites_format="none")
    genes = "".join(f"{c}\t{p}\t{p + 9000}\tGENE{k}\t0\t+\n" for k, (c, p) in enumerate(places[::200].values))
    (path := tmp_path_factory.mktemp("genes") / "genes.bed").write_text(genes)
    gpudss.write_annotation(folder, path)
    gpudss.write_report(folder, genes=path)
    return folder


@pytest.fixture(scope="module")
def regions(run):
    return pd.read_csv(run / "dmrs.annotated.tsv", sep="\t").rename(index=lambda row: row + 1)


@pytest.fixture(scope="module")
def opened(browser, run):
    return Page(browser, run / "report.html")


@pytest.fixture
def page(opened):
    yield opened
    assert opened.problems == []


def matches(page, **filters):
    page.filter(**filters)
    return sorted(pd.read_csv(page.download("#save-rows"))["row"])


def place(region):
    return f"{region['chr']}:{region['start']:,}-{region['end']:,}"


def test_every_region_is_there_and_sorts(page, regions):
    page.filter()
    assert len(regions) > 5000
    assert page.tab.text_content("#match-count") == f"{len(regions):,} regions"
    for rising in (False, True):
        page.click("#region-table th:has-text('Difference')")
        expected = regions.sort_values("diff.Methy", ascending=rising, kind="stable")
        shown = page.rows("region-table")
        assert [row["Region"] for row in shown] == [place(row) for _, row in expected[:10].iterrows()]
        assert [float(row["tumour"]) for row in shown] == pytest.approx(expected["meanMethy1"][:10].tolist(), rel=6e-3)
    whole = pd.read_csv(page.download("#save-rows")).set_index("row").sort_index()
    titles = {
        "chr": "chr",
        "start": "start",
        "end": "end",
        "diff.Methy": "Difference",
        "qval": "q-value",
        "nCG": "Sites",
    }
    for name, title in titles.items():
        assert whole[title].tolist() == regions[name].tolist()
    page.click("#region-table th:has-text('Region')")
    first = regions[regions["chr"] == "chr1"].sort_values(["start"], kind="stable")[:10]
    assert [row["Region"] for row in page.rows("region-table")] == [place(row) for _, row in first.iterrows()]


def test_filters_find_what_the_table_holds(page, regions):
    size, last = regions["diff.Methy"].abs(), regions.iloc[-1]
    on, middle, q = regions["chr"] == last["chr"], (last["start"] + last["end"]) // 2, regions["qval"].iloc[99]
    names = regions[["gene", "covered_genes"]].fillna("").agg(",".join, axis=1).str.split(",")
    gene = min(regions["gene"], key=len)  # which is also the start of other names
    cases = [
        ({"difference": "0.45"}, size >= 0.45),
        ({"q": repr(float(q))}, regions["qval"] <= q),
        ({"direction": "higher in normal", "difference": "0.3"}, regions["diff.Methy"] <= -0.3),
        ({"kind": "block"}, regions["kind"] == "block"),
        ({"position": f"{last['chr']}:{middle:,}"}, on & (regions["start"] <= middle) & (regions["end"] >= middle)),
        (
            {"position": f"{last['chr'].upper()} 100000 900000"},
            on & (regions["start"] <= 9e5) & (regions["end"] >= 1e5),
        ),
        ({"position": "1"}, regions["chr"] == "chr1"),
        ({"gene": gene.lower()}, names.map(lambda own: gene in own)),
    ]
    for filters, wanted in cases:
        assert matches(page, **filters) == regions.index[wanted].tolist() != [], filters
    assert page.tab.text_content("#match-count") == f"{wanted.sum():,} of {len(regions):,} regions"
    assert matches(page, position="chrQ:5", difference="20%") == []
    assert re.search("no number.*no place", page.tab.text_content("#filter-problem"))


@pytest.mark.parametrize("strong", [True, False])
def test_a_chosen_region_shows_each_sample_by_name(page, run, regions, strong):
    row = regions["nCG"].head(100).idxmin() if strong else regions.index[regions["nCG"] < 40][-1]
    page.filter(position=place(region := regions.loc[row]))
    page.click(f"#region-table tr[data-row='{row - 1}']")
    assert page.tab.text_content("#region-title") == f"{row:,}. {place(region)}"
    expected, shown = pd.read_csv(run / "dmr_samples.tsv", sep="\t").iloc[row - 1], page.rows("region-samples")
    assert [each["Sample"] for each in shown] == [NAME.format(j) for j in range(40)]
    for each in shown:
        assert float(each["Methylation"]) == pytest.approx(expected[f"meth.{each['Sample']}"], abs=5.01e-4)
        assert each["Reads"] == f"{expected['reads.' + each['Sample']]:,}"
    assert page.tab.is_visible("#region-sites") == strong != page.tab.is_visible("#no-sites")
    if strong:
        tumour, counts = page.traces("region-sites")[0], gpudss.load(run).counts.region(region)
        own = [(x, y) for x, y, j in zip(tumour["x"], tumour["y"], tumour["customdata"], strict=True) if j == 3]
        known = counts.total[:, 3] > 0
        levels = counts.methylated[known, 3] / counts.total[known, 3]
        assert set(zip(counts.positions()["pos"][known], levels, strict=True)) <= set(own)


def test_a_block_is_found_by_any_gene_that_it_covers(page, regions):
    block = regions.loc[regions["length"].idxmax()]
    genes = block["covered_genes"].split(",")
    page.filter(gene=genes[-2], kind="block")
    assert page.tab.text_content("#region-title").endswith(place(block))
    assert f"{len(genes)} genes{', '.join(genes)}" in page.tab.text_content("#region-facts")


def test_the_heatmap_and_the_genome_follow_the_filters_and_lead_to_regions(page, run, regions):
    page.filter(position="chr7:1-400,000")
    heatmap, group, *_ = traces = page.traces("heatmap")
    labels = page.tab.locator("#heatmap .ytick text").all_text_contents()
    rows = [int(label.split(".")[0]) for label in labels]
    assert set(regions.loc[rows, "chr"]) == {"chr7"}
    levels = pd.read_csv(run / "dmr_samples.tsv", sep="\t").filter(like="meth.").to_numpy()
    np.testing.assert_allclose(heatmap["z"], levels[np.array(rows) - 1], atol=5.01e-4)
    assert heatmap["x"] == [f"…donor{j:03d}…" for j in range(40)]
    assert group["z"] == [[0] * 20 + [1] * 20]
    assert {"tumour", "normal", "batch: b3"} <= {trace.get("name") for trace in traces}
    assert NAME.format(31) in page.point_at("heatmap", heatmap["x"][31], 4)
    page.press()
    assert page.tab.text_content("#region-title").endswith(place(regions.loc[rows[4]]))

    assert "200 kbchr7" in page.tab.locator("#genome .xtick text").all_text_contents()
    points = page.traces("genome")[-1]
    region = regions.loc[points["customdata"][0] + 1]
    assert place(region) in page.point_at("genome", points["x"][0], points["y"][0])
    page.press()
    assert page.tab.text_content("#region-title").endswith(place(region))


def test_points_and_lines_name_their_samples(page):
    samples = page.rows("sample-table")
    for title, column in (("across", "Mean depth"), ("up", "PC4")):
        page.tab.select_option(f"#samples-{title}", label=column)
    deepest = max(samples, key=lambda sample: float(sample["Mean depth"]))
    assert deepest["Sample"] in page.point_at("samples-chart", float(deepest["Mean depth"]), float(deepest["PC4"]))
    page.press()
    assert page.tab.locator("#sample-table .chosen td").first.text_content() == deepest["Sample"]
    line = next(trace for trace in page.traces("depth-chart") if trace.get("legendgroup") == "chosen")
    at = int(np.argmin(np.abs(np.array(line["y"]) - 0.4)))
    assert deepest["Sample"] in page.point_at("depth-chart", line["x"][at], line["y"][at])
    shares = {row[""]: row for row in page.rows("associations")}
    assert int(shares["Group"]["PC1"][:-1]) > 90 < int(shares["batch"]["PC2"][:-1])
    page.click("#associations tr:has-text('batch') button >> nth=1")
    assert page.tab.text_content("#samples-chart .xtitle") == "batch"


def test_every_figure_is_saved_as_vectors(page, regions):
    page.filter(position=place(regions.loc[1]))
    charts = page.tab.locator("[data-save]").evaluate_all("(buttons) => buttons.map((button) => button.dataset.save)")
    assert len(charts) == 11
    for chart in charts:
        tags = [node.tag.partition("}")[2] for node in ElementTree.parse(page.download(f"[data-save={chart}]")).iter()]
        assert "image" not in tags and "text" in tags and tags.count("path") > 10, chart


def test_a_phone_shows_it_all_and_a_link_opens_a_region(browser, run, regions):
    page = Page(browser, run / "report.html", PHONE, "#dmr7")
    assert page.tab.text_content("#region-title") == f"7. {place(regions.loc[7])}"
    assert page.tab.evaluate("document.documentElement.scrollWidth") == 360
    areas = page.tab.locator(".chart").evaluate_all("(charts) => charts.map((chart) => chart._fullLayout._size.w)")
    assert min(areas) > 150
    assert page.problems == []


def test_users_text_stays_text(browser, tmp_path):
    chromosome, labels = "<img/src=x/onerror=alert(1)>", ("<i>up", "%{x}&amp;")
    names = ("</script><b>", '"><a href="x">y', "$\\b$<br>", "={{ 7 * 7 }}")
    sites = {(chromosome, pos): ((30, 30), (0, 30)) for pos in range(1, 200, 20)} | {("c", 1): ((1, 9), (1, 9))}
    counts = two_groups(sites, samples=names, labels=labels)
    counts = counts.with_covariates({"sample": names, "<u>c": ["<s>1", "<s>2", "<s>1", "<s>2"]})
    (genes := tmp_path / "<b>genes.bed").write_text(f"{chromosome}\t0\t90\t=<u>gene\n")
    page = Page(
        browser, gpudss.write_report(saved(counts, tmp_path / "run", method="dss"), genes=genes, features=genes)
    )
    assert [row["Sample"] for row in page.rows("sample-table")] == list(names)
    assert page.rows("sample-table")[0]["<u>c"] == "<s>1"
    (row,) = page.rows("region-table")
    assert (row["Region"], row["Genes"], row["Direction"]) == (f"{chromosome}:1-181", "=<u>gene", "higher in <i>up")
    assert set(labels) <= set(row)
    assert page.tab.locator("#heatmap .xtick text").all_text_contents() == list(names)
    assert page.tab.locator("#samples-chart .legendtext").all_text_contents() == list(labels)
    assert page.point_at("heatmap", 0, 0).startswith(f"1. {chromosome}:1-181=<u>gene{names[0]}<i>up")
    assert page.tab.locator("main :is(img, u, s, svg a)").count() == 0
    assert pd.read_csv(page.download("#save-rows"))["Genes"].tolist() == ["'=<u>gene"]
    assert page.problems == []


def simulated(**settings):
    return gpudss.simulate(**{"sites": 4000, "region_share": 0.2} | settings).counts


def halves(counts, **options):
    return gpudss.dml_test(counts, compare=("group", "A", "B"), **options)


RUNS = {
    "no regions": lambda: halves(two_groups({("chr1", pos): ((3, 9), (4, 9)) for pos in range(1, 999, 9)})),
    "nothing tested": lambda: halves(two_groups({("chr1", 5): ((1, 2), (0, 0))}), method="dss"),
    "two samples": lambda: halves(simulated(groups=(1, 1), chromosomes=1)),
    "tiles": lambda: halves(simulated(), tiles=1000),
    "a term": lambda: gpudss.dml_fit(simulated(groups=(4, 4, 4)), "~ group").test(term="group"),
    "a covariate": lambda: gpudss.dml_fit(simulated(groups=(9, 9), follow="age"), "~ age", method="dss").test(
        coef="age"
    ),
}


@pytest.mark.parametrize("kind", RUNS)
def test_each_kind_of_run_draws_every_chart(browser, tmp_path, kind):
    result = RUNS[kind]()
    page = Page(browser, gpudss.write_report(result, tmp_path))
    assert page.problems == []
    assert page.tab.locator(".chart:not(.js-plotly-plot)").count() == 0
    assert not re.search(r"\b(NaN|null|undefined|Infinity)\b", page.tab.inner_text("main"))
    count = len(gpudss.call_dmr(result))
    assert (count == 0) == kind.startswith("no")
    assert not count or len(page.rows("region-table")) == min(count, 10)
    page.tab.close()
