import logging
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpudss.data.covariates import Covariate, match_covariates
from gpudss.design.formula import build_design, two_group_design
from gpudss.design.scaling import well_scaled
from gpudss.design.variables import sorted_levels
from gpudss.errors import InputError
from tests.support.designs import design_of

FIXTURES = Path(__file__).parents[1] / "fixtures" / "r_designs"
R_MATRICES = pd.read_csv(FIXTURES / "matrices.tsv", sep="\t", keep_default_na=False)


@pytest.mark.parametrize("formula", R_MATRICES.formula.unique())
def test_names_order_and_coding_are_rs(formula):
    sheet = pd.read_csv(FIXTURES / "sheet.tsv", sep="\t")
    samples = list(sheet["sample"])
    design = build_design(formula, samples, match_covariates(sheet[::-1], samples))
    r = R_MATRICES[R_MATRICES.formula == formula].reset_index()
    assert design.columns == tuple(r.column)
    assert design.terms == {term: tuple(rows.index) for term, rows in r.groupby("term") if term}
    # The fixture has 12 digits.
    np.testing.assert_allclose(design.matrix.T, [np.array(v.split(), float) for v in r["values"]], rtol=1e-11)


def test_levels_sort_as_in_r():
    levels = (FIXTURES / "levels.txt").read_text(encoding="utf-8").splitlines()
    assert sorted_levels(levels[::-1]) == levels


def test_references_and_declared_factors_are_used_and_logged(caplog):
    with caplog.at_level(logging.INFO):
        design = design_of(
            "group + batch + age",
            reference={"group": "B"},
            factors=["batch"],
            group="AABBCCA",
            batch=[10, 2, 10, 2, 10, 2, 2],
            age=[3, 1, 4, 1, 5, 9, 2],
        )
    assert design.columns == ("(Intercept)", "groupA", "groupC", "batch10", "age")
    assert design.factors == {"group": ("B", "A", "C"), "batch": ("2", "10")}
    assert design.continuous == ("age",)
    assert "its reference is B" in caplog.text
    assert "continuous: age" in caplog.text


@pytest.mark.parametrize("call", ["factor", "C", "as.factor"])
def test_a_formula_can_declare_a_factor(call):
    design = design_of(f"~{call}(dose)", dose=[0.5, 1.0, 1.0, 0.5])
    assert design.factors == {"dose": ("0.5", "1")}


def test_a_categorical_keeps_its_order_and_drops_unused_levels():
    design = build_design("~g", "abcd", {"g": Covariate(("1", "3", "1", "3"), ("2", "3", "1"))})
    assert design.columns == ("(Intercept)", "g1")


@pytest.mark.parametrize("name", ["cell type", "cell.type", "cell-type", "class", "2nd", "age (y)", "log", "größe"])
@pytest.mark.parametrize("quote", ["", "`"])
def test_any_column_name_works(name, quote):
    design = design_of(f"~{quote}{name}{quote} + cell", **{name: "AABB", "cell": "xyxy"})
    assert design.columns == ("(Intercept)", f"{name}B", "celly")


def test_no_text_is_run_as_python(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    design = design_of(f"~`{code}`", **{code: [code, code, "a", "a"]})
    assert design.factors == {code: ("a", code)}
    for formula in (code, f"I({code})", "{" + code + "}", "open(x)", "I(x.real)"):
        with pytest.raises(InputError):
            design_of(formula, x=[1, 2, 3])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("~grop", {}, "no covariate 'grop'. The covariates are group, age, gaps, same"),
        ("~gaps", {}, "gaps is missing for s1, s2"),
        ("~same", {}, "same is 'x' in every sample"),
        ("age ~ group", {}, "before its '~'"),
        ("~", {}, "empty"),
        ("~0", {}, "no columns"),
        ("~group +", {}, "Cannot read the design"),
        ("~(group", {}, "Cannot read the design"),
        ("~group age", {}, "Cannot read the design"),
        ("~ .", {}, "Cannot read the design"),
        ("~age | group", {}, "one grouping"),
        ("~(age|group)", {}, "one grouping"),
        ("~(1|group) + (1|age)", {}, "one grouping"),
        ("~age:(1|group)", {}, "one grouping"),
        ("~group + (1|group)", {}, "both group and"),
        ("~(group + age)^30", {}, "the limit is 10"),
        ("~(group + age)^x", {}, "no covariate 'x'"),
        ("~" + "(" * 5000, {}, "Cannot read the design"),
        ("~" + "*".join(f"I(age+{k})" for k in range(40)), {}, "over 1,000 terms"),
        ("~log(age)", {}, r"log\(age\) is not finite for sample s0"),
        ("~log(group)", {}, "arithmetic on group"),
        ("~sin(age)", {}, "Cannot read 'sin"),
        ("~poly(age, 4)", {}, "degree 4"),
        ("~2:age", {}, "uses no covariate"),
        ("~group", {"reference": {"group": "Z"}}, "no level 'Z'. Its levels are A, B"),
        ("~age", {"reference": {"group": "A"}}, "not in the design"),
        ("~group", {"factors": ["batch"]}, "no covariate 'batch'"),
    ],
)
def test_bad_formulas_are_explained(formula, options, message):
    with pytest.raises(InputError, match=message):
        design_of(formula, **options, group="AABB", age=[0, 1, 2, 4], gaps=[1, None, "NA", 2], same="xxxx")


def test_a_design_of_too_many_columns_is_refused():
    with pytest.raises(InputError, match="over 2,500 columns"):
        design_of("~a*b*c", **{name: [f"x{k}" for k in range(40)] for name in "abc"})


@pytest.mark.parametrize(
    ("odd", "message"), [("n/a", "missing for s2"), ("?", "'\\?' for sample s2"), ("4,5", "mostly")]
)
def test_one_word_among_numbers_is_an_error(odd, message):
    with pytest.raises(InputError, match=message):
        design_of("~age", age=[30, 41, odd, 52])


def test_labels_that_are_mostly_numbers_can_be_declared():
    assert design_of("~factor(dose)", dose=[1, 2, "ctrl", 2]).factors == {"dose": ("1", "2", "ctrl")}


def test_a_grouping_is_no_column(caplog):
    design = design_of("~ group + ( 1 | Person )", group="AABB", person=[7, 7, 3, 5])
    assert (design.columns, design.grouping.name) == (("(Intercept)", "groupB"), "person")
    assert design.grouping.codes.tolist() == [2, 2, 0, 1]
    assert design_of("~group+(1|person)", group="AABB", person="abcd").grouping is None
    assert "changes nothing" in caplog.text


def test_aliased_columns_are_named_and_left_out(caplog):
    design = design_of("~time+pair+pain", factors=["pair"], time="aaaaaabbbbbb", pair="123456" * 2, pain="yyynnn" * 2)
    assert "painy follows from (Intercept), pair4, pair5 and pair6." in caplog.text
    assert design.columns == design.written.columns[:-1]
    design_of("~a*b", a="AAAABB", b="xxyyxx")
    assert "aB:by is all 0" in caplog.text


def test_a_shifted_copy_is_aliased_despite_rounding(caplog):
    hours = np.random.default_rng(0).random(8)
    design_of("~stamp+hours", stamp=1.6e9 + hours, hours=hours)
    assert "hours follows from (Intercept) and stamp" in caplog.text


def test_two_coefficients_cannot_share_a_name():
    with pytest.raises(InputError, match="called 'ab'"):
        design_of("~a+ab", a="aabb", ab=[1, 2, 3, 5])


def test_a_table_is_matched_by_name_and_an_array_by_place():
    table = pd.DataFrame({"one": 1, "case": [True, False, False], "x": [0.1, 0.2, 0.7]}, index=["c", "a", "b"])
    design = build_design(table, "abc", {})
    assert design.columns == ("one", "case", "x")
    np.testing.assert_array_equal(design.matrix, [[1, 0, 0.2], [1, 0, 0.7], [1, 1, 0.1]])
    np.testing.assert_array_equal(build_design(design.matrix, "abc", {}).matrix, design.matrix)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.ones((2, 1)), r"must be \(3 samples"),
        (np.ones(3), r"must be \(3 samples"),
        ([[1, 0], [1, np.nan], [1, 1]], "x1 is missing or not finite for sample b"),
        (np.ones((3, 2)), "x1 follows from x0"),
        (pd.DataFrame({"x": [1, 2, 3]}), "matched to samples by name"),
        (pd.DataFrame({"x": ["u", "v", "v"]}, index=list("abc")), "only numbers"),
        (pd.DataFrame({"x": [1, None, 2]}, index=list("abc")), "x is missing or not finite for sample b"),
    ],
)
def test_bad_matrices_are_explained(matrix, message):
    with pytest.raises(InputError, match=message):
        build_design(matrix, "abc", {})


def test_two_groups_are_coded_as_cell_means():
    design, question = two_group_design("abc", [2], [0, 1], ("KO", "WT"))
    np.testing.assert_array_equal(design.matrix @ question.contrast, [[-1], [-1], [1]])
    np.testing.assert_array_equal(question.profiles[0] - question.profiles[1], question.contrast[:, 0])
    assert (question.labels, question.groups) == (("KO", "WT"), ((2,), (0, 1)))
    with pytest.raises(InputError, match="exactly one group"):
        two_group_design("abc", [0, 1], [1, 2], ("KO", "WT"))


def test_designs_need_neither_pandas_nor_scipy():
    script = (
        "import sys; from gpudss.design import plans, relabel; from gpudss.data.covariates import Covariate;"
        "sheet = {'g': Covariate(tuple('AABBAB')), 'x': Covariate(tuple('314159'))};"
        "(design, (question,)), = plans.make_plans('abcdef', sheet, [{'coef': 'gB'}], design='~ g + poly(x, 2)');"
        "relabel.relabel(design, question, count=5, seed=0);"
        "print({'pandas', 'scipy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize("formula", ["~group*stamp", "~0+group+stamp+tiny", "~group+stamp:tiny+tiny", "~0+stamp+tiny"])
def test_scaling_conditions_a_design_and_keeps_its_span(formula):
    rng = np.random.default_rng(1)
    matrix = design_of(formula, group="ABC" * 4, stamp=1.6e9 + 9 * rng.random(12), tiny=1e-12 * rng.random(12)).matrix
    scaled, transform = well_scaled(matrix)
    assert np.linalg.cond(scaled) < 5
    exact = np.vectorize(Fraction)
    error = np.abs((exact(matrix) @ exact(transform) - exact(scaled)).astype(float))
    assert np.all(error <= 8 * np.finfo(float).eps * np.abs(matrix) @ np.abs(transform))  # the transform's rounding


def test_scaling_loses_nothing_to_a_large_offset():
    columns = {"group": "ABC" * 4, "pair": "uuuvvvwwwxxx"}
    days = np.random.default_rng(2).integers(0, 20, 12)
    near, far = (well_scaled(design_of("~pair+group*t", t=days + offset, **columns).matrix)[0] for offset in (0, 1.6e9))
    np.testing.assert_allclose(far, near, atol=1e-12)


def test_scaled_pairs_stay_exact_and_factor_without_fill():
    matrix = design_of("~group+pair", group="A" * 30 + "B" * 30, pair=[f"p{k}" for k in range(30)] * 2).matrix
    scaled, transform = well_scaled(matrix)
    np.testing.assert_array_equal(scaled, matrix @ transform)
    assert set(scaled.flat) == {0, 1}
    gram = scaled.T @ scaled
    assert np.count_nonzero(np.linalg.cholesky(gram)) == np.count_nonzero(np.tril(gram)) == 3 * 30
