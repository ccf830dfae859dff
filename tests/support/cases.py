"""The small inputs in tests/fixtures/cases."""

from pathlib import Path

import gpudss

CASES = Path(__file__).parents[1] / "fixtures" / "cases"
AB = ("group", "A", "B")


def case(name):
    return gpudss.read_counts(CASES / name / "samples.tsv")
