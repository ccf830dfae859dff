"""Small saved runs, for the tests of what is made from a run's folder."""

from unittest import mock

import numpy as np
import pytest

import gpudss
from gpudss.cli.main import main


def command(*words):
    """The command's exit status, or its error message."""
    with mock.patch("gpudss.cli.main.show_notes"), pytest.raises(SystemExit) as ended:  # logging stays pytest's
        main(list(map(str, words)))
    return ended.value.code


def two_groups(sites, samples=("a1", "a2", "b1", "b2"), labels=("A", "B")):
    """Counts from {(chr, pos): ((x, n) of the first group's samples, (x, n) of the second's)}, for two samples each."""
    chromosome, pos = zip(*sites, strict=True)
    reads = np.repeat(list(sites.values()), 2, axis=1)
    covariates = {"sample": samples, "group": np.repeat(labels, 2)}
    return gpudss.Counts(chromosome, pos, reads[..., 0], reads[..., 1], samples=samples, covariates=covariates)


def saved(counts, folder, *, sites_format="tsv", **options):
    """The folder of a run that compares the first sample's group with the last one's."""
    groups = counts.covariates["group"].values
    result = gpudss.dml_test(counts, compare=("group", groups[0], groups[-1]), device="cpu", **options)
    gpudss.save(result, folder, sites_format=sites_format)
    return folder


def six_digits(frame):
    """A table's numbers as a text table holds them, with plain text for its chromosomes."""
    floats = {name: column.map(lambda v: float(f"{v:.5e}")) for name, column in frame.select_dtypes(float).items()}
    return frame.assign(**floats).astype({"chr": str})


def stored_dtype(counts):
    return counts.cells.read(0, 0)[1].dtype
