from hypothesis import given
from hypothesis import strategies as st

from omikit.report import limits


@given(st.integers(1, 100), st.integers(2, 10))
def test_select_evenly_spaced_keeps_both_ends(count, max_count):
    selected = limits.select_evenly_spaced(range(count), max_count)
    assert (selected[0], selected[-1], len(set(selected))) == (0, count - 1, min(count, max_count))
