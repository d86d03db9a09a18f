import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from omikit.core.cohort import Modalities
from omikit.core.outcomes import make_survival_outcome
from omikit.strategies import define_strategy

OUTCOMES = ["continuous", "binary", "multiclass", "survival"]
CASES = [
    pytest.param(entry, outcome, id=f"{'-'.join(map(str, entry.values()))}-{outcome}")
    for entry, outcomes in [
        *(({"use": use}, OUTCOMES) for use in ("single", "early", "intermediate", "late", "multi_penalty")),
        ({"use": "early", "learner": "lasso"}, OUTCOMES),
        ({"use": "late", "combine": "mean"}, OUTCOMES),
        ({"use": "late", "combine": "vote", "learner": "sparse_pls"}, OUTCOMES[1:3]),
        ({"use": "cooperative", "rho": [0, 1]}, OUTCOMES[:1]),
        ({"use": "diablo", "keep": 3}, OUTCOMES[:3]),
    ]
    for outcome in outcomes
]


def collect_predictions(model, arrays):
    """Return every prediction of ``model`` for ``arrays``, with one row for each subject."""
    X = Modalities(arrays)
    parts = [model.predict(X)]
    if hasattr(model, "predict_proba"):
        parts.append(model.predict_proba(X))
        np.testing.assert_allclose(parts[-1].sum(axis=1), 1)
    if hasattr(model, "predict_survival"):
        parts.append(model.predict_survival(X, np.array([1.0, 4.0, 1e3])))
    return np.column_stack(parts)


def compute_error(model, X, y, outcome):
    actual = model.predict(X)
    if outcome == "survival":
        earlier = y["event"][:, None] & (y["time"][:, None] < y["time"])
        return (1 - np.sign(actual[:, None] - actual)[earlier].mean()) / 2
    return np.mean((actual - y) ** 2 if outcome == "continuous" else actual != y)


@pytest.mark.parametrize(("entry", "outcome"), CASES)
def test_predict_beats_baseline_and_ignores_other_test_subjects(draw_cohort, fit_strategy, entry, outcome):
    (train, y), (test, truth) = draw_cohort(70, outcome=outcome), draw_cohort(300, outcome=outcome)
    train["a"][::7, 2] = train["b"][:6] = test["a"][::3, 1] = test["b"][::4] = np.nan
    model, baseline = fit_strategy(entry, train, y, outcome), fit_strategy("baseline", train, y, outcome)
    X = Modalities(test)
    assert compute_error(model, X, truth, outcome) < 0.9 * compute_error(baseline, X, truth, outcome)
    before = collect_predictions(model, test)
    changed = {name: np.vstack([x[:5], 100 * x[5:9], np.nan * x[:1]]) for name, x in test.items()}
    after = collect_predictions(model, changed)
    assert np.isfinite(after).all()
    np.testing.assert_allclose(after[:5], before[:5], atol=1e-10)
    np.testing.assert_array_equal(collect_predictions(model, test), before)


@pytest.mark.parametrize(("entry", "outcome"), CASES)
def test_predict_without_signal_does_not_beat_baseline(draw_cohort, fit_strategy, entry, outcome):
    gains = []
    for seed in range(5):
        sizes = {"a": 6, "b": 2}
        (train, y), (test, truth) = (draw_cohort(n, sizes, outcome, seed, signal=0) for n in (60, 300))
        baseline_error, error = (
            compute_error(fit_strategy(candidate, train, y, outcome), Modalities(test), truth, outcome)
            for candidate in ("baseline", entry)
        )
        gains.append(baseline_error - error)
    assert np.mean(gains) <= 3.75 * np.std(gains, ddof=1) / np.sqrt(5)  # t, 4 df, at 1%


@pytest.mark.parametrize(("entry", "outcome"), CASES)
def test_fit_degenerate_features_gives_finite_predictions(draw_cohort, fit_strategy, entry, outcome):
    train, y = draw_cohort(20, {"a": 25, "b": 2}, outcome)
    cohorts = [draw_cohort(10, outcome=outcome), draw_cohort(20, {"a": 1}, outcome)]
    cohorts.append(({"a": np.full((20, 25), 0.1), "b": np.full((20, 2), np.nan)}, y))
    ordered = -y["time"] if outcome == "survival" else y
    cohorts.append(({"a": train["a"], "b": np.column_stack([ordered, np.full(20, 7.3)])}, y))
    is_outlier = np.arange(20) == 3
    rare_outcomes = {
        "continuous": np.ones(20),
        "survival": make_survival_outcome(is_outlier, np.arange(1, 21)),
    }
    cohorts.append(
        (
            train,
            rare_outcomes.get(outcome, np.where(is_outlier, y.max(), y % y.max()) if y.dtype == int else y),
        )
    )
    for arrays, y in cohorts:
        assert np.isfinite(collect_predictions(fit_strategy(entry, arrays, y, outcome), arrays)).all()


@pytest.mark.parametrize("learner", ["ridge", "lasso"])
@pytest.mark.parametrize("outcome", OUTCOMES[1:])
def test_fit_separation_by_unpenalised_feature_stays_finite(draw_cohort, fit_strategy, learner, outcome):
    train, y = draw_cohort(20, {"a": 5, "c": 1}, outcome)
    train["c"][:, 0] = -y["time"] if outcome == "survival" else y
    model = fit_strategy({"use": "early", "learner": learner, "unpenalised": ["c"]}, train, y, outcome)
    assert np.isfinite(collect_predictions(model, train)).all()
    assert compute_error(model, Modalities(train), y, outcome) < 0.05


def test_fit_degenerate_cohort_raises_reason(draw_cohort, fit_strategy):
    train, y = draw_cohort(20)
    with pytest.raises(ValueError, match="no events"):
        fit_strategy("early", train, make_survival_outcome(np.zeros(20), np.arange(20)), "survival")
    with pytest.raises(ValueError, match="same class"):
        fit_strategy("late", train, np.zeros(20, int), "binary")
    with pytest.raises(ValueError, match="30 unpenalised features are too many for 20"):
        fit_strategy({"use": "early", "unpenalised": ["a"]}, train, y)


def test_predict_uses_training_transforms_and_imputation(fit_strategy):
    rng = np.random.default_rng(0)
    counts, beta, y = (
        rng.poisson(20, (60, 5)).astype(float),
        rng.uniform(0.01, 0.99, (60, 4)),
        rng.normal(size=40),
    )
    counts[::6, 1] = beta[::7] = np.nan
    X = Modalities({"c": counts, "m": beta}, {"c": "counts", "m": "beta"})
    train, test = X.select_subjects(np.arange(40)), X.select_subjects(np.arange(40, 60))
    transformed = np.hstack([np.log2(1 + counts), np.log2(beta / (1 - beta))])
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), Ridge(40 * 0.2)).fit(transformed[:40], y)
    actual = fit_strategy({"use": "early", "penalty": 0.2}, train, y).predict(test)
    np.testing.assert_allclose(actual, pipeline.predict(transformed[40:]))
    np.testing.assert_allclose(
        test.standardised("c", train), pipeline[:2].transform(transformed[40:])[:, :5], atol=1e-12
    )


def test_fit_single_and_multi_penalty_discount_noise_modality(draw_cohort, fit_strategy):
    (train, y), (test, truth) = draw_cohort(100, {"a": 200, "b": 6}), draw_cohort(500, {"a": 200, "b": 6})
    train["a"][:, :4], X = train["a"][::-1, :4].copy(), Modalities(test)
    actual = fit_strategy("single", train, y).predict(X)
    np.testing.assert_array_equal(
        actual, fit_strategy({"use": "single", "modality": "b"}, train, y).predict(X)
    )
    early, multi = (
        compute_error(fit_strategy(use, train, y), X, truth, "continuous")
        for use in ("early", "multi_penalty")
    )
    assert multi < 0.8 * early


@pytest.mark.parametrize(("entry", "outcome"), [case for case in CASES if case.values[1] == "continuous"])
def test_fit_wide_data_bounds_peak_memory(draw_cohort, entry, outcome):
    small, (train, y) = draw_cohort(20), draw_cohort(20, {"a": 4000, "b": 2000})
    definition = define_strategy(entry, outcome, list(train), Path())
    definition.build_estimator(0).fit(Modalities(small[0]), small[1])
    tracemalloc.start()
    definition.build_estimator(0).fit(Modalities(train), y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 20 * 6000 * 8
