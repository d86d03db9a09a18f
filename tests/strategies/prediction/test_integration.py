"""The basic integrations against references built from their documented definitions."""

from itertools import permutations

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.preprocessing import StandardScaler
from statsmodels.duration.survfunc import SurvfuncRight

from omikit.core.cohort import Modalities

DEFAULTS = ["early", "intermediate", "late"]


def fit_ridge_cv(z, y):
    """The tuned model and its leave-one-out predictions."""
    alphas = z.var(axis=0).sum() * np.logspace(3.5, -0.5, 25)
    model = RidgeCV(alphas, scoring="neg_mean_squared_error", store_cv_results=True).fit(z, y)
    return model, model.cv_results_[:, list(alphas).index(model.alpha_)]


def predict_with_scikit_learn(use, train, y, test):
    scalers = {name: StandardScaler().fit(x) for name, x in train.items()}
    z_train, z_test = ([scalers[name].transform(x) for name, x in cohort.items()] for cohort in (train, test))
    if use == "late":
        models, held_out = zip(*(fit_ridge_cv(z, y) for z in z_train), strict=True)
        stacked = LinearRegression(positive=True).fit(np.transpose(held_out), y)
        return stacked.predict(np.transpose([m.predict(z) for m, z in zip(models, z_test, strict=True)]))
    if use == "early":
        return fit_ridge_cv(np.hstack(z_train), y)[0].predict(np.hstack(z_test))
    norms = [np.linalg.norm(z, 2) for z in z_train]
    z_train, z_test = (
        np.hstack([z / s for z, s in zip(cohort, norms, strict=True)]) for cohort in (z_train, z_test)
    )
    pca = PCA(10, svd_solver="full").fit(z_train)
    return fit_ridge_cv(pca.transform(z_train), y)[0].predict(pca.transform(z_test))


@pytest.mark.parametrize("use", DEFAULTS)
@pytest.mark.parametrize("n", [20, 30, 44, 45, 46, 150])
def test_predict_defaults_match_scikit_learn(draw_cohort, fit_strategy, use, n):
    (train, y), (test, _) = draw_cohort(n), draw_cohort(25, seed=1)
    actual = fit_strategy(use, train, y).predict(Modalities(test))
    np.testing.assert_allclose(actual, predict_with_scikit_learn(use, train, y, test), rtol=0, atol=1e-8)


@pytest.mark.parametrize("use", ["early", "late"])
def test_predict_error_is_bounded_when_features_equal_subjects(draw_cohort, fit_strategy, use):
    test, truth = draw_cohort(500, {"a": 60})
    test = Modalities(test)
    fits = (fit_strategy(use, *draw_cohort(60, {"a": 60}, seed=seed)) for seed in range(200))
    errors = np.array([np.mean((model.predict(test) - truth) ** 2) for model in fits])
    assert errors.max() < 1.7 * np.median(errors)


def test_predict_is_independent_of_cache_and_modality_order(draw_cohort, fit_strategy):
    (train, y), test = draw_cohort(28), Modalities(draw_cohort(25)[0])
    expected = {use: fit_strategy(use, train, y).predict(test).tobytes() for use in DEFAULTS}
    for order in permutations(DEFAULTS):
        X = Modalities(dict(reversed(train.items())))
        fit_strategy(order[-1], X, y[::-1])
        assert {use: fit_strategy(use, X, y).predict(test).tobytes() for use in order} == expected
        assert (
            fit_strategy(order[0], X.copy_for_plugin(y), y).predict(test.copy_for_plugin(y)).tobytes()
            == expected[order[0]]
        )


def test_single_unpenalised_matches_least_squares_with_collinear_columns(draw_cohort, fit_strategy):
    train, y = draw_cohort(40)
    train["c"][:, 2] = train["c"][:, 0] + train["c"][:, 1]
    actual = fit_strategy({"use": "single", "modality": "c", "unpenalised": ["c"]}, train, y).predict(
        Modalities(train)
    )
    np.testing.assert_allclose(
        actual, LinearRegression().fit(train["c"][:, :2], y).predict(train["c"][:, :2])
    )


def test_baseline_predicts_mean_class_shares_or_kaplan_meier(draw_cohort, fit_strategy):
    train, y = draw_cohort(50)
    X = Modalities(train)
    np.testing.assert_allclose(fit_strategy("baseline", X, y).predict(X), y.mean())
    model = fit_strategy("baseline", X, np.repeat([0, 2], [10, 40]), "multiclass")
    np.testing.assert_allclose(model.predict_proba(X), np.tile([0.2, 0.8], (50, 1)))
    assert (model.predict(X) == 2).all()
    y = draw_cohort(50, outcome="survival")[1]
    curve = SurvfuncRight(y["time"], y["event"])
    actual = fit_strategy("baseline", X, y, "survival").predict_survival(X, np.r_[0, curve.surv_times])
    np.testing.assert_allclose(actual[7], np.r_[1, curve.surv_prob], atol=1e-12)
