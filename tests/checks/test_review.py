"""What a run says of its samples."""

import logging

import numpy as np
import pandas as pd
import pytest

import gpudss
from gpudss.checks.review import Cohort, review
from gpudss.design.model import Hypothesis
from tests.support.cohorts import compared, methylome, people, said, sequenced, suspects, with_regions


def study(size=3, seed=0):
    rng = np.random.default_rng(seed)
    return rng, with_regions(people(rng, methylome(rng), 2 * size), slice(size, None))[0]


def reviewed(counts, *nuisance):
    """The suspects by name, and the sentences."""
    b = np.array(counts.covariates["group"].values) == "B"
    matrix = np.column_stack([b, np.ones(len(b)), *nuisance])
    groups = tuple(tuple(np.flatnonzero(group).tolist()) for group in (b, ~b))
    found = review(
        Cohort.of(counts), matrix, Hypothesis("", np.eye(matrix.shape[1])[:, :1], matrix[:2], ("B", "A"), groups)
    )
    return {
        name: kind for name, kind in zip(counts.samples, found.columns["suspect"], strict=True) if kind
    }, found.notes


@pytest.mark.parametrize("size", [1, 2, 3, 12])
def test_a_clean_study_gets_no_line(size):
    rng, levels = study(size)
    depth = rng.uniform(6, 40, (2 * size, 1))
    assert reviewed(sequenced(rng, {"chr1": (levels, depth)}, "A" * size + "B" * size)) == ({}, [])


@pytest.mark.parametrize("method", ["calibrated", "dss"])
def test_both_methods_name_a_swapped_pair_where_users_see_it(method, caplog):
    rng, levels = study()
    counts = sequenced(rng, {"chr1": (levels, 20)}, "AABABB")
    with caplog.at_level(logging.WARNING):
        result = gpudss.dml_test(counts, ["s0", "s1", "s3"], ["s2", "s4", "s5"], method=method)
    assert suspects(result) == {"s2": "looks swapped", "s3": "looks swapped"}
    assert said(result, "may be swapped")[0] in caplog.messages


@pytest.mark.parametrize(
    ("groups", "strays"),
    [("AABBBB", {"s2"}), ("BAAAAAAAAAAA" + "BBBBBBBBBBBA", {"s0", "s23"}), ("AAAAAB" + "BBBBBA", {"s5", "s11"})],
)
def test_misplaced_samples_are_named_in_studies_of_any_size(groups, strays):
    rng, levels = study(len(groups) // 2)
    assert reviewed(sequenced(rng, {"chr1": (levels, 20)}, groups))[0] == dict.fromkeys(strays, "looks swapped")


def test_two_against_two_cannot_tell_which_pair_was_swapped():
    rng, levels = study(2)
    named, [note] = reviewed(sequenced(rng, {"chr1": (levels, 20)}, "ABAB"))
    assert len(named) == 2
    assert "or the other two" in note


def test_a_swap_within_a_pair_is_seen_through_the_persons_differences():
    rng = np.random.default_rng(1)
    persons = people(rng, methylome(rng), 4, noise=0.8)
    levels, _ = with_regions(np.vstack([persons, persons]), slice(4, None))
    counts = sequenced(rng, {"chr1": (levels, 20)}, "BAAAABBB", person=list("pqrs") * 2)
    assert set(reviewed(counts)[0]) == {"s0", "s4"}
    assert set(reviewed(counts, *np.tile(np.eye(4), 2)[1:])[0]) == {"s0", "s4"}


def test_a_recorded_batch_is_no_swap():
    rng, levels = study()
    assert reviewed(sequenced(rng, {"chr1": (levels, 20)}, "AABABB", batch=list("xxxyyy"))) == ({}, [])


def test_one_of_three_groups_can_hold_the_stray():
    rng = np.random.default_rng(2)
    levels = with_regions(with_regions(people(rng, methylome(rng), 9), slice(3, 6))[0], slice(6, 9), every=14)[0]
    counts = sequenced(rng, {"chr1": (levels, 20)}, "AAABBCCCB")
    assert set(suspects(gpudss.dml_fit(counts, "~ group").test(term="group", permutations=0))) == {"s5", "s8"}


def test_another_tissue_is_an_outlier_unless_it_is_a_group_by_itself():
    rng, levels = study()
    levels[5] = np.where(np.arange(6000) % 600 < 200, methylome(rng), levels[5])
    named, [note] = reviewed(sequenced(rng, {"chr1": (levels, 20)}, "AAABBB"))
    assert named == {"s5": "outlier"}
    assert note.startswith("Sample s5 is an outlier")
    assert reviewed(sequenced(rng, {"chr1": (levels, 20)}, "AAAAAB")) == ({}, [])


def test_tumours_may_all_differ_from_each_other():
    rng, levels = study(4)
    levels[4:] = people(rng, methylome(rng), 4, noise=1.5)
    assert reviewed(sequenced(rng, {"chr1": (levels, 20)}, "AAAABBBB")) == ({}, [])


@pytest.mark.parametrize("depth", [0, 0.05])
def test_a_nearly_empty_sample_is_named_once(depth):
    rng, levels = study()
    counts = sequenced(rng, {"chr1": (levels, np.array([20, depth, 20, 20, 20, 20])[:, None])}, "AAABBB")
    assert suspects(compared(counts)) == {"s1": "nearly empty"}


@pytest.mark.parametrize(
    ("own", "others"),
    [(slice(0, 1500), slice(None)), (slice(4000, None), slice(0, 4000)), (slice(None), slice(0, 1000))],
)
def test_a_sample_with_fewer_other_or_more_sites_is_named(own, others):
    rng, levels = study()
    depth = np.zeros(levels.shape)
    depth[0, own], depth[1:, others] = 20, 20
    assert reviewed(sequenced(rng, {"chr1": (levels, depth)}, "AAABBB"))[0] == {"s0": "other sites"}


def test_gross_failure_of_conversion_shows_without_a_control():
    rng, levels = study()
    levels[4] += 0.12 * (1 - levels[4])
    assert reviewed(sequenced(rng, {"chr1": (levels, 20)}, "AAABBB"))[0] == {"s4": "converted badly"}


def test_a_long_list_of_samples_is_cut_short():
    rng, levels = study(15)
    depth = np.where(np.arange(30) % 3 == 0, 0.1, 20)[:, None]
    named, [note] = reviewed(sequenced(rng, {"chr1": (levels, depth)}, "A" * 15 + "B" * 15))
    assert len(named) == 10
    assert "and 2 more are nearly empty" in note


@pytest.mark.parametrize("reads", [0, 5])
def test_a_single_site_has_nothing_to_check(reads):
    sheet, total = pd.DataFrame({"group": list("AABB")}, index=list("abcd")), np.full((1, 4), reads)
    assert reviewed(gpudss.Counts("chrX", [5], total // 2, total, samples=list("abcd"), covariates=sheet)) == ({}, [])
