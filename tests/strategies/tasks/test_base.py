import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from omikit.strategies.tasks.base import Spectrum


@given(st.integers(0, 999), st.sampled_from([(12, 5), (5, 12), (7, 7)]))
def test_spectrum_matches_numpy_svd(seed, shape):
    rng = np.random.default_rng(seed)
    z, basis = rng.normal(size=shape), np.linalg.qr(rng.normal(size=(shape[0], 2)))[0]
    spectrum = Spectrum.from_matrices([z[:, :2], z[:, 2:]])
    u, values, _ = np.linalg.svd(z)
    np.testing.assert_allclose(spectrum.compute_leading(2)[0], values[:2])
    np.testing.assert_allclose(np.abs(spectrum.compute_leading(2)[1]), np.abs(u[:, :2]), atol=1e-8)
    np.testing.assert_allclose(spectrum.compute_values(), values, rtol=1e-6)
    assert spectrum.compute_leading(0)[1].shape == (shape[0], 0)
    residual_vectors = np.linalg.svd(z - basis @ basis.T @ z)[0]
    np.testing.assert_allclose(
        np.abs(spectrum.compute_residual_vectors(basis, 2)), np.abs(residual_vectors[:, :2]), atol=1e-8
    )
