import numpy as np
import pandas as pd
import pytest

import gpudss
from gpudss.errors import InputError
from gpudss.io import tracks
from gpudss.stats import pooled
from tests.support.runs import command, saved, two_groups

pybigtools = pytest.importorskip("pybigtools")

# Each group's two samples have the same reads. 1 and 2 are the cytosines of one CpG, on the plus and the minus strand.
SITES = {
    ("chr2", 1): ((10, 10), (0, 10)),
    ("chr2", 2): ((5, 30), (10, 10)),
    ("chr2", 252): ((0, 10), (10, 20)),
    ("chr2", 900): ((1, 4), (0, 0)),
    ("chr10", 1): ((2, 8), (6, 8)),
}


def read(path):
    with pybigtools.open(str(path)) as track:
        return {(name, start, end): value for name in track.chroms() for start, end, value in track.records(name)}


def at_sites(*values):
    """BED intervals of the sites that have a value."""
    places = [("chr2", 0, 1), ("chr2", 1, 2), ("chr2", 251, 252), ("chr2", 899, 900), ("chr10", 0, 1)]
    return pytest.approx({place: value for place, value in zip(places, values, strict=True) if value is not None})


@pytest.mark.parametrize("batch", [4, 1000])
def test_pooled_levels_worked_by_hand(tmp_path, monkeypatch, batch):
    monkeypatch.setattr(pooled, "_BATCH_CELLS", batch)
    fit = gpudss.dml_fit(two_groups(SITES), "~ group", method="dss", span=500)
    gpudss.save(fit.test(compare=("group", "A", "B")), tmp_path)
    paths = gpudss.write_tracks(tmp_path)
    assert [path.name for path in paths] == ["level1.A.bw", "level2.B.bw", "diff.bw", "stat.bw"]
    # Within 250 bp, site 1 sees 1 and 2; site 2 sees 1, 2 and 252; site 252 sees 2 and itself.
    assert read(paths[0]) == at_sites(15 / 40, 15 / 50, 5 / 40, 1 / 4, 2 / 8)
    assert read(paths[1]) == at_sites(10 / 20, 20 / 40, 20 / 30, None, 6 / 8)
    assert read(paths[2]) == at_sites(-1 / 8, -1 / 5, 1 / 8 - 2 / 3, None, -1 / 2)


@pytest.mark.parametrize(("method", "sites_format"), [("calibrated", "tsv"), ("dss", "parquet")])
def test_tracks_hold_the_site_table(tmp_path, method, sites_format):
    counts = two_groups(SITES, labels=("../up", "a b"))
    folder = saved(counts, tmp_path, method=method, span=0, sites_format=sites_format)
    assert command("tracks", folder) == 0
    table = gpudss.dml_test(counts, compare=("group", "../up", "a b"), method=method, span=0).to_frame().dropna()
    assert table["pos"].tolist() == [1, 2, 252, 1]
    names = {"mu1": "level1..._up.bw", "mu2": "level2.a_b.bw", "diff": "diff.bw"}
    assert {path.name for path in (folder / "tracks").iterdir()} == set(names.values())
    for column, name in names.items():
        assert read(folder / "tracks" / name) == at_sites(*table[column][:3], None, table[column].iloc[3])


@pytest.fixture(scope="module")
def three_groups():
    return gpudss.simulate(sites=300, groups=(3, 3, 3), missing=0, age=True).counts


def test_each_level_of_a_term_has_its_own_track(tmp_path, three_groups):
    result = gpudss.dml_fit(three_groups, "~ group").test(term="group")
    gpudss.save(result, tmp_path)
    found = {path.name: list(read(path).values()) for path in gpudss.write_tracks(tmp_path)}
    assert list(found) == ["level1.A.bw", "level2.B.bw", "level3.C.bw", "diff.bw"]
    np.testing.assert_allclose(found["level2.B.bw"], result["mu.B"], atol=1e-6)


def test_a_test_with_no_levels_gives_its_statistic_or_an_error(tmp_path, three_groups):
    result = gpudss.dml_fit(three_groups, "~ age", method="dss").test(coef="age")
    gpudss.save(result, tmp_path)
    (path,) = gpudss.write_tracks(tmp_path)
    assert path.name == "stat.bw"
    np.testing.assert_allclose(list(read(path).values()), result["stat"], rtol=1e-6)
    gpudss.save(gpudss.dml_fit(three_groups, "~ age", method="dss", tiles=1000).test(coef="age"), tmp_path)
    assert not path.exists()
    with pytest.raises(InputError, match="neither tested sites nor groups"):
        gpudss.write_tracks(tmp_path)


def test_given_regions_still_give_a_value_for_each_site(tmp_path):
    given = pd.DataFrame({"chr": ["chr2"], "start": [1], "end": [300]})
    paths = gpudss.write_tracks(saved(two_groups(SITES), tmp_path, regions=given))
    assert read(paths[0]) == at_sites(1, 5 / 30, 0, 1 / 4, 2 / 8)


def test_a_table_that_breaks_midway_leaves_the_earlier_track(tmp_path, monkeypatch):
    path = gpudss.write_tracks(saved(two_groups(SITES), tmp_path))[0]
    before = path.read_bytes()

    def breaking(table, column):
        yield np.array([0]), np.array([1]), np.array([0.5])
        raise InputError("cut short")

    monkeypatch.setattr(tracks, "_column", breaking)
    with pytest.raises(InputError, match="cut short"):
        gpudss.write_tracks(tmp_path)
    assert path.read_bytes() == before
    assert len(list(path.parent.iterdir())) == 3
