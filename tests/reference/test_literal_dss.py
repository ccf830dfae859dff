"""`method="dss"` against the literal reference, on generated inputs from the empty one up."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import gpudss
from tests.support import literal

SAMPLES = [f"s{j}" for j in range(7)]
# Distances on either side of the filter's reach, the windows' reaches, a covariance band and the cut between regions.
GAPS = [1, 2, 10, 25, 26, 49, 50, 51, 100, 101, 250, 251, 5000, 5001]
EXACT = {"rtol": 1e-8, "atol": 1e-9}
SEARCHED = {"rtol": 1e-5, "atol": 1e-6}
DESIGNS = [
    ([[1, 0]] * 3 + [[1, 1]] * 4, [[0], [1]]),
    ([[1, 0, 0]] * 2 + [[0, 1, 0]] * 2 + [[0, 0, 1]] * 3, [[1, 0], [-1, 1], [0, -1]]),
    ([[1, j % 2, age] for j, age in enumerate([30, 30, 41, 30, 65, 72, 58])], [[0], [0], [-2]]),
    ([[1, j % 2, j // 2 == 1, j // 2 >= 2] for j in range(7)], [[0], [1], [0], [0]]),
]

seeded = settings(max_examples=60, deadline=None, derandomize=True, database=None)
spans = st.sampled_from([0, 1, 51, 100, 500])
calls = st.fixed_dictionaries(
    {
        "p_threshold": st.sampled_from([1e-5, 0.05, 0.6]),
        "min_len": st.sampled_from([0, 11, 50, 6000]),
        "min_cg": st.integers(0, 3),
        "dis_merge": st.sampled_from([0, 50, 100, 6000]),
        "pct_sig": st.sampled_from([0, 0.5, 0.75]),
    }
)
LOOSE = {"p_threshold": 0.6, "min_len": 0, "min_cg": 0, "dis_merge": 100, "pct_sig": 0.5}
ONE_SITE = [literal.Site("chr1", 1, [0, 1, 2, 9, 8, 9, 5], [9] * 7)]


@st.composite
def cells(draw):
    n = draw(st.sampled_from([0, 1]) | st.integers(0, 40) | st.sampled_from([12, 255, 256, 3000]))
    return draw(st.sampled_from([0, n]) | st.integers(0, n)), n


@st.composite
def awkward_reads(draw):
    """A few sites whose every count may be extreme."""
    rows = draw(st.lists(st.lists(cells(), min_size=len(SAMPLES), max_size=len(SAMPLES)), max_size=12))
    return [([x for x, _ in row], [n for _, n in row]) for row in rows]


@st.composite
def plausible_reads(draw):
    """Up to enough deep sites for a fitted prior."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = (draw(st.sampled_from([5, 30, 49, 50, 70])), len(SAMPLES))
    n = rng.poisson(draw(st.sampled_from([2, 8, 40])), shape) * (rng.random(shape) >= draw(st.sampled_from([0, 0.3])))
    level = rng.beta(0.6, 0.6, (shape[0], 1)) + rng.normal(0, draw(st.sampled_from([0.02, 0.3])), shape)
    return list(zip(rng.binomial(n, level.clip(0, 1)).tolist(), n.tolist(), strict=True))


@st.composite
def inputs(draw):
    """Sites on up to three chromosomes, which all start near position 1."""
    reads = draw(awkward_reads() | plausible_reads())
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    numbers = np.sort(rng.integers(0, draw(st.integers(1, 3)), len(reads)))
    gaps = rng.choice(GAPS[: draw(st.sampled_from([3, 10, len(GAPS)]))], len(reads))
    return [
        literal.Site(["chr1", "chr2", "chr10"][number], int(gaps[: i + 1][numbers[: i + 1] == number].sum()), *reads[i])
        for i, number in enumerate(numbers)
    ]


def counts_of(sites):
    x, n = (np.array([getattr(site, kind) for site in sites], int).reshape(-1, len(SAMPLES)) for kind in "xn")
    return gpudss.Counts([site.chr for site in sites], [site.pos for site in sites], x, n, samples=SAMPLES)


def assert_agrees(ours, expected, tolerance):
    assert list(ours) == list(expected)
    assert list(ours.chr) == list(expected.chr)
    for column in expected.columns[1:]:
        np.testing.assert_allclose(*(t[column].to_numpy(float) for t in (ours, expected)), **tolerance, err_msg=column)


def by_place(table):
    return table.astype({"chr": str}).sort_values(list(table.columns[:2]))


def assert_calls_agree(result, delta, call):
    """Called from gpudss's own site table, so no site can fall on the other side of a threshold by rounding."""
    sites = result.to_frame()
    loci = gpudss.call_dml(result, delta=delta, p_threshold=call["p_threshold"])
    expected = literal.loci(sites, delta=delta, p_threshold=call["p_threshold"])
    assert_agrees(by_place(loci), by_place(expected), EXACT)
    scores = [[row["score"] for row in literal.scored(table, delta)] for table in (loci, expected)]
    np.testing.assert_allclose(*scores, **EXACT)
    regions, expected = gpudss.call_dmr(result, delta=delta, **call), literal.regions(sites, delta=delta, **call)
    assert_agrees(by_place(regions), by_place(expected), EXACT)
    np.testing.assert_allclose(*(abs(table.areaStat.to_numpy(float)) for table in (regions, expected)), **EXACT)


@pytest.mark.parametrize("equal_disp", [False, True])
@seeded
@example([], (3, 3), 500, 0, LOOSE)
@example(ONE_SITE, (3, 4), 0, 0.1, LOOSE)
@example(ONE_SITE, (1, 1), 500, 0, LOOSE)
@given(inputs(), st.sampled_from([(3, 3), (2, 5), (2, 2), (1, 1), (1, 3)]), spans, st.sampled_from([0, 0.1]), calls)
def test_two_groups(equal_disp, sites, sizes, span, delta, call):
    span = span or (500 if 1 in sizes and not equal_disp else 0)
    groups = range(sizes[0]), range(len(SAMPLES) - sizes[1], len(SAMPLES))
    expected = literal.two_group_test(sites, *groups, span=span, equal_disp=equal_disp)
    names = ([SAMPLES[j] for j in group] for group in groups)
    result = gpudss.dml_test(counts_of(sites), *names, method="dss", span=span, equal_disp=equal_disp)
    assert_agrees(result.to_frame(), expected, SEARCHED)
    assert_calls_agree(result, delta, call)


@pytest.mark.parametrize(("design", "contrast"), DESIGNS, ids=["coefficient", "two columns", "continuous", "blocks"])
@settings(seeded, max_examples=30)
@example([], 500, LOOSE)
@example(ONE_SITE, 0, LOOSE)
@given(inputs(), spans, calls)
def test_general_designs(design, contrast, sites, span, call):
    result = gpudss.dml_fit(counts_of(sites), np.array(design), method="dss", span=span).test(contrast=contrast)
    assert_agrees(result.to_frame(), literal.general_test(sites, design, contrast, span=span), EXACT)
    assert_calls_agree(result, 0, call)


@pytest.mark.parametrize("contrast", [["groupB", "groupB:time"], ["groupB:time", "groupB"], ["time", "groupB:time"]])
def test_a_joint_test_survives_a_badly_scaled_covariate(contrast):
    counts = gpudss.simulate(sites=50, groups=(4, 4)).counts
    where, days = counts.positions(), np.array([3, 1, 4, 15, 9, 2, 6, 5])
    sites = list(map(literal.Site, where.chr, where.pos, counts.methylated.tolist(), counts.total.tolist()))
    group = np.repeat([0, 1], 4)
    tested = np.eye(4)[:, [["", "groupB", "time", "groupB:time"].index(name) for name in contrast]]
    expected = literal.general_test(sites, np.column_stack([np.ones(8), group, days, group * days]), tested, span=0)
    stamped = counts.with_covariates({"sample": counts.samples, "time": days + 1.6e9})
    result = gpudss.dml_fit(stamped, "~group*time", method="dss", span=0).test(contrast=contrast)
    assert_agrees(result.to_frame(), expected, EXACT)
