"""Every built-in metric against an independent implementation."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import assume, given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from sklearn import metrics as sk

from omikit.core.cohort import Cohort, Modalities, Sample
from omikit.core.outcomes import Prediction, make_survival_outcome
from omikit.metrics import BUILT_IN_METRICS


def score_metric(name, y, point=None, times=None, informative=None, **parts):
    cohort = Cohort(Modalities({"a": np.zeros((len(y), 1))}), np.asarray(y))
    sample = Sample(cohort, cohort, informative=informative, times=times)
    return pickle.loads(pickle.dumps(BUILT_IN_METRICS[name])).score(sample, Prediction(point, **parts))


def estimate_censoring_curve(y, time):
    """From scipy's Kaplan-Meier, with each event moved just before any censoring that it ties with."""
    data = stats.CensoredData.right_censored(y["time"] - 1e-6 * y["event"], y["event"])
    return stats.ecdf(data).sf.evaluate(time)


CERTAIN_PROBA = np.array([[1.0, 0], [0, 1]])


def test_score_continuous_matches_scikit_learn():
    y, point = np.random.default_rng(1).normal(size=(2, 50))
    assert score_metric("mse", y, point) == approx(sk.mean_squared_error(y, point))
    assert score_metric("mae", y, point) == approx(sk.mean_absolute_error(y, point))
    assert score_metric("r2", y, point) == approx(sk.r2_score(y, point))


@pytest.mark.parametrize("classes", [2, 4])
def test_score_classes_with_ties_matches_scikit_learn(classes):
    rng = np.random.default_rng(classes)
    proba = rng.dirichlet(np.arange(1, classes + 1), 15)[rng.integers(15, size=300)]
    y, point = rng.multinomial(1, proba).argmax(axis=1), proba.argmax(axis=1)
    y_score = proba[:, 1] if classes == 2 else proba
    assert score_metric("error_rate", y, point) == approx(1 - sk.accuracy_score(y, point))
    assert score_metric("balanced_error", y, point) == approx(1 - sk.balanced_accuracy_score(y, point))
    assert score_metric("auc", y, proba=proba) == approx(sk.roc_auc_score(y, y_score, multi_class="ovr"))
    assert score_metric("brier", y, proba=proba) == approx(sk.brier_score_loss(y, y_score))
    assert score_metric("log_loss", y, proba=proba) == approx(sk.log_loss(y, proba))


@pytest.mark.parametrize("scale", [1e-4, 1, 6])
def test_compute_calibration_slope_recovers_scaled_slope(scale):
    rng = np.random.default_rng(3)
    odds = rng.normal(size=400)
    y = rng.binomial(1, stats.logistic.cdf(2 * odds - 2))
    proba = stats.logistic.cdf(np.outer(odds, [-scale, scale]))
    expected = sm.Logit(y, sm.add_constant(odds)).fit(disp=0).params[1] / scale
    assert score_metric("calibration_slope", y, proba=proba) == approx(expected, rel=1e-7)


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 6), st.integers(0, 9)), min_size=5, max_size=40))
def test_score_survival_matches_direct_sums(rows):
    event, time, risk = map(np.array, zip(*rows, strict=True))
    y, times = make_survival_outcome(event, time), np.array([1.0, 2.5, 4.0])
    pairs = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    assume(pairs[time <= 4].any() and time.max() > 4)
    concordance, before = (1 + np.sign(risk[:, None] - risk)) / 2, estimate_censoring_curve(y, time - 0.1)
    weighted = pairs * ((time <= 4) / before**2)[:, None]
    assert score_metric("c_index", y, risk) == approx(concordance[pairs].mean())
    assert score_metric("uno_c", y, risk, times) == approx(np.average(concordance, weights=weighted))
    assert score_metric("c_index", y, 0 * risk) == approx(0.5)
    curves = np.exp(-np.outer(risk, times) / 10)
    brier_1, brier_2, brier_3 = (
        np.mean(
            s**2 * (event & (time <= t)) / before + (1 - s) ** 2 * (time > t) / estimate_censoring_curve(y, t)
        )
        for t, s in zip(times, curves.T, strict=True)
    )
    area = brier_1 / 2 + 1.5 * (brier_1 + brier_2) / 2 + 1.5 * (brier_2 + brier_3) / 2
    assert score_metric("integrated_brier", y, times=times, survival=curves) == approx(area / 4)


def test_score_survival_weighting_recovers_uncensored_scores():
    rng = np.random.default_rng(4)
    risk, times = rng.normal(size=40_000), np.linspace(0.1, 1, 10)
    time, censor = rng.exponential(np.exp(-risk)), rng.exponential(1, 40_000)
    uncensored, censored = (
        make_survival_outcome(time > 0, time),
        make_survival_outcome(time < censor, np.minimum(time, censor)),
    )
    parts = {"point": risk, "times": times, "survival": np.exp(-np.outer(np.exp(risk), times))}
    assert score_metric("c_index", uncensored, risk) == approx(
        (1 - stats.kendalltau(time, risk).statistic) / 2
    )
    for name in ("uno_c", "integrated_brier"):
        assert score_metric(name, censored, **parts) == approx(
            score_metric(name, uncensored, **parts), abs=0.003
        )


def test_score_selection_matches_by_modality():
    truth, selected = {"a": np.arange(4), "b": np.arange(1)}, {"c": [0], "a": [3, 3, 9, 0]}
    values = [
        score_metric(name, [0.0], informative=truth, selected=selected) for name in ("selected", "tpr", "fdp")
    ]
    assert values == [4, 0.4, 0.5]
    assert score_metric("fdp", [0.0], informative=truth, selected={}) == 0


@pytest.mark.parametrize(
    ("name", "y", "parts", "message"),
    [
        ("r2", [1.0, 1.0], {"point": np.zeros(2)}, "same outcome"),
        ("mse", [1.0], {"point": np.array([np.inf])}, "not a finite number"),
        ("auc", [1, 1], {"proba": CERTAIN_PROBA}, "one class"),
        ("auc", [0, 1], {}, "predict_proba"),
        ("calibration_slope", [0, 1], {"proba": CERTAIN_PROBA}, "do not overlap"),
        ("calibration_slope", [0, 1], {"proba": np.full((2, 2), 0.5)}, "constant"),
        ("c_index", make_survival_outcome([0, 0], [1, 2]), {"point": np.zeros(2)}, "outlasts"),
        (
            "integrated_brier",
            make_survival_outcome([1, 0], [1, 2]),
            {"survival": CERTAIN_PROBA, "times": np.array([1, 3])},
            "horizon",
        ),
        ("tpr", [0.0], {"selected": {}, "informative": {}}, "no feature is informative"),
        ("fdp", [0.0], {"selected": {}}, "do not say"),
    ],
)
def test_score_undefined_raises_reason(name, y, parts, message):
    with pytest.raises(ValueError, match=message):
        score_metric(name, y, **parts)
