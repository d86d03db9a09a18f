"""Each setting does what it says, measured on the data, and leaves the others alone."""

from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg

from omikit import simulate
from omikit.core.outline import Evaluation
from omikit.errors import InputError
from omikit.utils.caching import LastValueCache

N = 20_000
# With such loadings the factors can be read off the features.
HIGH_LOADING = {"n": N, "loading": 0.999}


def extract_factors(x):
    """Return the two common and the two private factors, from the first four features of ``x``."""
    return (x[:, :2] + x[:, 2:4]) / np.sqrt(2), (x[:, :2] - x[:, 2:4]) / np.sqrt(2)


def fit_regression(design, y):
    """Return the least-squares coefficients of ``y`` on ``design``, and R squared."""
    coefficients = np.linalg.lstsq(design, y)[0]
    return coefficients, 1 - np.var(y - design @ coefficients) / np.var(y)


def compute_correlation(a, b):
    """Return the Pearson correlation of ``a`` and ``b``."""
    return np.corrcoef(a, b)[0, 1]


@pytest.mark.parametrize("dependence", [0, 0.3, 1])
def test_draw_sample_dependence_correlates_only_common_factors(draw_sample, dependence):
    sample = draw_sample(dependence=dependence, **HIGH_LOADING)
    (common_a, private_a), (common_b, private_b) = (
        extract_factors(sample.train.X["a"]),
        extract_factors(sample.train.X["b"]),
    )
    assert compute_correlation(common_a[:, 0], common_b[:, 0]) == approx(dependence, abs=0.025)
    assert compute_correlation(private_a[:, 0], private_b[:, 0]) == approx(0, abs=0.025)
    assert sample.realised["dependence"] == approx(dependence, abs=0.015)


@pytest.mark.parametrize("signal", ["shared", "specific"])
@pytest.mark.parametrize("overrides", [{}, {"dependence": 0.9}, {"weights": {"a": 3, "c": 0}}, {"r2": 0.1}])
def test_draw_sample_outcome_follows_weighted_factors(draw_sample, signal, overrides):
    train = draw_sample(signal=signal, **HIGH_LOADING, **overrides).train
    design = np.hstack([extract_factors(x)[signal == "specific"] for x in train.X.values()])
    coefficients, r2 = fit_regression(design, train.y)
    weights = np.repeat([overrides.get("weights", {}).get(name, 1) for name in "abc"], 2)
    assert r2 == approx(overrides.get("r2", 0.5), abs=0.015)
    assert train.y.var() == approx(1, abs=0.03)
    assert coefficients == approx(weights * coefficients.sum() / weights.sum(), abs=0.04)


def test_draw_sample_interaction_takes_share_of_linear_signal(draw_sample):
    train = draw_sample(interaction=0.6, r2=0.8, **HIGH_LOADING).train
    a, b, c = (extract_factors(x)[1][:, 0] for x in train.X.values())
    linear = np.hstack(list(train.X.values()))
    assert fit_regression(linear, train.y)[1] == approx(0.8 * 0.4, abs=0.02)
    assert fit_regression(np.column_stack([linear, a * b, a * c, b * c]), train.y)[1] == approx(0.8, abs=0.02)


def test_draw_sample_covariance_matches_settings(draw_sample):
    sample = draw_sample(n=N, features={"a": 15}, informative=12, rank=3, loading=0.6, noise=0.5)
    loading_products = np.kron([[1, 0, -1, 0], [0, 1, 0, -1], [-1, 0, 1, 0], [0, -1, 0, 1]], np.eye(3))
    expected = 1.5 * np.eye(15)
    expected[:12, :12] += 0.36 * (loading_products - np.eye(12))
    assert np.cov(sample.train.X["a"].T) == approx(expected, abs=0.05)
    assert sample.informative["a"].tolist() == list(range(12))


def test_draw_sample_modality_without_informative_features_is_noise(draw_sample):
    X, y = (train := draw_sample(n=N, informative={"a": 0}).train).X, train.y
    assert fit_regression(X["a"], y)[1] < 0.002
    assert fit_regression(X["a"], X["b"][:, 0])[1] < 0.002


def test_draw_sample_modules_correlate_uninformative_features(draw_sample):
    x = draw_sample(n=N, informative=4, module_size=3, module_correlation=0.6).train.X["a"]
    module = np.arange(8) // 3
    expected = 0.6 * (module[:, None] == module) + 0.4 * np.eye(8)
    assert np.cov(x.T)[4:] == approx(np.hstack([np.zeros((8, 4)), expected]), abs=0.04)


def test_draw_sample_marginals_hold_under_noise(draw_sample):
    marginal = {"a": "counts", "b": "beta", "c": "genotype", "d": "clinical"}
    X = draw_sample(n=N, features=dict.fromkeys("abcd", 8), marginal=marginal, noise=1).train.X
    for column, mean in ((0, 5), (6, 1000)):
        distribution, grid = stats.nbinom(5, 5 / (5 + mean)), np.arange(5 * mean)
        assert stats.ecdf(X["a"][:, column]).cdf.evaluate(grid) == approx(distribution.cdf(grid), abs=0.012)
    assert stats.kstest(np.log(X["b"][:, 0] / (1 - X["b"][:, 0])), stats.norm(-3).cdf).statistic < 0.012
    assert np.bincount(X["c"][:, 2].astype(int)) / N == approx(stats.binom(2, 0.2).pmf([0, 1, 2]), abs=0.01)
    assert set(X["d"][:, 1]) == {0, 1}
    assert X["d"][:, 0].var() == approx(1, abs=0.03)
    assert X.marginals == marginal | {"d": "gaussian"}
    assert compute_correlation(X["a"][:, 0], X["b"][:, 0]) > 0.03


def test_draw_sample_batch_shift_is_same_in_training_and_test(draw_sample):
    clean, batched = draw_sample(n=2000), draw_sample(n=2000, batch={"a": 0.25})
    shifts = np.vstack([batched.train.X["a"] - clean.train.X["a"], batched.test.X["a"] - clean.test.X["a"]])
    assert np.abs(shifts) == approx(0.5)
    assert np.linalg.matrix_rank(shifts, 1e-8) == 1
    assert np.mean(shifts[:, 0] > 0) == approx(0.5, abs=0.04)
    assert np.array_equal(batched.train.X["b"], clean.train.X["b"])


@pytest.mark.parametrize("confounding", [0, 0.6, 1])
def test_draw_sample_confounding_affects_only_training(draw_sample, confounding):
    sizes = {"n": 5000, "test_subjects": 5000, "outcome": "binary"}
    clean, batched = draw_sample(**sizes), draw_sample(batch=1, confounding=confounding, **sizes)
    for before, after, expected in ((clean.train, batched.train, confounding), (clean.test, batched.test, 0)):
        assert abs(compute_correlation((after.X["a"] - before.X["a"])[:, 0], after.y)) == approx(
            expected, abs=0.04
        )


def test_draw_sample_test_shift_affects_only_test_set(draw_sample, get_cohort_bytes):
    clean, shifted = draw_sample(), draw_sample(test_shift=0.7)
    differences = shifted.test.X["a"] - clean.test.X["a"]
    assert get_cohort_bytes(shifted.train) == get_cohort_bytes(clean.train)
    assert differences == approx(np.tile(0.7 * np.sign(differences[0]), (40, 1)))


def test_draw_sample_outlier_share_matches_setting(draw_sample):
    differences = draw_sample(n=5000, outliers=0.1).train.X["a"] - draw_sample(n=5000).train.X["a"]
    values, counts = np.unique(differences.round(9), return_counts=True)
    assert values.tolist() == [-6, 0, 6]
    assert counts / differences.size == approx([0.05, 0.9, 0.05], abs=0.004)


def test_draw_sample_missingness_matches_settings(draw_sample):
    clean, X = draw_sample(n=5000).train.X, draw_sample(n=5000, missing={"a": 0.2}, absent={"b": 0.3}).train.X
    a, b = np.isnan(X["a"]), np.isnan(X["b"])
    assert a.mean() == approx(0.2, abs=0.006)
    assert b.all(axis=1).mean() == b.any(axis=1).mean() == approx(0.3, abs=0.02)
    assert np.array_equal(X["a"][~a], clean["a"][~a])
    assert np.array_equal(X["c"], clean["c"])


@pytest.mark.parametrize("overrides", [{}, {"r2": 0}, {"r2": 0.95}, {"r2": 0.9, "interaction": 0.8}])
def test_draw_sample_outcome_is_calibrated_for_any_signal(draw_sample, overrides):
    settings = {"n": 2 * N, "features": {"a": 1, "b": 1, "c": 1}, "informative": 1} | overrides
    assert draw_sample(outcome="binary", prevalence=0.15, **settings).train.y.mean() == approx(
        0.15, abs=0.006
    )
    y = draw_sample(outcome="multiclass", classes=[0.6, 0.3, 0.1], **settings).train.y
    assert np.bincount(y) / len(y) == approx([0.6, 0.3, 0.1], abs=0.008)
    assert draw_sample(outcome="survival", censoring=0.7, **settings).train.y["event"].mean() == approx(
        0.3, abs=0.008
    )
    y = draw_sample(outcome="survival", censoring=0, **settings).train.y
    assert y["event"].all()
    assert np.mean(y["time"] > 1) == approx(0.5, abs=0.008)


def test_draw_sample_survival_has_expected_hazard_ratio(draw_sample):
    train = draw_sample(outcome="survival", features={"a": 8}, r2=0.4, **HIGH_LOADING | {"n": 3000}).train
    signal = extract_factors(train.X["a"])[0].sum(axis=1, keepdims=True) / np.sqrt(2)
    fit = PHReg(train.y["time"], signal, train.y["event"]).fit()
    assert fit.params[0] == approx(np.sqrt(np.pi**2 / 6 * 0.4 / 0.6), abs=3 * fit.bse[0])


BASE_SETTINGS = {"outcome": "survival", "missing": 0.1, "absent": 0.1, "batch": 0.1, "n": 10_000}


@pytest.mark.parametrize(
    "change",
    [
        {"features": {"a": 30, "b": 10, "c": 9}},
        {"informative": 2},
        {"rank": 5},
        {"dependence": 0.9},
        {"loading": 0.2},
        {"signal": "specific"},
        {"weights": {"a": 10}},
        {"interaction": 0.5},
        {"r2": 0.2},
        {"censoring": 0.6},
        {"module_correlation": 0.5, "module_size": 2},
        {"marginal": "counts"},
        {"noise": 2},
        {"batch": 2},
        {"confounding": 1},
        {"test_shift": 1},
        {"outliers": 0.2},
        {"missing": 0.4},
        {"absent": 0.4},
    ],
    ids=lambda change: next(iter(change)),
)
def test_build_mechanisms_one_setting_changes_no_other(build_mechanism, change):
    before, after = build_mechanism(**BASE_SETTINGS), build_mechanism(**BASE_SETTINGS | change)
    assert {key for key in after.settings if after.settings[key] != before.settings[key]} == set(change)
    assert after.draw_sample(1, 1, LastValueCache()).realised == approx(after.nominal, abs=0.016)


@pytest.mark.parametrize("outcome", ["continuous", "binary", "multiclass", "survival"])
@pytest.mark.parametrize(
    "extreme_settings",
    [
        {"n": 2, "test_subjects": 2, "features": {"a": 1}, "informative": 1},
        {"r2": 0, "dependence": 0, "informative": 0, "loading": 0},
        {"r2": 0.99, "dependence": 1, "loading": 0.999, "rank": 100},
        {"noise": 1e6, "batch": 1e6, "outliers": 1, "marginal": {"a": "beta", "b": "counts"}},
        {"missing": 0.999, "absent": 0.999, "interaction": 1, "rank": 1},
    ],
)
@pytest.mark.filterwarnings("error")
def test_draw_sample_is_finite_at_extreme_settings(draw_sample, outcome, extreme_settings):
    sample = draw_sample(outcome=outcome, **extreme_settings)
    y = sample.train.y["time"] if outcome == "survival" else sample.train.y
    predictions = (sample.oracle.point, sample.oracle.proba, sample.oracle.survival)
    for values in (y, list(sample.realised.values()), *predictions):
        assert values is None or np.isfinite(values).all()
    assert not any(np.isinf(x).any() for x in sample.train.X.values())


def test_build_mechanisms_defaults_fit_small_modalities():
    settings = [{"features": {"clinical": 3, "rna": 500}}, {"features": 70, "informative": {"rna": "all"}}]
    first, second = simulate.build_mechanisms(settings, Evaluation(), Path())
    assert first.settings["informative"] == {"clinical": 3, "rna": 40}
    assert second.settings["informative"] == {"methylation": 40, "protein": 40, "rna": 70}


@pytest.mark.parametrize(
    ("settings", "key", "pattern"),
    [
        ({"dependance": 0.2}, ("dependance",), 'Did you mean "dependence"'),
        ({"dependence": 1.2}, ("dependence",), "less than or equal to 1"),
        ({"r2": True}, ("r2",), "number"),
        ({"n": 10.5}, ("n",), "integer"),
        ({"noise": {"rna": -1}}, ("noise", "rna"), "greater than or equal to 0"),
        ({"noise": {"rnaa": 1}}, ("noise", "rnaa"), 'Did you mean "rna"'),
        ({"marginal": "count"}, ("marginal",), "counts"),
        ({"informative": 60}, ("informative",), '"protein" has only 50'),
        ({"informative": "al"}, ("informative",), "all"),
        ({"features": {}}, ("features",), "at least 1"),
        ({"features": 10**7, "n": 10**6}, ("features",), "limit"),
        ({"weights": 0}, ("weights",), "r2: 0"),
        ({"features": {"a": 5}, "interaction": 0.5}, ("interaction",), "two modalities"),
        ({"prevalence": 0.2}, ("prevalence",), "outcome: binary"),
        ({"outcome": "multiclass", "classes": [0.5, 0.4, 0.3]}, ("classes",), "add up to 1.2"),
        ({"outcome": "survival", "r2": 1}, ("r2",), "0.99"),
        ({"confounding": 0.5}, ("confounding",), "batch"),
    ],
)
def test_build_mechanisms_error_names_invalid_setting(settings, key, pattern):
    with pytest.raises(InputError, match=pattern) as error:
        simulate.build_mechanisms([{}, settings], Evaluation(), Path())
    assert error.value.key == (1, *key)
