"""Another library reads back what is written."""

import numpy as np
import pytest

from gpudss.io import bigwig

pybigtools = pytest.importorskip("pybigtools")


@pytest.mark.parametrize("node", [3, 256])
def test_values_zooms_and_totals_read_back(tmp_path, monkeypatch, node):
    monkeypatch.setattr(bigwig, "_NODE_ITEMS", node)
    monkeypatch.setattr(bigwig, "_BLOCK_ITEMS", 8 * node)
    random, names = np.random.default_rng(0), ["chr2", "empty", "chr10", "échafaud", *(f"s{k}" for k in range(30))]
    numbers = np.repeat(np.arange(len(names)), [5000, 0, 3000, 1, *[2] * 30])
    pos = np.concatenate([np.cumsum(random.integers(1, 200, count)) for count in np.bincount(numbers)]).astype(
        np.uint32
    )
    values = random.normal(size=len(pos)).astype(np.float32)
    values[::7] = np.nan
    batches = [(numbers[part], pos[part], values[part]) for part in np.split(np.arange(len(pos)), [0, 1, 777, 5000])]
    known = np.isfinite(values)
    path = tmp_path / "a.bw"
    assert bigwig.write_bigwig(path, names, [10**6] * len(names), batches) == known.sum()
    with pybigtools.open(str(path)) as track:
        assert track.chroms() == dict.fromkeys(names, 10**6)
        for k, name in enumerate(names):
            own = known & (numbers == k)
            assert list(track.records(name)) == list(zip(pos[own] - 1, pos[own], values[own], strict=True))
        own = known & (numbers == 2)
        middle = own & (pos > 100_000) & (pos <= 200_000)
        assert [end for _, end, _ in track.records("chr10", 100_000, 200_000)] == pos[middle].tolist()
        assert track.zooms() == [4096, 16384, 65536, 262144]
        for width in track.zooms():
            bins = [values[own & ((pos - 1) // width == k)] for k in np.unique((pos[own] - 1) // width)]
            found = [
                [each[key] for key in ("bases_covered", "max_val", "sum")]
                for *_, each in track.zoom_records(width, "chr10")
            ]
            np.testing.assert_allclose(found, [[len(part), part.max(), part.sum()] for part in bins], atol=1e-3)
        totals = track.info()["summary"]
        assert (totals["basesCovered"], totals["min"]) == (known.sum(), np.nanmin(values))
        assert totals["std"] == pytest.approx(np.nanstd(values, ddof=1), rel=1e-4)


def test_more_scaffolds_than_one_node_can_count(tmp_path):
    count = 70_000
    held = np.arange(0, count, 69)
    names = [f"s{k}" for k in range(count)]
    bigwig.write_bigwig(path := tmp_path / "a.bw", names, [9] * count, [(held, np.full(len(held), 9), held / 2)])
    with pybigtools.open(str(path)) as track:
        assert len(track.chroms()) == count
        assert list(track.records(names[held[-1]])) == [(8, 9, held[-1] / 2)]
