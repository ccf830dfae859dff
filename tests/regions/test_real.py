"""The default method's regions, where public data showed what simulations had not."""

from pathlib import Path

import numpy as np
import pytest

import gpudss

DATA = Path(__file__).parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.exists(), reason="../shared is absent")


def test_two_unusual_people_in_one_group_make_no_blocks():
    saliva, chosen = np.load(DATA / "saliva" / "counts.npz"), [2, 5, 51, 23, 39, 43]
    names = [f"person{k}" for k in chosen]
    counts = gpudss.Counts(
        "chr22", saliva["pos"], *(saliva[k][:, chosen] for k in ("methylated", "total")), samples=names
    )
    assert "block" not in set(gpudss.call_dmr(gpudss.dml_test(counts, names[:3], names[3:]))["kind"])


def test_the_few_methylated_stretches_of_a_chh_methylome_are_not_their_own_null():
    counts = gpudss.read_counts(DATA / "dmrcaller_CHH" / "samples.tsv")
    found = gpudss.call_dmr(gpudss.dml_test(counts, ["met1-3"], ["WT"])).query("464_400 < start < 465_500")
    assert found["nCG"].sum() > 150 and found["diff.Methy"].min() > 0.08  # the levels there are 0.15 and 0.003


@pytest.mark.parametrize("line", ["h1", "imr90"])
def test_technical_replicates_give_no_region(line):
    counts = gpudss.read_counts(DATA / "dmrseq_chr21" / "samples.tsv", samples=[f"{line}.r1", f"{line}.r2"])
    assert gpudss.call_dmr(gpudss.dml_test(counts, [f"{line}.r1"], [f"{line}.r2"])).empty
