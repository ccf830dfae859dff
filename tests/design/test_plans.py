"""What is asked, with and without a design: comparisons, aliased nuisance, ignored groupings and mixtures."""

import numpy as np
import pytest

from gpudss.design.groupings import grouping_notes
from gpudss.design.nuisance import adjusted_for
from gpudss.design.plans import make_plans
from gpudss.errors import InputError
from tests.support.designs import covariates_of, design_of


def plans(test, design=None, *, cells=None, purity=None, **columns):
    samples = [f"s{j}" for j in range(len(next(iter(columns.values()))))]
    return make_plans(samples, covariates_of(**columns), [test], design=design, cells=cells, purity=purity)


def asked(*arguments, **keywords):
    ((design, (question,)),) = plans(*arguments, **keywords)
    return design, question


@pytest.mark.parametrize("design", [None, "~ factor(DOSE)"])
def test_a_comparison_takes_any_case_of_a_column_and_any_spelling_of_a_number(design):
    built, question = asked({"compare": ("dose", 2, "1.0")}, design, Dose=["1", "2.0", "1.0", "2", "3"])
    assert (question.name, question.labels) == ("2 - 1", ("2", "1"))
    assert [[built.samples[j] for j in group] for group in question.groups] == [["s1", "s3"], ["s0", "s2"]]


def test_groups_coded_as_two_numbers_can_be_compared():
    assert asked({"compare": ("group", 1, 0)}, "~ group + age", group="0011", age="3142")[1].name == "1 - 0"
    with pytest.raises(InputError, match=r"Write factor\(age\)"):
        plans({"compare": ("age", 1, 2)}, "~ group + age", group="0011", age="3142")


@pytest.mark.parametrize("design", [None, "~ group"])
@pytest.mark.parametrize(
    ("odd", "message"),
    [*((word, "group is missing for s4") for word in (None, "NA", "", "n/a")), ("a", "only in case")],
)
def test_a_sample_of_no_clear_group_is_an_error(design, odd, message):
    with pytest.raises(InputError, match=message):
        plans({"compare": ("group", "A", "B")}, design, group=[*"AABB", odd])


@pytest.mark.parametrize(("design", "fits"), [(None, 3), ("~ group", 1)])
def test_a_column_alone_is_every_pair(design, fits):
    found = plans({"compare": ["Group"]}, design, group="CCAABB")
    assert len(found) == fits
    assert [question.name for plan in found for question in plan.hypotheses] == ["B - A", "C - A", "C - B"]


@pytest.mark.parametrize(
    ("values", "message"), [("AAAA", "for 2 to 20"), (range(21), "for 2 to 20"), ([30, 41, 41, 52, 60], "its trend")]
)
def test_every_pair_has_limits(values, message):
    with pytest.raises(InputError, match=message):
        plans({"compare": ["group"]}, group=values)


def test_an_empty_combination_is_refused_beside_a_continuous_covariate():
    with pytest.raises(InputError, match="aB:by is all 0"):
        plans({"coef": "aB:by"}, "~ a * b + year", a="AAAABBB", b="xxyyxxx", year="3141592")


def test_a_term_of_too_many_columns_is_refused():
    with pytest.raises(InputError, match="pair has 99 columns, and one test takes at most 50"):
        plans({"term": "pair"}, "~pair+group", pair=[f"p{k // 2}" for k in range(200)], group="AB" * 100)


ANIMALS = {"animal": "aabbccddeeff", "treatment": "ccccccdddddd", "time": "xy" * 6}


@pytest.mark.parametrize(
    "formula",
    ["~animal+treatment*time", "~treatment*time+animal", "~animal+time+treatment:time", "~0+animal+time/treatment"],
)
def test_a_term_is_tested_though_other_columns_are_aliased(formula):
    design, question = asked({"term": "treatment:time"}, formula, **ANIMALS)
    estimator = np.linalg.pinv(design.matrix).T @ question.contrast
    by_hand = np.array([1, -1] * 3 + [-1, 1] * 3) / 3
    np.testing.assert_allclose(np.abs(estimator.T @ by_hand), [by_hand @ by_hand])
    np.testing.assert_allclose(np.abs(estimator[:, 0]), np.abs(by_hand))


@pytest.mark.parametrize("formula", ["~animal+treatment+time", "~treatment+animal+time"])
@pytest.mark.parametrize("test", [{"term": "treatment"}, {"coef": "treatmentd"}, {"compare": ("treatment", "c", "d")}])
def test_an_effect_that_the_animals_hide_is_refused_with_the_way_out(formula, test):
    with pytest.raises(InputError, match=r"aliased columns.*write \(1\|animal\) in place of animal"):
        plans(test, formula, **ANIMALS)


@pytest.mark.parametrize(
    ("design", "column", "noted"),
    [
        (None, "aabbccdd", True),
        ("~group", "aaabccde", True),
        ("~group+(1|person)", "aabbccdd", False),
        (None, "abcdabcd", False),  # pairs across the groups
        (None, "aaaabbbb", False),  # another name for the group
        (None, "aabcdefg", False),  # one tie
        (None, [None] * 4 + list("abcd"), False),
    ],
)
def test_a_column_that_nests_and_is_ignored_gets_a_note(design, column, noted):
    sheet = {"group": "AAAABBBB", "person": column}
    notes = grouping_notes(*asked({"compare": ("group", "A", "B")}, design, **sheet), covariates_of(**sheet))
    assert ["(1|person)" in note for note in notes] == [True] * noted


def test_nuisance_that_the_design_has_is_not_added():
    design = design_of("~group", group="AAABB")
    assert adjusted_for(design, sex=[0, 0, 0, 1, 1]).sex is None
    assert adjusted_for(design, sex=[0, 1, 0, 1, 1]).sex.tolist() == [0, 1, 0, 1, 1]
    assert adjusted_for(design, hidden=np.random.default_rng(0).random((5, 4))).hidden.shape == (5, 2)


SHARES = np.random.default_rng(0).dirichlet([3, 2, 2], 12)
B_MINUS_A = {"compare": ("group", "B", "A")}


def estimate(design, question, levels, order):
    """The contrast of an exact fit to levels in the sheet's order."""
    beta, residual = np.linalg.lstsq(design.matrix, levels[[order.index(name) for name in design.samples]])[:2]
    assert residual < 1e-20
    return (question.contrast.T @ beta).item(), question.profiles @ beta


@pytest.mark.parametrize("design", [None, "~group", "~0+group+age"])
@pytest.mark.parametrize(("named", "scale"), [(3, 1), (3, 100), (2, 1)])
def test_each_cell_type_has_its_own_difference(design, named, scale):
    columns = {f"cell{k}": scale * column for k, column in enumerate(SHARES.T)}
    ((built, questions),) = plans(
        B_MINUS_A, design, cells=list(columns)[:named], group="AB" * 6, age=range(12), **columns
    )
    levels = SHARES @ [0.2, 0.3, 0.9] + np.arange(12) % 2 * (SHARES @ [0, 0.4, -0.1])
    assert built.on_levels
    assert [question.name for question in questions] == list(columns)[:named]
    for question, base, change in zip(questions, [0.2, 0.3, 0.9], [0, 0.4, -0.1], strict=False):
        difference, shown = estimate(built, question, levels, [f"s{j}" for j in range(12)])
        np.testing.assert_allclose([difference, *shown], [change, base + change, base], atol=1e-9)


@pytest.mark.parametrize("design", [None, "~pair+group"])
@pytest.mark.parametrize("normal", [0, 1, None, "NA", 0.01])
def test_purity_gives_the_difference_in_pure_tumour(design, normal):
    purity = [value for share in SHARES[:6, 0] for value in (normal, share)]
    sheet = {"group": "AB" * 6, "pair": "aabbccddeeff", "Purity": purity}
    built, question = asked(B_MINUS_A, design, purity="purity", **sheet)
    levels = 0.1 + 0.7 * np.array([value for share in SHARES[:6, 0] for value in (0, share)])
    difference, shown = estimate(built, question, levels, [f"s{j}" for j in range(12)])
    np.testing.assert_allclose([difference, *shown], [0.7, 0.8, 0.1])
    assert question.labels == ("B at Purity 1", "A")


def test_two_kinds_of_tumour_share_their_normal_tissue():
    built, question = asked(B_MINUS_A, purity="p", group="AB" * 6, p=SHARES[:, 0])
    levels = 0.1 + SHARES[:, 0] * np.tile([0.3, 0.7], 6)
    difference, shown = estimate(built, question, levels, [f"s{j}" for j in range(12)])
    np.testing.assert_allclose([difference, *shown], [0.4, 0.8, 0.4])


@pytest.mark.parametrize(
    ("mixture", "values", "message"),
    [
        ({"cells": ["x"]}, [0.5] * 6, "must vary"),
        ({"cells": ["x"]}, [0.5, 0.2, None, 0.1, 0.3, 0.6], "x is missing for s2"),
        ({"cells": ["x"]}, [0.5, 0.2, "half", 0.1, 0.3, 0.6], "'half' for sample s2"),
        ({"cells": ["x"]}, [0.5, 0.2, 40, 0.1, 0.3, 0.6], "all as percentages"),
        ({"cells": ["x", "X"]}, [0.5] * 6, "once"),
        ({"cells": ["x", "y"]}, [0.5, 0.2, 0.9, 0.1, 0.3, 0.6], "s2 add up to 130%"),
        ({"purity": "x"}, [0, 0, 0, 0.5, None, 0.6], "x is missing for s4"),
        ({"purity": "x"}, [0, 0, 0, 0.5, -0.4, 0.6], "-0.4 for s4"),
        ({"purity": "x"}, [0] * 6, "no impure tumour"),
        ({"purity": "z"}, [0] * 6, "no covariate 'z'"),
    ],
)
def test_bad_shares_are_explained(mixture, values, message):
    with pytest.raises(InputError, match=message):
        plans(B_MINUS_A, **mixture, group="AAABBB", x=values, y=[0.4] * 6)
