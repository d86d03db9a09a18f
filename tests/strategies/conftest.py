from pathlib import Path

import numpy as np
import pytest

from omikit.core.cohort import Modalities
from omikit.core.outcomes import make_survival_outcome
from omikit.strategies import define_strategy


@pytest.fixture(scope="session")
def draw_cohort():
    """Draw modalities whose first four features follow one factor, and an outcome (tied, for survival)."""

    def draw_cohort(n, features=None, outcome="continuous", seed=0, signal=1.0):
        rng = np.random.default_rng([seed, n])
        factor = rng.normal(size=(n, 1))
        sizes = features or {"a": 30, "b": 12, "c": 3}
        arrays = {
            m: 5 + 2 * (rng.normal(size=(n, p)) + factor * (np.arange(p) < 4)) for m, p in sizes.items()
        }
        y = signal * factor[:, 0] + 0.7 * rng.normal(size=n)
        return arrays, {
            "continuous": 3 + y,
            "binary": (y > 0.2).astype(int),
            "multiclass": np.digitize(y, [-0.4, 0.5]),
            "survival": make_survival_outcome(rng.random(n) < 0.7, np.ceil(5 * np.exp(-y))),
        }[outcome]

    return draw_cohort


@pytest.fixture(scope="session")
def fit_strategy():
    def fit_strategy(entry, X, y, outcome="continuous"):
        X = X if isinstance(X, Modalities) else Modalities(X)
        return define_strategy(entry, outcome, list(X), Path()).build_estimator(0).fit(X, y)

    return fit_strategy


@pytest.fixture(scope="session")
def standardise():
    def standardise_arrays(arrays):
        x = np.hstack(list(arrays.values()))
        return (x - x.mean(axis=0)) / x.std(axis=0)

    return standardise_arrays
