"""Options are declared and checked once, for the command and the library alike."""

import inspect
import re

import pytest

import gpudss
from tests.support.runs import command

AB = "group", "A", "B"


@pytest.fixture(scope="module")
def experiment():
    return gpudss.simulate(sites=200)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"span": -1}, "--span is -1. Give a whole number from 0 to 100,000"),
        ({"threads": 0}, "--threads is 0"),
        ({"tiles": 100, "span": 50}, "span does not apply"),
        ({"method": "dss", "seed": 1}, "--seed does not apply to the dss method"),
        ({"method": "limma"}, "Choose calibrated or dss"),
        ({"tiles": 100, "permutations": 5}, "need no relabellings"),
    ],
)
def test_both_refuse_in_the_same_words(experiment, tmp_path, options, message):
    with pytest.raises(gpudss.InputError, match=re.escape(message)) as refusal:
        gpudss.dml_test(experiment.counts, compare=AB, **options)
    words = [word for name, value in options.items() for word in (f"--{name}", value)]
    assert command("run", experiment.write(tmp_path), "--compare", *AB, *words, "--out", tmp_path / "out") == (
        f"error: {refusal.value}"
    )


@pytest.mark.parametrize("span", [2.5, "500", float("nan")])
def test_a_value_of_the_wrong_kind_is_refused(experiment, span):
    with pytest.raises(gpudss.InputError, match="whole number"):
        gpudss.dml_test(experiment.counts, compare=AB, span=span)


def test_functions_show_and_explain_their_keywords(experiment):
    keywords = inspect.signature(gpudss.dml_test).parameters
    assert keywords["method"].default == "calibrated" and "fitting" not in keywords
    assert all(name in gpudss.dml_test.__doc__ for name in keywords if name != "counts")
    with pytest.raises(TypeError, match="spam"):
        gpudss.dml_test(experiment.counts, compare=AB, spam=1)


def test_several_comparisons_need_no_design(tmp_path):
    experiment = gpudss.simulate(sites=500, groups=(2, 2, 2))
    words = "--compare", *AB, "--compare", "GROUP", "C", "A", "--method", "dss"
    assert command("run", experiment.write(tmp_path), *words, "--out", tmp_path / "out") == 0
    for folder, levels in (("A_vs_B", "AB"), ("C_vs_A", "CA")):
        alone = gpudss.dml_test(experiment.counts, compare=("group", *levels), method="dss")
        assert gpudss.load(tmp_path / "out" / folder).to_frame().equals(alone.to_frame())
