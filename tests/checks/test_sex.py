import numpy as np
import pytest

import gpudss
from gpudss.checks.review import Cohort
from tests.support.cohorts import compared, methylome, people, said, sequenced, suspects, with_regions

GROUPS, UNEVEN = "AAAAAABBBBBB", "FFFFFMFMMMMM"


def study(sexes=UNEVEN, signs=("depth", "islands", "y"), y_depth=None, **covariates):
    """With true regions on chr1 and chrX, at the sites that are returned for either."""
    rng, female = np.random.default_rng(0), np.array([[sex == "F"] for sex in sexes])
    x = methylome(rng, 3000)
    x = np.where(female & ("islands" in signs), np.where(x < 0.1, 0.4, x - 0.1), x)
    auto, changed = with_regions(people(rng, methylome(rng, 3000), 12), slice(6, 12))
    x_depth = np.where(female | ("depth" not in signs), 20, 10)
    contigs = {"chr1": (auto, 20), "chrX": (with_regions(people(rng, x, 12), slice(6, 12))[0], x_depth)}
    if "y" in signs:
        contigs["chrY"] = (
            people(rng, methylome(rng, 600), 12),
            np.where(female, 0.3, 10) if y_depth is None else y_depth,
        )
    return sequenced(rng, contigs, GROUPS, **covariates), changed


@pytest.mark.parametrize("sexes", [UNEVEN, "MMMMMMMMMMMF", "FFFFFFFFFFFM"])
@pytest.mark.parametrize("sign", ["depth", "islands", "y"])
def test_any_one_sign_shows_the_sexes(sign, sexes):
    assert "".join(Cohort.of(study(sexes, [sign])[0]).sexes.labels) == sexes


@pytest.mark.parametrize("sex", "FM")
def test_one_sex_needs_no_allowance(sex):
    assert Cohort.of(study(sex * 12)[0]).sexes is None


def test_a_man_who_lost_his_y_stays_male():
    counts, _ = study("FFFMMMFFFMMM", y_depth=np.array([0, 0, 0, 10, 10, 0, 0, 0, 0, 10, 10, 10])[:, None])
    assert "".join(Cohort.of(counts).sexes.labels) == "FFFMMMFFFMMM"


def test_uneven_sexes_give_no_false_regions_and_hide_no_true_ones():
    counts, changed = study()
    result = compared(counts)
    assert said(result, "6 female and 6 male. The test allows for sex")
    assert not suspects(result)
    regions, sites = gpudss.call_dmr(result), counts.positions()
    true = sites[np.r_[changed, changed, np.zeros(600, bool)]]
    hits = np.array([(true.pos.between(r.start, r.end) & (true.chr == r.chr)).any() for r in regions.itertuples()])
    assert np.count_nonzero(~hits) <= 1
    assert np.count_nonzero(hits & (regions.chr == "chrX")) >= 9
    assert np.mean(result["pval"][3000:6000][~changed] < 0.001) < 0.1  # true regions' windows reach their neighbours


def test_sex_is_left_in_where_it_is_what_is_tested():
    result = compared(study("FFFFFFMMMMMM")[0])
    assert said(result, "Sex cannot be told from what is tested")
    assert np.mean(result["pval"][3000:6000] < 0.001) > 0.3


def test_a_sample_of_another_sex_than_the_sheets_is_named():
    given = ["male", *({"F": "female", "M": "male"}[sex] for sex in UNEVEN[1:])]
    assert suspects(compared(study(Sex=given)[0])) == {"s0": "other sex"}


def test_a_design_that_has_sex_gets_no_line():
    assert not said(compared(study(sex=list(UNEVEN))[0], "~ sex + group"), "female")
