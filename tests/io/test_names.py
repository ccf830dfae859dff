import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpudss.io.names import short_names

START, END = "PRJ2291_whole_blood_", "_L001_R1_bismark_bt2_pe"


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["A1", "A2"], ["A1", "A2"]),
        ([f"{START}donor11{END}", f"{START}donor12{END}", "pool"], ["…donor11…", "…donor12…", "pool"]),
        ([f"{START}a{END}"], ["PRJ2291_wh…rk_bt2_pe"]),
        ([f"t1_{START}a{END}", f"t1_{START}b{END}", "n" * 30], ["t1_PRJ…a…", "t1_PRJ…b…", "n" * 10 + "…" + "n" * 9]),
    ],
)
def test_what_differs_is_kept(names, expected):
    assert short_names(names) == expected


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text("ab_…", max_size=30), unique=True, max_size=8))
def test_names_stay_distinct_and_short(names):
    short = short_names(names, 8)
    assert len(set(short)) == len(names) and all(len(name) <= 18 for name in short)
