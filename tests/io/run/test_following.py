import time

import numpy as np
import pytest

from gpudss.io.place import checksum
from gpudss.io.run.following import followed


@pytest.mark.parametrize("sizes", [[], [10], [3_000_000, 1, 0, 2_500_000]])
def test_the_checksum_is_that_of_the_whole_file_however_it_grew(tmp_path, sizes):
    pieces = [np.random.default_rng(size).bytes(size) for size in sizes]

    def write(path):
        with path.open("ab", buffering=0) as file:
            for piece in pieces:
                time.sleep(0.03)
                file.write(piece)

    assert followed(tmp_path / "table", write) == checksum(pieces)
    assert (tmp_path / "table").read_bytes() == b"".join(pieces)


def test_the_writers_error_ends_the_following(tmp_path):
    with pytest.raises(ZeroDivisionError):
        followed(tmp_path / "table", lambda _: 1 / 0)
