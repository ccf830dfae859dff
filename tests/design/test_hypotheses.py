import numpy as np
import pandas as pd
import pytest

from gpudss.design.formula import build_design
from gpudss.design.hypotheses import hypothesis
from gpudss.errors import InputError
from tests.support.designs import design_of

SHEET = {"group": "AAAABBBBCCCC", "cell": "xxxyxyxyxyyy", "age": [30, 41, 52, 70, 20, 33, 45, 61, 25, 38, 58, 67]}
FORMULAS = [
    "~group+cell+age",
    "~0+group+cell",
    "~group*cell",
    "~0+group:cell",
    "~group*age",
    "~group/age",
    "~cell+poly(age,2)",
    "~log(age)*I(age^2)+cell",
    "~0+age",
]


def ask(formula, **question):
    return hypothesis(design_of(formula, **SHEET), **question)


@pytest.mark.parametrize("bare", [False, True])
@pytest.mark.parametrize("formula", FORMULAS)
def test_two_profiles_differ_by_a_positive_multiple_of_the_contrast(formula, bare):
    design = design_of(formula, **SHEET)
    design = build_design(design.matrix, design.samples, {}) if bare else design
    identity = np.eye(len(design.columns))
    for weights in [*identity, *-2 * identity, *np.diff(identity, axis=0), identity.sum(axis=0)]:
        question = hypothesis(design, contrast=weights)
        first, second = question.profiles
        multiple = (first - second) @ weights / (weights @ weights)
        assert multiple > 0
        np.testing.assert_allclose(first - second, multiple * weights, atol=1e-9)
        assert len(set(question.labels)) == 2


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_terms_profiles_span_it(formula):
    design = design_of(formula, **SHEET)
    for term, columns in design.terms.items():
        question = hypothesis(design, term=term)
        np.testing.assert_array_equal(question.contrast, np.eye(len(design.columns))[:, columns])
        assert np.linalg.matrix_rank(np.diff(question.profiles, axis=0)[:, columns]) == len(columns)
        assert len(set(question.labels)) == len(question.profiles)


@pytest.mark.parametrize(
    "question", [{"coef": "groupC"}, {"coef": 2}, {"contrast": "groupC"}, {"compare": ("group", "C", "A")}]
)
def test_a_level_is_shown_against_the_reference_with_the_rest_at_their_means(question):
    found = ask("~group+cell+age", **question)
    np.testing.assert_array_equal(found.contrast.T, [[0, 0, 1, 0, 0]])
    np.testing.assert_array_equal(found.profiles, [[1, 0, 1, 0.5, 45], [1, 0, 0, 0.5, 45]])
    assert (found.labels, found.groups, found.units) == (("C", "A"), ((8, 9, 10, 11), (0, 1, 2, 3)), None)


def test_a_bare_matrix_shows_a_level_against_the_reference():
    design = design_of("~group", **SHEET)
    found = hypothesis(build_design(design.matrix, design.samples, {}), coef=2)
    np.testing.assert_array_equal(found.profiles, [[1, 0, 1], [1, 0, 0]])
    assert found.groups == ((8, 9, 10, 11), (0, 1, 2, 3))


@pytest.mark.parametrize("offset", [0, 1.6e9])
def test_a_continuous_covariate_is_shown_at_its_extremes(offset):
    design = design_of("~cell+age", cell=SHEET["cell"], age=np.add(SHEET["age"], offset))
    found = hypothesis(design, term="age")
    np.testing.assert_array_equal(found.profiles, [[1, 0.5, offset + 70], [1, 0.5, offset + 20]])
    assert (found.labels, found.groups, found.units) == ((f"age {offset + 70:.0f}", f"age {offset + 20:.0f}"), (), 50)


def test_a_term_shows_every_level():
    found = ask("~group+cell", term="group")
    assert found.labels == ("A", "B", "C")
    np.testing.assert_array_equal(found.profiles, [[1, 0, 0, 0.5], [1, 1, 0, 0.5], [1, 0, 1, 0.5]])


def test_with_an_interaction_a_coefficient_holds_at_the_reference_and_a_comparison_on_average():
    assert ask("~group*cell", coef="celly").labels == ("y at group A", "x at group A")
    assert ask("~group*cell", contrast="celly + groupB:celly").groups == ((5, 7), (4, 6))
    average = ask("~group*cell", compare=("cell", "y", "x"))
    np.testing.assert_allclose(average.contrast.T, [[0, 0, 0, 1, 1 / 3, 1 / 3]])
    interaction = ask("~group*cell", coef="groupB:celly")
    np.testing.assert_array_equal(interaction.profiles, [[1, 1, 0, 1, 1, 0], [1, 1, 0, 1, 0, 0]])


def test_an_average_of_groups_is_shown_as_that_average():
    found = ask("~0+group", contrast="(groupA + groupB)/2 - groupC")
    np.testing.assert_allclose(found.profiles, [[0.5, 0.5, 0], [0, 0, 1]], atol=1e-15)
    assert found.groups == (tuple(range(8)), (8, 9, 10, 11))


def test_testing_a_level_alone_warns(caplog):
    assert ask("~0+group", coef="groupB").labels == ("groupB", "50%")
    assert "differs from 50%" in caplog.text


@pytest.mark.parametrize(
    "contrast",
    [
        "groupB - groupC",
        "-(groupC-`groupB`) + 0*(Intercept)",
        "2*groupB/2 - 1e0 * groupC",
        {"groupC": -1, "groupB": 1},
        pd.Series({"groupC": -1, "groupB": 1}),
        pd.DataFrame({"c": {"groupC": -1, "groupB": 1}}),
        [0, 1, -1],
        [[0], [1], [-1]],
    ],
)
def test_every_spelling_of_a_contrast_is_the_same(contrast):
    found = ask("~group", contrast=contrast)
    np.testing.assert_array_equal(found.contrast, [[0], [1], [-1]])
    assert found.labels == ("B", "C")


def test_contrasts_take_awkward_names_and_lists():
    design = design_of("~0+g", g=["met1", "met1-3", "a (b)", "met1"])
    found = hypothesis(design, contrast=["gmet1-3-gmet1", "ga (b) - gmet1"])
    np.testing.assert_array_equal(found.contrast.T, [[0, -1, 1], [1, -1, 0]])
    assert found.labels == ("a (b)", "met1", "met1-3")


def test_terms_and_levels_may_be_spelled_loosely():
    design = design_of("~factor(dose)*cell", dose=[1.0, 2.0] * 4, cell="xxyyxxyy")
    assert hypothesis(design, term="cell:dose").name == "factor(dose):cell"
    assert hypothesis(design, compare=("dose", 2.0, "1")).labels == ("2", "1")


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({}, "exactly one"),
        ({"coef": 1, "term": "group"}, "exactly one"),
        ({"coef": "groupA"}, r"no coefficient 'groupA'. The coefficients are \(Intercept\), groupB, groupC, age"),
        ({"coef": 4}, "no coefficient '4'"),
        ({"term": "cell"}, "no term 'cell'. The terms are group, age"),
        ({"contrast": "groupB - groupA"}, "no coefficient 'groupA'"),
        ({"contrast": "groupB - groupB"}, "is zero"),
        ({"contrast": ["groupB", "2*groupB"]}, "follows from"),
        ({"contrast": "groupB * groupC + age"}, "not a weighted sum"),
        ({"contrast": "groupB^2"}, "not a weighted sum"),
        ({"contrast": "groupB - 1"}, "not a weighted sum"),
        ({"contrast": "groupB / 0"}, "not a weighted sum"),
        ({"contrast": "groupB -"}, "Cannot read"),
        ({"contrast": "exit()"}, "Cannot read"),
        ({"contrast": ""}, "Cannot read"),
        ({"contrast": [0, 1]}, "one row of finite weights"),
        ({"contrast": {"age": "x"}}, "must be numbers"),
        ({"compare": ("group", "A", "A")}, "twice"),
        ({"compare": ("group", "A", "D")}, "no level 'D'"),
        ({"compare": ("age", "20", "30")}, "continuous"),
        ({"compare": ("cell", "x", "y")}, "not a factor of the design"),
        ({"compare": ("group", "A")}, "two of its levels"),
    ],
)
def test_bad_questions_are_explained(question, message):
    with pytest.raises(InputError, match=message):
        ask("~group+age", **question)
