"""The partial eigendecompositions against numpy's whole one."""

import numpy as np
import pytest

from omikit.strategies.linalg import _run_lanczos, compute_leading_eigenpairs, reduce_to_tridiagonal


def make_gram(values, seed=0):
    q = np.linalg.qr(np.random.default_rng(seed).normal(size=(len(values), len(values))))[0]
    return (q * values) @ q.T


def assert_leading(pairs, gram):
    values, vectors = pairs
    expected = np.linalg.eigvalsh(gram)[::-1][: len(values)]
    np.testing.assert_allclose(values, expected, atol=1e-12 * expected[0])
    np.testing.assert_allclose(vectors @ gram, values[:, None] * vectors, atol=1e-11 * expected[0])
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(len(values)), atol=1e-11)


@pytest.mark.parametrize("count", [1, 2, 6])
@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
@pytest.mark.parametrize("spikes", [[], [9, 5, 3], [1e3, 2]])
def test_run_lanczos_finds_leading_pairs(count, scale, spikes):
    z = np.random.default_rng(count).normal(size=(450, 900))
    z[: len(spikes)] *= np.sqrt(spikes)[:, None]
    gram = scale * z @ z.T
    assert_leading(actual := _run_lanczos(gram, count), gram)
    assert actual[1].tobytes() == _run_lanczos(gram, count)[1].tobytes()


@pytest.mark.parametrize(
    "gram",
    [
        make_gram([10, 10, 9, *np.linspace(0, 1, 297)]),
        make_gram([5, *[0] * 299]),
        np.diag([3.0, 1, 3, 2] * 75),
        np.eye(300),
    ],
    ids=["repeated", "rank one", "diagonal", "identity"],
)
def test_compute_leading_eigenpairs_keeps_repeated_value(gram):
    assert_leading(compute_leading_eigenpairs(gram, 2), gram)


@pytest.mark.filterwarnings("error")
def test_compute_leading_eigenpairs_zero_matrix():
    zeros = np.zeros((300, 300))
    assert _run_lanczos(zeros, 2) is None
    assert compute_leading_eigenpairs(zeros, 2)[0].tolist() == [0, 0]
    assert reduce_to_tridiagonal(zeros).compute_largest_eigenvalue() == 0
