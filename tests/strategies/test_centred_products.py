import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from omikit.strategies.kernels import compute_centred_products


@given(st.integers(0, 2**32 - 1), st.integers(0, 11), st.integers(1, 3))
def test_compute_centred_products_imputes_the_mean_for_any_row_count(seed, row_count, column_count):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, column_count))
    mean = rng.normal(size=column_count)
    weights = rng.normal(size=(2, column_count))
    x[rng.random(x.shape) < 0.4] = np.nan
    expected = weights @ np.nan_to_num(x - mean).T
    np.testing.assert_allclose(compute_centred_products(x, mean, weights), expected, atol=1e-13)
