import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from statsmodels.duration.hazard_regression import PHReg

from omikit.core.cohort import Modalities
from omikit.strategies.families import create_family
from omikit.strategies.learners import penalised
from omikit.strategies.learners.lasso import CoordinateDescent
from omikit.strategies.predictors import Predictors

OUTCOMES = ["continuous", "binary", "multiclass", "survival"]
L1_RATIOS = {"ridge": 0.0, "elastic_net": 0.5, "lasso": 1.0}


def get_coefficients(model):
    linear = model.model_.linear
    return np.hstack([linear.coefficients[name] for name in sorted(linear.coefficients)])


def compute_gradient(model, z, y, outcome):
    """Return the gradient of the mean loss of ``model``, computed independently of the solvers."""
    beta = get_coefficients(model)
    if outcome == "survival":
        return -PHReg(y["time"], z, y["event"], ties="breslow").score(beta[0])[None] / len(y)
    eta = z @ beta.T + model.model_.linear.intercept
    if outcome == "multiclass":
        residuals = softmax(eta, axis=1) - np.eye(3)[y]
    else:
        residuals = (expit(eta) if outcome == "binary" else eta) - y[:, None]
    np.testing.assert_allclose(residuals.mean(axis=0), 0, atol=1e-6)
    return residuals.T @ z / len(y)


def build_reference(outcome, l1_ratio, penalty, n):
    if outcome == "continuous":
        return (
            ElasticNet(penalty, l1_ratio=l1_ratio, tol=1e-12, max_iter=10**5)
            if l1_ratio
            else Ridge(n * penalty)
        )
    options = {
        "solver": "saga" if l1_ratio else "newton-cg",
        "tol": 1e-9,
        "max_iter": 10**4,
        "random_state": 0,
    }
    return LogisticRegression(C=1 / (n * penalty), l1_ratio=l1_ratio, **options)


@pytest.mark.parametrize("outcome", OUTCOMES)
@pytest.mark.parametrize("learner", L1_RATIOS)
@pytest.mark.parametrize(
    ("n", "options"), [(35, {"penalty": 0.02}), (90, {}), (40, {"penalty": 0.05, "unpenalised": ["c"]})]
)
def test_fit_satisfies_optimality_conditions(
    draw_cohort, fit_strategy, standardise, outcome, learner, n, options
):
    train, y = draw_cohort(n, outcome=outcome)
    model = fit_strategy({"use": "early", "learner": learner, **options}, train, y, outcome)
    beta, l1_ratio = get_coefficients(model), L1_RATIOS[learner]
    penalty = model.model_.penalty * (np.arange(45) < (42 if "unpenalised" in options else 45))
    smooth = compute_gradient(model, standardise(train), y, outcome) + penalty * (1 - l1_ratio) * beta
    assert beta.any()
    assert np.abs(smooth + penalty * l1_ratio * np.sign(beta))[beta != 0].max() < 1e-6
    assert (np.abs(smooth) <= penalty * l1_ratio + 1e-6)[beta == 0].all()
    if l1_ratio:
        np.testing.assert_array_equal(model.selected_["a"], np.flatnonzero(beta[:, :30].any(axis=0)))


@pytest.mark.parametrize("learner", L1_RATIOS)
@pytest.mark.parametrize("seed", range(8))
def test_fit_is_optimal_with_singleton_class(draw_cohort, fit_strategy, learner, seed):
    train, y = draw_cohort(10, {"a": 3}, seed=seed)[0], np.array([1, 2, 1, 2, 2, 0, 2, 1, 2, 1])
    model = fit_strategy({"use": "early", "learner": learner}, train, y, "multiclass")
    assert np.abs(model.model_.linear.intercept).max() < 50
    np.testing.assert_allclose(
        model.predict_proba(Modalities(train)).mean(axis=0), [0.1, 0.4, 0.5], atol=1e-6
    )


@pytest.mark.parametrize("outcome", OUTCOMES[:3])
@pytest.mark.parametrize("learner", L1_RATIOS)
def test_fit_and_validation_match_scikit_learn(draw_cohort, fit_strategy, standardise, outcome, learner):
    train, y = draw_cohort(40, outcome=outcome)
    entry = {"use": "early", "learner": learner, "penalty": 0.08} | (
        {} if L1_RATIOS[learner] else {"tuning": "folds"}
    )
    model, z = fit_strategy(entry, train, y, outcome), standardise(train)
    method = "predict" if outcome == "continuous" else "predict_proba"
    expected = getattr(build_reference(outcome, L1_RATIOS[learner], 0.08, 40).fit(z, y), method)(z)
    np.testing.assert_allclose(getattr(model, method)(Modalities(train)), expected, atol=1e-5)
    folds = PredefinedSplit(np.arange(40) % 5)
    held_out = cross_val_predict(
        build_reference(outcome, L1_RATIOS[learner], 0.08, 32), z, y, cv=folds, method=method
    )
    np.testing.assert_allclose(model.model_.validation.responses, held_out, atol=0.02)


@pytest.mark.parametrize("n", [40, 90])
def test_tune_penalty_early_stop_matches_full_path(draw_cohort, monkeypatch, n):
    def tune_lasso():
        predictors, family = Predictors.from_names(X, X), create_family(y)
        solver = CoordinateDescent(predictors, family, l1_ratio=1.0)
        return penalised.tune_penalty(solver, solver.build_grid())

    arrays, y = draw_cohort(n, {"a": 60, "b": 20}, "survival")
    X = Modalities(arrays)
    truncated = tune_lasso()
    monkeypatch.setattr(penalised, "MAX_LOSS_INCREASE", np.inf)
    complete = tune_lasso()
    assert len(truncated.losses) < len(complete.losses) == 50
    assert (
        truncated.penalty == complete.penalty
        and truncated.responses.tobytes() == complete.responses.tobytes()
    )
