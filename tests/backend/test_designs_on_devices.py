"""Groupings, mixtures, hidden factors, sex, failed conversion, blocks and wide designs, on a device."""

import logging

import numpy as np
import pytest

import gpudss
from gpudss.backend.devices import ORACLE, CudaDevice
from tests.support import cohorts, jobs

SITES, SAMPLES = 6_000, 16


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(0)
    second = np.arange(SAMPLES) % 2 == 1
    level = cohorts.methylome(rng, SITES)
    levels = cohorts.people(rng, level, SAMPLES) + 0.1 * rng.normal(size=(SAMPLES, 1)) * cohorts.pattern(rng, SITES)
    levels = cohorts.with_regions(levels, second)[0]
    levels[second, 3_000:5_500] *= 0.6
    female = (np.arange(SAMPLES) % 4 < 2)[:, None]
    contigs = {
        "chr1": (levels, rng.choice([0.5, 12.0], levels.shape, p=[0.1, 0.9])),
        "chrX": (cohorts.people(rng, cohorts.methylome(rng, 1_000), SAMPLES), np.where(female, 12, 6)),
        "chrY": (cohorts.people(rng, cohorts.methylome(rng, 200), SAMPLES), np.where(female, 0.01, 6)),
        "lambda": (np.linspace(0.002, 0.06, SAMPLES)[:, None] * np.ones(400), 30),
    }
    share = rng.uniform(0.2, 0.8, SAMPLES)
    covariates = {"pair": [f"p{j // 2}" for j in range(SAMPLES)], "t": share, "b": 1 - share}
    covariates |= {
        "person": [f"{j % 2}.{j // 4}" for j in range(SAMPLES)],
        "site": [f"s{j // 4}" for j in range(SAMPLES)],
    }
    covariates |= {f"c{k}": rng.normal(size=SAMPLES) for k in range(10)}
    return cohorts.sequenced(rng, contigs, "AB" * (SAMPLES // 2), **covariates)


def designed(design, **options):
    return lambda counts, **more: gpudss.dml_fit(counts, design, **options, **more).test(coef="groupB", permutations=8)


def mixed(counts, **execution):
    return gpudss.dml_test_mixture(counts, compare=jobs.AB, cells=["t", "b"], permutations=8, **execution)["t"]


def wide_dss(counts, **execution):
    return gpudss.dml_fit(counts, WIDE, method="dss", **execution).test(coef="groupB")


WIDE = "~ group + " + " + ".join(f"c{k}" for k in range(10))
ANALYSES = {
    "hidden factors": designed("~ group"),
    "pairs": designed("~ pair + group"),
    "repeated samples": designed("~ group + (1|person)"),
    "groups of four": designed("~ group + (1|site)"),
    "cell types": mixed,
    "no replicates": lambda counts, **execution: gpudss.dml_test(counts, ["s1"], ["s0"], **execution),
    "twelve columns": designed(WIDE, hidden=0),
    "twelve columns, dss": wide_dss,
}


def test_the_study_has_what_it_is_meant_to(counts):
    result = ANALYSES["hidden factors"](counts, device=ORACLE)
    assert set(gpudss.call_dmr(result)["kind"]) == {"focal", "block"}
    assert all(any(word in name for name in result.sample_table) for word in ("hidden", "sex", "conversion"))


@pytest.mark.parametrize("name", ANALYSES)
@pytest.mark.parametrize(
    "device", [pytest.param("strict", marks=pytest.mark.slow), pytest.param("cuda", marks=pytest.mark.gpu)]
)
def test_a_device_gives_the_oracles_tables_with_every_kernel_fused(counts, request, caplog, device, name):
    device = CudaDevice() if device == "cuda" else request.getfixturevalue(device)
    with caplog.at_level(logging.INFO, "gpudss"):
        found = jobs.tables(ANALYSES[name](counts, device=device, chunk_sites=4_500))
    jobs.assert_same(found, jobs.tables(ANALYSES[name](counts, device=ORACLE)), 1e-5)
    assert "too long to compile" not in caplog.text
