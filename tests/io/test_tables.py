"""Tables as text with six significant digits, and as Parquet with all."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpudss.errors import ResourceError
from gpudss.io.tables import write_table


def written(path, values, **more):
    path.unlink(missing_ok=True)
    write_table(path, dict, [{"chr": np.zeros(len(values), np.int32), "pval": np.array(values)} | more], ["chr1"])
    return path


@given(st.lists(st.floats(-999_999, 999_999) | st.floats(1e-320, 1e-15), min_size=1))
def test_text_has_six_significant_digits_however_small_the_number(tmp_path, values):
    cells = [line.split("\t")[1] for line in written(tmp_path / "t.tsv", values).read_text().splitlines()[1:]]
    assert all(len(cell.split("e")[0].replace(".", "").strip("-0")) <= 6 for cell in cells)
    np.testing.assert_allclose(list(map(float, cells)), values, rtol=5.000001e-6, atol=1e-323)


def test_missing_numbers_and_users_text(tmp_path):
    names = np.array(["=SUM(A1)", 'a\t"b"'], object)
    text = written(tmp_path / "t.tsv", [np.nan, 1.23456789e-300], name=names).read_text()
    assert text == 'chr\tpval\tname\nchr1\tNA\t\'=SUM(A1)\nchr1\t1.23457e-300\t"a\t""b"""\n'
    frame = pl.read_parquet(written(tmp_path / "t.parquet", [np.nan, 1 / 3], name=names))
    assert frame.rows() == [("chr1", None, "=SUM(A1)"), ("chr1", 1 / 3, 'a\t"b"')]


@pytest.mark.parametrize("name", ["t.tsv", "t.parquet"])
def test_an_error_in_making_rows_is_raised_as_it_is(tmp_path, name):
    def rows(piece):
        if piece:
            raise ResourceError("no room")
        return {"pval": np.ones(3)}

    with pytest.raises(ResourceError, match="no room"):
        write_table(tmp_path / name, rows, range(2), [], threads=2)
