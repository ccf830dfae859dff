import inspect

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from gpudss.cli import simulate as command
from gpudss.cli.options import for_click
from gpudss.errors import InputError
from gpudss.simulation.experiment import simulate


def levels(simulation):
    """Observed methylation, (sites, samples), NaN without reads."""
    total = simulation.counts.total.astype(float)
    return simulation.counts.methylated / np.where(total > 0, total, np.nan)


def deep(**settings):
    """Levels with next to no read noise."""
    simulation = simulate(**{"sites": 20_000, "depth": 5000, "missing": 0, "region_share": 0} | settings)
    return simulation, levels(simulation)


def test_files_hold_the_counts_whatever_the_threads(tmp_path):
    simulation = simulate(sites=40_000, groups=(2, 1), depth=3, missing=0.5, chromosomes=7, batches=2, age=True)
    sheet = pd.read_csv(simulation.write(tmp_path / "one", threads=1), sep="\t")
    simulation.write(tmp_path / "three", threads=3)
    assert list(sheet) == ["sample", "path", "group", "batch", "age"]
    counts = simulation.counts
    assert counts.cells.read(0, 0)[1].dtype == np.uint8 and counts.total.any(axis=1).all()
    for j, name in enumerate(sheet.path):
        assert (tmp_path / "one" / name).read_bytes() == (tmp_path / "three" / name).read_bytes()
        rows = pd.read_csv(tmp_path / "one" / name, sep="\t", names=["chr", "pos", "end", "percent", "x", "u"])
        expected = counts.positions().assign(x=counts.methylated[:, j], n=counts.total[:, j]).query("n > 0")
        assert rows.assign(n=rows.x + rows.u)[list(expected)].values.tolist() == expected.values.tolist()
        np.testing.assert_allclose(rows.percent, 100 * rows.x / (rows.x + rows.u))
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "one/truth.tsv", sep="\t"), simulation.regions, atol=1e-6)


def test_the_seed_decides_the_draw():
    first, again, other = (simulate(sites=500, seed=seed).counts.methylated for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("sites", "chromosomes", "share"), [(1, 1, 1), (70_000, 3, 0.1), (70_000, 30_000, 1), (9, 9, 0)]
)
def test_sites_are_sorted_and_the_truth_is_the_regions(sites, chromosomes, share):
    simulation = simulate(sites=sites, groups=(1, 1), chromosomes=chromosomes, region_share=share)
    found = simulation.counts.sites
    assert len(found.chromosomes) == chromosomes and np.diff(found.offsets).min() > 0
    assert found.pos.min() >= 1 and (np.diff(found.keys(0, sites)) > 0).all()
    inside = np.zeros(sites, int)
    for region in simulation.regions.itertuples():
        inside[slice(*found.between(found.numbers[region.chr], region.start, region.end))] += 1
    assert np.array_equal(inside, simulation.truth)
    assert simulation.truth.mean() == pytest.approx(share, abs=1e-3)


@pytest.mark.parametrize(("mode", "spacing", "level"), [("wgbs", 100, 0.66), ("rrbs", 1070, 0.36), ("chh", 4.5, 0.016)])
def test_modes_have_their_spacing_and_level(mode, spacing, level):
    simulation = simulate(sites=30_000, groups=(1, 1), mode=mode, chromosomes=1, region_share=0)
    assert simulation.counts.sites.pos[-1] / 30_000 == pytest.approx(spacing, rel=0.15)
    assert np.nanmean(levels(simulation)) == pytest.approx(level, rel=0.2)


@pytest.mark.parametrize("follow", ["group", "age"])
def test_regions_shift_by_their_effect(follow):
    simulation, level = deep(groups=(1, 1, 1), region_share=0.3, dispersion=(-12, 0), follow=follow, chromosomes=1)
    assert simulation.counts.cells.read(0, 0)[1].dtype == np.uint16
    order = [1, 2, 0] if follow == "group" else np.argsort(np.array(simulation.counts.covariates["age"].values, int))
    difference = level[:, order[-1]] - level[:, order[0]]
    for region in simulation.regions.itertuples():
        start, stop = simulation.counts.sites.between(0, region.start, region.end)
        assert 5 <= stop - start <= 50 and 0.15 <= abs(region.effect) <= 0.5
        assert difference[start:stop].mean() == pytest.approx(region.effect, abs=0.02)
    assert difference[~simulation.truth].std() < 0.015


@pytest.mark.parametrize(("mode", "shared"), [("wgbs", 0), ("wgbs", 0.5), ("wgbs", 1), ("rrbs", 0.5)])
def test_variance_is_as_asked_and_shared_by_neighbours(mode, shared):
    simulation, level = deep(groups=(4, 4), dispersion=(-3, 0), shared=shared, group_variance=(1, 3), mode=mode)
    for group, factor in ((level[:, :4], 1), (level[:, 4:], 3)):
        binomial = (group[:, 0] * (1 - group[:, 1])).mean()
        assert group.var(axis=1, ddof=1).mean() / binomial == pytest.approx(factor * np.exp(-3), rel=0.07)
    deviation, gap = level[:, 0] - level[:, 1], np.diff(simulation.counts.sites.pos.astype(int))
    near, far = (np.corrcoef(deviation[:-1][at], deviation[1:][at])[0, 1] for at in (gap < 20, gap > 500))
    assert near == pytest.approx(shared, abs=0.08) and abs(far) < 0.2


@pytest.mark.parametrize("settings", [{"paired": True}, {"batches": 2}])
def test_pairs_and_batches_are_real(settings):
    _, level = deep(groups=(2, 2), dispersion=(-12, 0), **settings)
    assert (level[:, 0] - level[:, 2]).std() < 0.015 and (level[:, 0] - level[:, 1]).std() > 0.08


def test_age_acts_only_when_asked():
    spread = [np.ptp(deep(dispersion=(-12, 0), age=True, age_effect=size)[1], axis=1).mean() for size in (0, 0.5)]
    assert spread[0] < 0.02 and spread[1] > 0.08


@pytest.mark.parametrize(
    "settings",
    [{"sites": 0}, {"groups": ()}, {"mode": "cpg"}, {"paired": True, "groups": (2, 3)}, {"group_variance": (1,)}],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=f"^{next(iter(settings))} is"):
        simulate(**settings)


def test_only_a_simulation_is_overwritten(tmp_path):
    simulate(sites=50).write(tmp_path)
    sheet = simulate(sites=60, groups=(1, 1)).write(tmp_path)
    assert len(sheet.read_text().splitlines()) == 3
    sheet.write_text("sample\tpath\nmine\tmine.cov\n")
    for _ in range(2):
        with pytest.raises(InputError, match=r"samples\.tsv.*left alone"):
            simulate(sites=50).write(tmp_path)
        (tmp_path / "simulation.json").unlink(missing_ok=True)
    assert "mine" in sheet.read_text()


def test_the_command_has_the_library_defaults(tmp_path):
    app = for_click(command.simulate)
    result = CliRunner().invoke(app, ["--out", str(tmp_path), "--sites", "300", "--groups", "2,2,2", "--paired"])
    assert result.exit_code == 0 and "300 sites in 6 samples" in result.output
    assert (tmp_path / "samples.tsv").read_text().splitlines()[-1] == "C2\tC2.cov.gz\tC\tp2"
    options = inspect.signature(command.simulate).parameters
    for name, parameter in inspect.signature(simulate).parameters.items():
        assert options[name].default == ("3,3" if name == "groups" else parameter.default)
