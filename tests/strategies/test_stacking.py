import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize, nnls
from statsmodels.duration.hazard_regression import PHReg

from omikit.strategies.families import Categorical, Cox, Gaussian
from omikit.strategies.stacking import fit_stacking_weights


@given(st.integers(0, 10**6), st.integers(1, 8), st.integers(4, 30))
def test_fit_stacking_weights_matches_scipy(seed, model_count, n):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=n)
    held_out = (
        rng.normal(size=(model_count, 1)) * y + rng.normal(size=(model_count, n))
    ) * 10 ** rng.uniform(-3, 3, (model_count, 1))
    weights, intercept = fit_stacking_weights(Gaussian(y), held_out)
    min_norm = nnls((held_out - held_out.mean(axis=1, keepdims=True)).T, y - y.mean())[1]
    assert (weights >= 0).all()
    assert np.linalg.norm(y - intercept - weights @ held_out) == pytest.approx(min_norm, abs=1e-6)


def test_fit_stacking_weights_is_optimal_for_classes_and_survival(draw_cohort):
    arrays, y = draw_cohort(80, outcome="survival")
    risks = np.array([arrays["a"][:, 0], arrays["b"][:, 1], -arrays["c"][:, 0]])
    expected = PHReg(y["time"], risks[:2].T, y["event"]).fit().params
    np.testing.assert_allclose(fit_stacking_weights(Cox(y), risks)[0], [*expected, 0], atol=1e-4)
    y, shares = (
        draw_cohort(80, outcome="binary")[1],
        1 / (1 + np.exp(risks.mean(axis=1, keepdims=True) - risks)),
    )
    members = np.vstack([shares, np.full(80, y.mean())])
    constraint = {"type": "eq", "fun": lambda w: w.sum() - 1}
    best = minimize(
        lambda w: ((w @ members - y) ** 2).sum(),
        np.ones(4) / 4,
        bounds=[(0, 1)] * 4,
        constraints=constraint,
        tol=1e-12,
    )
    np.testing.assert_allclose(
        fit_stacking_weights(Categorical(y), np.stack([1 - shares, shares], axis=2))[0], best.x[:3], atol=1e-5
    )
