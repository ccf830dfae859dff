import numpy as np
import pytest

import gpudss
from gpudss.errors import InputError
from gpudss.report.groups import run_groups
from gpudss.report.region_view import view_region
from tests.support.genes import write
from tests.support.runs import command, saved, two_groups

SITES = {
    ("chr1", 10_000): ((10, 10), (0, 40)),
    ("chr1", 10_100): ((10, 30), (0, 0)),
    ("chr1", 10_400): ((0, 20), (20, 40)),
    ("chr1", 20_000): ((1, 2), (1, 2)),
    ("chr2", 10_050): ((9, 9), (9, 9)),
}


def test_points_lines_and_shading_are_those_worked_by_hand():
    axes = gpudss.plot_region(two_groups(SITES), "chr1:10,100-10,400", span=500).axes[0]
    first, second = axes.collections
    np.testing.assert_allclose(first.get_offsets()[:3], [[10_000, 1], [10_100, 1 / 3], [10_400, 0]])
    assert second.get_offsets().tolist() == [[10_000, 0], [10_400, 0.5]] * 2
    np.testing.assert_allclose(first.get_sizes()[:3] / first.get_sizes()[0], [1, 3, 2])
    assert [line.get_ydata().tolist() for line in axes.lines] == [[0.5, 0.5, 0], [0, 0.5]]  # B lacks the second site
    assert (axes.patches[0].get_x(), axes.patches[0].get_width()) == (10_099.5, 301)
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["A", "B", "8 reads", "40+ reads"]


def test_genes_point_along_their_strands(tmp_path):
    figure = gpudss.plot_region(two_groups(SITES), ("chr1", 10_000, 40_000), genes=write(tmp_path, "gtf"))
    genes = figure.axes[1]
    assert [text.get_text() for text in genes.texts] == ["PLUS", "MINUS"]
    arrows = {line.get_marker(): line.get_xdata() for line in genes.lines}
    assert all(10_000 < x < 15_000 for x in arrows["4"])  # matplotlib's right-pointing mark
    assert all(35_000 < x < 40_000 for x in arrows["3"])
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_names_are_drawn_as_text(tmp_path):
    name = r"$\frac{a$"
    counts = two_groups({(name, 5): ((1, 2), (2, 2))}, labels=("_hidden", r"$\oops$"))
    (genes := tmp_path / "genes.bed").write_text(f"{name}\t0\t9\t$x^$\n")
    gpudss.plot_region(counts, f"{name}:5", genes=genes).savefig(path := tmp_path / "plot.svg")
    drawn = path.read_text()  # SVG has each text as a comment
    assert all(text in drawn.replace(r"\$", "$") for text in (name, "_hidden", r"$\oops$", "$x^$"))


def test_a_crowded_plot_pools_its_sites_and_loses_no_read():
    counts = gpudss.simulate(sites=4000, groups=(25, 25), chromosomes=1).counts
    assert "sites pooled over" in gpudss.plot_region(counts, "chr1").axes[0].get_xlabel()
    view = view_region(counts, ("chr1", 1, 400_000), {"all": list(range(50))}, points=100, flank=10**5)
    assert 50 < len(view.pos) <= 101
    np.testing.assert_array_equal([view.x.sum(1), view.n.sum(1)], [counts.methylated.sum(0), counts.total.sum(0)])


@pytest.mark.parametrize("spacing", [4, 10_000])
def test_lines_reach_the_level_of_a_region_of_any_size(spacing):
    inside, outside = ((18, 20), (2, 20)), ((2, 20), (2, 20))
    counts = two_groups({("c", 1000 + spacing * k): inside if 100 <= k < 120 else outside for k in range(220)})
    start, end = 1000 + 100 * spacing, 1000 + 119 * spacing
    pos, level = gpudss.plot_region(counts, ("c", start, end)).axes[0].lines[0].get_data()
    np.testing.assert_allclose(level[(pos > start + spacing) & (pos < end - spacing)], 0.9)
    np.testing.assert_allclose(level[(pos < start - spacing) | (pos > end + spacing)], 0.1)


@pytest.mark.parametrize("sizes", [(2, 40), (40, 2)])
def test_a_small_group_lies_over_a_large_one(sizes):
    axes = gpudss.plot_region(gpudss.simulate(sites=100, groups=sizes).counts, "chr1").axes[0]
    small = int(np.argmin(sizes))
    for parts in (axes.collections, axes.lines):
        assert parts[small].get_zorder() > parts[1 - small].get_zorder()
    assert axes.collections[small].get_alpha() > axes.collections[1 - small].get_alpha()


def test_a_result_and_a_row_of_its_regions_are_taken():
    result = gpudss.dml_test(gpudss.simulate(sites=3000, region_share=0.2).counts, compare=("group", "B", "A"))
    regions = gpudss.call_dmr(result)
    best = regions.iloc[0]
    for row in (best, regions.head(1), next(regions.itertuples()), best.to_dict()):
        axes = gpudss.plot_region(result, row).axes[0]
        assert axes.get_title("left") == f"{best['chr']}:{best['start']:,}-{best['end']:,}"
        assert axes.get_legend().get_texts()[0].get_text() == "B"


@pytest.mark.parametrize(
    ("region", "options", "message"),
    [
        ("chr1:9-5", {}, "start before end"),
        ("1:5-9", {}, "no chromosome '1'.*chr1, chr2"),
        ("chr1:1-9", {}, "no sites in chr1:1-509"),
        ("chr1:10000", {"span": -1}, "span is -1"),
        ("chr1:10000", {"groups": "cell"}, "No sample has a covariate 'cell'"),
        ("chr1:10000", {"groups": {"A": ["zz"]}}, "no sample 'zz'"),
    ],
)
def test_bad_requests_are_refused(region, options, message):
    with pytest.raises(InputError, match=message):
        gpudss.plot_region(two_groups(SITES), region, **options)


def test_the_command_writes_each_format_or_says_why_not(tmp_path):
    folder = saved(two_groups(SITES), tmp_path / "run")
    assert command("plot", folder, "chr1:10,000-10,400") == 0
    assert (folder / "plots" / "chr1_10000-10400.png").read_bytes().startswith(b"\x89PNG")
    for name, start in {"a.pdf": b"%PDF", "a.SVG": b"<?xml"}.items():
        assert command("plot", folder, "chr1:10000", "--out", tmp_path / name) == 0
        assert (tmp_path / name).read_bytes().startswith(start)
    assert "ends in .png, .pdf or .svg" in command("plot", folder, "chr1:10000", "--out", tmp_path / "a.gif")
    assert "Cannot write" in command("plot", folder, "chr1:10000", "--out", tmp_path / "a.pdf" / "b.png")
    assert "not a run's folder" in command("plot", tmp_path / "absent", "chr1:10000")


@pytest.mark.parametrize(
    ("formula", "coef", "expected"),
    [
        ("~ case + age", "age", {"age > 45": [3, 4, 5, 7], "age ≤ 45": [0, 1, 2, 6]}),
        ("~ case + cell", "cellr", {"r": [1, 3, 5, 7], "a": [0, 2, 4, 6]}),
        ("~ case * cell", "caseS:cellr", {"H, a": [0, 2], "H, r": [1, 3], "S, a": [4, 6], "S, r": [5, 7]}),
    ],
)
def test_colours_follow_what_was_tested(formula, coef, expected):
    counts = gpudss.simulate(sites=50, groups=(4, 4)).counts
    sheet = {"case": list("HHHHSSSS"), "cell": list("arararar"), "age": [20, 30, 40, 50, 60, 70, 25, 65]}
    counts = counts.with_covariates(sheet | {"sample": counts.samples})
    assert run_groups(counts, gpudss.dml_fit(counts, formula, method="dss").test(coef=coef).info) == expected
