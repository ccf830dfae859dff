import numpy as np
import pytest

import gpudss
from gpudss.errors import InputError
from gpudss.report import region_plot
from gpudss.report.groups import run_groups
from tests.io.test_genes import write
from tests.support.runs import command, saved, two_groups

SITES = {
    ("chr1", 10_000): ((10, 10), (0, 40)),
    ("chr1", 10_100): ((10, 30), (0, 0)),
    ("chr1", 10_400): ((0, 20), (20, 40)),
    ("chr1", 20_000): ((1, 2), (1, 2)),
    ("chr2", 10_050): ((9, 9), (9, 9)),
}


def test_points_lines_and_shading_are_those_worked_by_hand():
    axes = gpudss.plot_region(two_groups(SITES), "chr1:10,100-10,400").axes[0]
    first, second = axes.collections
    np.testing.assert_allclose(first.get_offsets()[:3], [[10_000, 1], [10_100, 1 / 3], [10_400, 0]])
    assert second.get_offsets().tolist() == [[10_000, 0], [10_400, 0.5]] * 2
    np.testing.assert_allclose(first.get_sizes()[:3] / first.get_sizes()[0], [1, 3, 2])
    np.testing.assert_allclose([line.get_ydata() for line in axes.lines], [[0.5, 0.5, 0], [0, 0, 0.5]])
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


def test_a_crowded_plot_says_that_it_is_thinned(monkeypatch):
    monkeypatch.setattr(region_plot, "MAX_POINTS", 5000)
    counts = gpudss.simulate(sites=400, groups=(25, 25), chromosomes=1).counts
    axes = gpudss.plot_region(counts, "chr1:1-100,000,000").axes[0]
    assert "one site in 4 is drawn" in axes.get_xlabel()
    drawn = np.concatenate([points.get_offsets()[:, 0] for points in axes.collections])
    np.testing.assert_array_equal(np.unique(drawn), counts.sites.pos[::4])


@pytest.mark.parametrize(
    ("region", "options", "message"),
    [
        ("chr1", {}, "Give one like"),
        ("chr1:9-5", {}, "start first"),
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
