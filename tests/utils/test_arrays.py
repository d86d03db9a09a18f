import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from omikit.utils.arrays import find_missing_rows, split_into_chunks


@given(st.integers(0, 50), st.integers(0, 50), st.integers(0, 2**20))
def test_split_into_chunks_covers_the_range_once(start, stop, cells_per_index):
    chunks = split_into_chunks(start, stop, cells_per_index)
    assert [index for chunk in chunks for index in range(chunk.start, chunk.stop)] == [*range(start, stop)]


@given(st.integers(0, 2**32 - 1), st.integers(0, 11), st.integers(1, 3))
def test_find_missing_rows_matches_a_full_scan(seed, row_count, column_count):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, column_count))
    x[rng.random(x.shape) < 0.4] = np.nan
    assert find_missing_rows(x).tolist() == np.isnan(x).all(axis=1).tolist()
