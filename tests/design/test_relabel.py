import itertools

import numpy as np
import pytest
from scipy.linalg import null_space, orth

from gpudss.design.formula import build_design, two_group_design
from gpudss.design.hypotheses import hypothesis
from gpudss.design.nuisance import adjusted_for
from gpudss.design.plans import make_plans
from gpudss.design.relabel import relabel
from tests.support.designs import covariates_of, design_of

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


def matrices(design, question, found):
    """The relabelled designs."""
    tested = design.matrix @ np.linalg.pinv(question.contrast).T
    return [design.matrix + (columns - tested) @ question.contrast.T for columns in found.columns]


def splits(design, found):
    """Each relabelling of two groups, as the two sets of samples' names."""
    sides = found.columns[:, :, 0] > found.columns.mean(axis=1)
    names = np.array(design.samples)
    return {frozenset([frozenset(names[side]), frozenset(names[~side])]) for side in sides}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [(1, 1, 0), (1, 3, 3), (2, 2, 2), (2, 3, 6), (2, 5, 10), (3, 3, 9), (4, 4, 18), (5, 5, 100)],
)
def test_two_groups_get_every_uncorrelated_split_once(first, second, expected):
    design, question = two_groups(first, second)
    found = relabel(design, question, count=100, seed=0)
    everyone = frozenset(design.samples)
    wanted = {
        frozenset([frozenset(group), everyone - set(group)])
        for group in itertools.combinations(everyone, first)
        if abs(np.corrcoef(np.isin(design.samples, group), design.matrix[:, 0])[0, 1]) < 0.4 - 1e-9
    }
    assert found.count == len(wanted) == expected
    assert splits(design, found) == wanted == splits(design, relabel(design, question, count=100, seed=1))
    assert (f"all {expected} ways" if expected else "only repeats the true comparison") in found.note


@pytest.mark.parametrize(("count", "expected"), [(2, 1), (3, 3), (4, 3), (5, 10), (30, 20)])
def test_pairs_are_relabelled_within_pairs(count, expected):
    design, question = pairs(count)
    found = relabel(design, question, count=20, seed=0)
    assert found.count == expected
    assert "within pair" in found.note
    for column in found.columns:
        np.testing.assert_array_equal(np.sort(column.reshape(2, -1), axis=0), design.matrix[:, -1].reshape(2, -1))


@pytest.mark.parametrize("size", [5, 100, 500])
def test_a_draw_follows_its_seed(size):
    first, again, other = (relabel(*two_groups(size, size), count=20, seed=seed) for seed in (1, 1, 2))
    assert first.count == 20
    assert first.columns.tolist() == again.columns.tolist() != other.columns.tolist()
    assert "20 ways, drawn with seed 1" in first.note


@pytest.mark.parametrize("size", [12, 40])
@pytest.mark.parametrize("design", [None, "~group", "~batch+group+age", "~group+(1|person)"])
def test_neither_direction_nor_the_sheets_order_changes_the_draw(design, size):
    rng, found = np.random.default_rng(0), []
    sheet = {"group": list("AABB" * size), "batch": list("uv" * size), "person": np.arange(size) // 2}
    sheet["age"] = rng.random(size)
    for order, levels in (np.arange(size), "AB"), (rng.permutation(size), "AB"), (rng.permutation(size), "BA"):
        covariates = covariates_of(**{name: np.array(values)[order] for name, values in sheet.items()})
        test, names = {"compare": ("group", *levels)}, [f"s{j}" for j in order]
        reference = design and {"group": levels[0]}
        ((built, (question,)),) = make_plans(names, covariates, [test], design=design, reference=reference)
        found.append(splits(built, relabel(built, question, count=8, seed=0)))
    assert len(found[0]) == 8
    assert found[0] == found[1] == found[2]


def test_hidden_factors_leave_relabellings():
    design, question = two_groups(3, 3)
    design = adjusted_for(design, hidden=np.random.default_rng(0).normal(size=(6, 2)))
    assert relabel(design, question, count=20, seed=0).count >= 2


PEOPLE = {"person": "aabbbccdddeeffgghh", "group": "AAAAAAAAAABBBBBBBB", "time": "xyxyzxyxyzxyxyxyxy"}


def test_whole_persons_swap_a_label_that_is_theirs():
    design = design_of("~group+time+(1|person)", **PEOPLE)
    found = relabel(design, hypothesis(design, coef="groupB"), count=100, seed=0)
    assert found.count == 18
    assert "by whole person" in found.note
    for column in found.columns:
        assert not design.grouping.deviations(column).any()
        assert design.grouping.means(column).sum() == 4


@pytest.mark.parametrize("asked", [{"coef": "timey"}, {"term": "time"}])
def test_a_label_that_changes_within_persons_is_swapped_within_them(asked):
    design = design_of("~group+time+(1|person)", **PEOPLE)
    question = hypothesis(design, **asked)
    found = relabel(design, question, count=10, seed=0)
    assert (found.count, "within person" in found.note) == (10, True)
    for columns in found.columns:
        sums = design.grouping.means(columns).T.round(9), design.grouping.means(design.matrix @ question.contrast).T
        np.testing.assert_allclose(*np.sort(sums), atol=1e-8)


def test_an_effect_between_and_within_persons_loses_both_parts():
    person = np.repeat(np.arange(12), 2)
    design = design_of("~age+(1|person)", person=person, age=np.array(AGES)[person] + np.arange(24) % 2)
    found = relabel(design, hypothesis(design, coef="age"), count=20, seed=0)
    assert found.count == 20
    assert np.abs(np.corrcoef(design.matrix[:, 1], found.columns[:, :, 0])[0, 1:]).max() < 0.4
    np.testing.assert_allclose(np.abs(np.diff(found.columns.reshape(20, 12, 2))), 1)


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
    question = hypothesis(design, contrast=contrast)
    found = relabel(design, question, count=10, seed=0)
    assert found.count >= 2
    truth, null, tested = direction(design.matrix, contrast), null_space(contrast.T), contrast.shape[1]
    used, seen = contrast.any(axis=1), []
    for matrix in matrices(design, question, found):
        assert np.linalg.matrix_rank(matrix) == matrix.shape[1]
        np.testing.assert_allclose(matrix @ null, design.matrix @ null, atol=1e-10)
        if whole_rows:
            assert sorted(matrix[:, used].round(9).tolist()) == sorted(design.matrix[:, used].round(9).tolist())
        basis = direction(matrix, contrast)
        assert np.linalg.norm(truth.T @ basis, 2) < {1: 0.4, 2: 0.526}[tested]
        assert all(np.sum((basis.T @ other) ** 2) < tested - 1e-6 for other in seen)
        seen.append(basis)


def test_batches_keep_their_share_of_each_group_and_other_levels_stay():
    design = design_of("~group+batch", **SHEET)
    found = relabel(design, question := hypothesis(design, coef="groupB"), count=50, seed=0)
    assert found.count == 9
    for matrix in matrices(design, question, found):
        np.testing.assert_array_equal(matrix.T @ matrix, design.matrix.T @ design.matrix)


def test_three_groups_of_two_can_be_relabelled():
    design = design_of("~group", group="AABBCC")
    assert relabel(design, hypothesis(design, term="group"), count=50, seed=0).count == 8


@pytest.mark.parametrize(("groups", "expected"), [("ABB", 2), ("ABCC", 5), ("AABBCCDD", 48), ("ABC", 0)])
def test_a_design_with_no_uncorrelated_relabelling_gets_correlated_ones(groups, expected):
    design = design_of("~group", group=groups)
    found = relabel(design, hypothesis(design, term="group"), count=100, seed=0)
    assert found.count == expected
    assert ("harder to find" if expected else "only repeats") in found.note


def test_a_crossover_is_relabelled_within_subjects():
    design = design_of("~period+subject+drug", period="ab" * 6, subject="uuvvwwxxyyzz", drug="ABABABBABABA")
    found = relabel(design, hypothesis(design, coef="drugB"), count=50, seed=0)
    assert "within subject in" in found.note
    assert found.count
    for column in found.columns:
        np.testing.assert_allclose(np.sort(column.reshape(-1, 2)), [[0, 1]] * 6, atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "coef"), [("~cell+age", "age"), ("~cell+age", "celly"), ("~cell*age", "celly:age")]
)
def test_a_large_offset_changes_no_relabelling(formula, coef):
    found = []
    for offset in (0, 1.6e9):
        design = design_of(formula, cell=SHEET["cell"], age=np.add(AGES, offset))
        found.append((relabel(design, hypothesis(design, coef=coef), count=10, seed=0).columns % 1.6e9).tolist())
    assert len(found[0]) == 10
    assert found[0] == found[1]
