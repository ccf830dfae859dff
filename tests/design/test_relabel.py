import itertools

import numpy as np
import pytest
from scipy.linalg import null_space, orth

from gpudss.design.formula import build_design, two_group_design
from gpudss.design.hypotheses import hypothesis
from gpudss.design.relabel import relabel
from tests.support.designs import design_of

AGES = [30, 41, 52, 70, 20, 33, 45, 61, 25, 38, 58, 67]


def two_groups(first, second):
    size = first + second
    return two_group_design([f"s{j}" for j in range(size)], range(first), range(first, size), "AB")


def pairs(count):
    design = design_of("~pair+group", group="A" * count + "B" * count, pair=[f"p{k}" for k in range(count)] * 2)
    return design, hypothesis(design, coef="groupB")


def direction(matrix, contrast):
    """An orthonormal basis of what a contrast tests."""
    return orth(np.linalg.pinv(matrix).T @ contrast)


def matrices(found):
    return [matrix.tolist() for matrix, _ in found.cases]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [(1, 1, 0), (1, 3, 3), (2, 2, 2), (2, 3, 6), (2, 5, 10), (3, 3, 9), (4, 4, 18), (5, 5, 100)],
)
def test_two_groups_get_every_uncorrelated_split_once(first, second, expected):
    design, question = two_groups(first, second)
    found = relabel(design, question, count=100, seed=0)
    everyone = frozenset(range(first + second))
    wanted = {
        frozenset([frozenset(group), everyone - set(group)])
        for group in itertools.combinations(everyone, first)
        if abs(np.corrcoef(np.isin(sorted(everyone), group), design.matrix[:, 0])[0, 1]) < 0.4 - 1e-9
    }
    assert len(found.cases) == len(wanted) == expected
    assert {frozenset(map(frozenset, case.groups)) for _, case in found.cases} == wanted
    assert ("all that qualify" if expected else "allows no relabelling") in found.note
    for matrix, case in found.cases:
        assert set(matrix.flat) == {0, 1}
        assert tuple(tuple(np.flatnonzero(column)) for column in matrix.T) == case.groups
    assert matrices(found) == matrices(relabel(design, question, count=100, seed=1))


@pytest.mark.parametrize(("count", "expected"), [(2, 1), (3, 3), (4, 3), (5, 10), (30, 20)])
def test_pairs_are_relabelled_within_pairs(count, expected):
    design, question = pairs(count)
    found = relabel(design, question, count=20, seed=0)
    assert len(found.cases) == expected
    assert "within pair" in found.note
    for matrix, _ in found.cases:
        np.testing.assert_array_equal(matrix[:, :-1], design.matrix[:, :-1])
        np.testing.assert_array_equal(
            np.sort(matrix[:, -1].reshape(2, -1), axis=0), design.matrix[:, -1].reshape(2, -1)
        )


@pytest.mark.parametrize("size", [5, 100, 500])
def test_a_draw_follows_its_seed(size):
    first, again, other = (relabel(*two_groups(size, size), count=20, seed=seed) for seed in (1, 1, 2))
    assert len(first.cases) == 20
    assert matrices(first) == matrices(again) != matrices(other)
    assert "20 drawn with seed 1" in first.note


SHEET = {"group": "AAAABBBBCCCC", "cell": "xxyyxxyyxxyy", "batch": "uvuvuvuvuvuv", "age": AGES}
QUESTIONS = [
    ("~group+batch+age", {"coef": "groupB"}, True),
    ("~group+batch+age", {"coef": "age"}, True),
    ("~group+cell", {"contrast": "groupB - groupC"}, True),
    ("~0+group+age", {"compare": ("group", "A", "C")}, True),
    ("~group", {"term": "group"}, True),
    ("~batch+group+age", {"term": "group"}, True),
    ("~poly(age,2)", {"term": "poly(age, 2)"}, True),
    ("~cell*age", {"coef": "celly:age"}, True),
    ("~cell*batch", {"coef": "celly"}, True),
    ("~cell*batch", {"coef": "celly:batchv"}, False),
    ("~cell*batch", {"compare": ("cell", "x", "y")}, False),
    ("~group*cell", {"term": "group:cell"}, False),
    ("~0+group+batch", {"contrast": "(groupA + groupB)/2 - groupC"}, False),
]


@pytest.mark.parametrize("bare", [False, True])
@pytest.mark.parametrize(("formula", "asked", "whole_rows"), QUESTIONS)
def test_relabellings_keep_the_null_model_and_test_something_else(formula, asked, whole_rows, bare):
    design = design_of(formula, **SHEET)
    contrast = hypothesis(design, **asked).contrast
    design = build_design(design.matrix, design.samples, {}) if bare else design
    found = relabel(design, hypothesis(design, contrast=contrast), count=10, seed=0)
    assert len(found.cases) >= 2
    truth, null, tested = direction(design.matrix, contrast), null_space(contrast.T), contrast.shape[1]
    used, seen = contrast.any(axis=1), []
    for matrix, case in found.cases:
        assert np.linalg.matrix_rank(matrix) == matrix.shape[1]
        np.testing.assert_array_equal(case.contrast, contrast)
        np.testing.assert_allclose(matrix @ null, design.matrix @ null, atol=1e-10)
        if whole_rows:
            assert sorted(matrix[:, used].tolist()) == sorted(design.matrix[:, used].tolist())
        basis = direction(matrix, contrast)
        assert np.linalg.norm(truth.T @ basis, 2) < {1: 0.4, 2: 0.526}[tested]
        assert all(np.sum((basis.T @ other) ** 2) < tested - 1e-6 for other in seen)
        seen.append(basis)


def test_batches_keep_their_share_of_each_group_and_other_levels_stay():
    design = design_of("~group+batch", **SHEET)
    found = relabel(design, hypothesis(design, coef="groupB"), count=50, seed=0)
    assert len(found.cases) == 9
    for matrix, _ in found.cases:
        np.testing.assert_array_equal(matrix.T @ matrix, design.matrix.T @ design.matrix)


def test_three_groups_of_two_can_be_relabelled():
    design = design_of("~group", group="AABBCC")
    assert len(relabel(design, hypothesis(design, term="group"), count=50, seed=0).cases) == 8


@pytest.mark.parametrize(("groups", "expected"), [("ABB", 2), ("ABCC", 5), ("AABBCCDD", 48), ("ABC", 0)])
def test_a_design_with_no_uncorrelated_relabelling_gets_correlated_ones(groups, expected):
    design = design_of("~group", group=groups)
    found = relabel(design, hypothesis(design, term="group"), count=100, seed=0)
    assert len(found.cases) == expected
    assert ("q-values are cautious" if expected else "allows no relabelling") in found.note


def test_a_crossover_is_relabelled_within_subjects():
    design = design_of("~period+subject+drug", period="ab" * 6, subject="uuvvwwxxyyzz", drug="ABABABBABABA")
    found = relabel(design, hypothesis(design, coef="drugB"), count=50, seed=0)
    assert "within subject:" in found.note
    assert found.cases
    for matrix, _ in found.cases:
        np.testing.assert_array_equal(np.sort(matrix[:, -1].reshape(-1, 2)), [[0, 1]] * 6)


@pytest.mark.parametrize(
    ("formula", "coef"), [("~cell+age", "age"), ("~cell+age", "celly"), ("~cell*age", "celly:age")]
)
def test_a_large_offset_changes_no_relabelling(formula, coef):
    found = []
    for offset in (0, 1.6e9):
        design = design_of(formula, cell=SHEET["cell"], age=np.add(AGES, offset))
        column = design.columns.index(coef)
        cases = relabel(design, hypothesis(design, coef=coef), count=10, seed=0).cases
        found.append([(matrix[:, column] % 1.6e9).tolist() for matrix, _ in cases])
    assert len(found[0]) == 10
    assert found[0] == found[1]
