"""The oracle is the conditional law of the outcome given the features."""

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, stats

from omikit.core.outcomes import Prediction
from omikit.metrics import BUILT_IN_METRICS
from omikit.simulate.mechanism import compute_survival_times
from omikit.simulate.response import OutcomeModel


@pytest.mark.parametrize("signal", ["shared", "specific"])
@pytest.mark.parametrize("dependence", [0, 0.6, 1])
def test_draw_sample_oracle_equals_gaussian_conditioning(draw_sample, signal, dependence):
    informative, noise, weights = {"a": 7, "b": 1, "c": 0}, {"a": 0.5, "b": 0, "c": 0}, [3, 1, 2]
    settings = {"informative": informative, "noise": noise, "weights": dict(zip("abc", weights, strict=True))}
    settings |= {"signal": signal, "dependence": dependence, "missing": 0.2, "absent": 0.2}
    sample, binary = draw_sample(**settings), draw_sample(outcome="binary", prevalence=0.3, **settings)
    # The factors in the order: common or private, modality, k.
    prior = np.eye(12)
    prior[:6, :6] = np.kron(dependence + (1 - dependence) * np.eye(3), np.eye(2))
    effect = np.kron([1, 0] if signal == "shared" else [0, 1], np.repeat(weights, 2))
    effect = effect * np.sqrt(0.5 / (effect @ prior @ effect))
    loadings = np.zeros((8, 2, 3, 2))
    for row, (m, j) in enumerate([*((0, j) for j in range(7)), (1, 0)]):
        loadings[row, :, m, j % 2] = [(1, 1), (1, -1), (-1, -1), (-1, 1)][j // 2]
    loadings = 0.7 / np.sqrt(2) * loadings.reshape(8, 12)
    covariance = loadings @ prior @ loadings.T + np.diag([1.01] * 7 + [0.51])
    for subject, x in enumerate(np.hstack([sample.test.X["a"][:, :7], sample.test.X["b"][:, :1]])):
        observed = ~np.isnan(x)
        outcome_covariance = (loadings @ prior @ effect)[observed]
        slopes = np.linalg.solve(covariance[observed][:, observed], outcome_covariance)
        conditional = stats.norm(slopes @ x[observed], np.sqrt(1 - slopes @ outcome_covariance))
        assert sample.oracle.point[subject] == approx(slopes @ x[observed], abs=1e-12)
        assert binary.oracle.proba[subject, 1] == approx(conditional.sf(stats.norm.isf(0.3)), abs=1e-12)


def test_draw_sample_oracle_with_interaction_equals_best_quadratic(draw_sample):
    settings = {"features": dict.fromkeys("abc", 1), "informative": 1, "rank": 1, "loading": 0.95}
    sample = draw_sample(test_subjects=200_000, interaction=0.8, dependence=0.9, r2=1, **settings)
    x = np.column_stack([np.ones(200_000), *sample.test.X.values()])
    design = np.column_stack([x[:, i] * x[:, j] for i in range(4) for j in range(i + 1)])
    fitted, exact = np.linalg.lstsq(design, np.column_stack([sample.test.y, sample.oracle.point]))[0].T
    assert exact == approx(fitted, abs=0.01)


@pytest.mark.parametrize("r2", [0.1, 0.5, 0.99])
def test_predict_oracle_survival_equals_integral(r2):
    model = OutcomeModel("survival", r2, horizon=2.0).calibrate_constants()
    curve = model.predict_oracle(np.array([0.3]), 0.6).survival[0]
    signal = stats.norm(0.3, np.sqrt(0.6))

    def compute_survival(g):
        return np.exp(-compute_survival_times(2.0) * model.event_rate * np.exp(model.log_hazard_ratio * g))

    assert curve == approx(
        integrate.quad_vec(lambda g: compute_survival(g) * signal.pdf(g), -6, 6)[0], abs=2e-5
    )


def test_draw_sample_oracle_is_calibrated_for_classes_and_survival(draw_sample):
    settings = {"test_subjects": 30_000, "informative": 3, "r2": 0.8, "missing": 0.3}
    classes = draw_sample(outcome="multiclass", classes=4, **settings)
    survival = draw_sample(outcome="survival", censoring=0, **settings)
    for observed, predicted in (
        (classes.test.y[:, None] == np.arange(4), classes.oracle.proba),
        (survival.test.y["time"][:, None] > survival.times, survival.oracle.survival),
    ):
        for group in np.array_split(np.argsort(predicted[:, 0]), 3):
            assert observed[group].mean(axis=0) == approx(predicted[group].mean(axis=0), abs=0.017)


def test_balanced_error_of_oracle_upweights_rare_class(draw_sample):
    sample = draw_sample(outcome="binary", prevalence=0.1, test_subjects=20_000)
    metric, probability = BUILT_IN_METRICS["balanced_error"], sample.oracle.proba[:, 1]
    threshold_errors = [
        metric.score(sample, Prediction((probability > threshold).astype(int)))
        for threshold in (0.03, 0.25, 0.5)
    ]
    assert metric.score(sample, sample.oracle) < min(threshold_errors)


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ({"noise": 1, "missing": 0.1, "absent": 0.1, "marginal": "beta", "interaction": 0.5}, "oracle"),
        ({"informative": {"a": 0}, "marginal": {"a": "counts"}, "module_correlation": 0.5}, "oracle"),
        *(({"marginal": assay}, "bound") for assay in ("counts", "genotype", "clinical")),
        *(({setting: 0.1}, "bound") for setting in ("batch", "test_shift", "outliers")),
        ({"outcome": "binary", "interaction": 0.5}, "bound"),
    ],
)
def test_build_mechanisms_calls_inexact_oracle_a_bound(build_mechanism, settings, kind):
    assert build_mechanism(**settings).oracle == kind


def test_draw_sample_bound_uses_undistorted_values(draw_sample):
    distorted = draw_sample(marginal="counts", batch=1, test_shift=1, outliers=0.1, missing=0.2)
    assert np.array_equal(distorted.oracle.point, draw_sample(missing=0.2).oracle.point)
