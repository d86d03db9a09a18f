"""Three published simulations of tasks other than prediction. See docs/reproductions.md."""

import numpy as np
from scipy.stats import ortho_group


def two_views(n, rng, first=1.5, second=1.5):
    """Two equal classes, whose means differ by a constant in both features of each of two views."""
    labels = rng.permutation(np.arange(n) % 2)
    shifts = {"first": first, "second": second}
    X = {name: shift * labels[:, None] + rng.standard_normal((n, 2)) for name, shift in shifts.items()}
    return {"X": X, "truth": {"labels": labels}, "oracle": {"labels": _classify_by_nearest_mean(X, shifts)}}


def _classify_by_nearest_mean(X, shifts):
    """Return whether each subject in ``X`` is nearer to the class mean at ``shifts`` than to that at 0."""
    return sum(shift * (X[name] - shift / 2).sum(axis=1) for name, shift in shifts.items()) > 0


def joint_and_individual(n, rng):
    """Two joint factors, and three and two individual ones, all orthonormal, in 100 and 120 features."""

    def draw_orthonormal(row_count, column_count):
        """Draw a matrix of this shape with orthonormal columns."""
        return np.linalg.qr(rng.standard_normal((row_count, column_count)))[0]

    joint, first, second = np.split(draw_orthonormal(n, 7), [2, 5], axis=1)
    individual = {"first": first, "second": second}
    X = {}
    for name, features, size, rotation in (
        ("first", 100, 30, draw_orthonormal(2, 2)),
        ("second", 120, 40, np.eye(2)),
    ):
        X[name] = rng.standard_normal((n, features))
        for scores in (joint @ rotation, individual[name]):
            rank = scores.shape[1]
            X[name] += scores * rng.normal(size, 3, rank) @ draw_orthonormal(features, rank).T
    return {"X": X, "truth": {"scores": joint, "individual": individual}}


def recall(truth, outputs, part="joint"):
    """The share of a true space that lies in the fitted one, with neither centred."""
    true, fitted = (x["scores"] if part == "joint" else x["individual"][part] for x in (truth, outputs))
    return np.square(true.T @ fitted).sum() / true.shape[1]


def mediators(n, rng):
    """Of 1,000 candidates, ten mediate an exposure's effect, ten only follow it, and ten only act on y."""
    a, b = np.zeros((2, 1000))
    a[:10], a[10:20], b[:10], b[20:30] = 0.5, 0.7, 0.5, 0.7
    errors, covariance = rng.standard_normal((n, 1000)), np.zeros((30, 30))
    for start, ratio, variance in ((0, 1.05, 0.75), (10, 1.1, 0.51), (20, 1.1, 1)):
        vectors, block = ortho_group.rvs(10, random_state=rng), slice(start, start + 10)
        matrix = vectors * ratio ** np.arange(10) @ vectors.T
        matrix /= np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
        np.fill_diagonal(matrix, variance)
        covariance[block, block] = matrix
    errors[:, :30] = rng.multivariate_normal(np.zeros(30), covariance, n)
    x = rng.standard_normal((n, 1))
    M = x * a + errors
    y = M @ b + np.sqrt((a @ b) ** 2 + b[:30] @ covariance @ b[:30]) * rng.standard_normal(n)
    return {
        "X": {"exposure": x, "mediators": M},
        "y": y,
        "truth": {"informative": {"mediators": np.arange(10)}},
    }


class Sobel:
    """Selects each mediator whose Sobel statistic, from regressions without intercepts, is beyond 1.645."""

    def fit(self, X, y):
        """Select among the mediators in ``X`` of the exposure's effect on ``y``."""
        x, M, df = X["exposure"][:, 0], X["mediators"], len(y) - 1
        a = x @ M / (x @ x)
        residuals = M - np.outer(x, a)
        outcome = y - x * (x @ y) / (x @ x)
        squares = np.square(residuals).sum(axis=0)
        b = outcome @ residuals / squares
        var_a, var_b = squares / df / (x @ x), (outcome @ outcome - b**2 * squares) / df / squares
        z = a * b / np.sqrt(a**2 * var_b + b**2 * var_a)
        self.selected_ = {"mediators": np.flatnonzero(np.abs(z) > 1.645)}
