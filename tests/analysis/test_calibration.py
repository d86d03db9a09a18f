"""Seeded simulations of coverage. ``pytest -s`` prints the rates in docs/statistics.md."""

import numpy as np
import pytest
from scipy import stats

from omikit.analysis.estimate import estimate_mean
from omikit.analysis.flags import bootstrap_mean
from omikit.analysis.spread import compute_sd_interval, tabulate_spread_changes
from omikit.core.outline import Evaluation
from tests.analysis.conftest import assign_unique_ids

SHAPES = {"normal": stats.norm(), "exponential": stats.expon(), "chi-square 1": stats.chi2(1)}


def report_rate(name, events):
    """Print the proportion of true ``events`` under ``name``, and return it."""
    print(f"\n{name}: {np.mean(events):.1%} of {np.size(events):,}")
    return np.mean(events)


def draw_standardised(shape, *size, seed=0):
    """Draw an array of ``size`` from the distribution ``shape``, scaled to mean 0 and SD 1."""
    return (SHAPES[shape].rvs(size, random_state=seed) - SHAPES[shape].mean()) / SHAPES[shape].std()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("replicate_count", [40, 100])
def test_compute_sd_interval_and_estimate_mean_have_nominal_coverage(shape, replicate_count):
    values = draw_standardised(shape, 4000, replicate_count)
    estimate = estimate_mean(values)
    low, high = compute_sd_interval(values)
    assert (
        0.91
        < report_rate(f"mean, {shape}, R={replicate_count}", estimate.ci_low * estimate.ci_high < 0)
        < 0.965
    )
    assert 0.92 < report_rate(f"SD, {shape}, R={replicate_count}", (low < 1) & (high > 1)) < 0.965


@pytest.mark.parametrize("pairing", ["paired", "welch"])
def test_paired_intervals_have_nominal_coverage(build_analysis, pairing):
    values = draw_standardised("normal", 3000, 2, 10) * [[1], [3]] + [[1], [0]]
    if pairing == "paired":
        rows = build_analysis(values + 5 * draw_standardised("exponential", 3000, 1, 10, seed=1)).paired
    else:
        rows = build_analysis(values, edit=assign_unique_ids).paired
    assert set(rows["pairing"]) == {pairing}
    assert 0.935 < report_rate(f"{pairing}, R=10", (rows["ci_low"] < 1) & (rows["ci_high"] > 1)) < 0.965


def test_bootstrap_mean_has_nominal_coverage():
    rng = np.random.default_rng(0)
    limits = np.array([bootstrap_mean(row, rng) for row in draw_standardised("chi-square 1", 1000, 40)])
    assert 0.925 < report_rate("bootstrap, chi-square 1, R=40", limits.prod(1) < 0) < 0.97


def test_failures_wilson_intervals_have_nominal_coverage(build_analysis):
    values = np.where(np.random.default_rng(0).random((1000, 3, 100)) < 0.1, np.nan, 1)
    rows = build_analysis(values).failures
    assert (
        0.92 < report_rate("Wilson, 10%, R=100", (rows["rate_low"] < 0.1) & (rows["rate_high"] > 0.1)) < 0.97
    )


@pytest.mark.parametrize("large_n_shape", ["normal", "exponential"])
def test_tabulate_spread_changes_controls_error_rate_for_equal_spreads(build_analysis, large_n_shape):
    reports = np.stack(
        [draw_standardised("normal", 300, 8, 100), draw_standardised(large_n_shape, 300, 8, 100, seed=1)], 1
    )
    grid = build_analysis(reports[0], {"n": [100, 400]}).grid
    claims = []
    for values in reports:
        grid.values = values[:, :, None]
        claims.append((tabulate_spread_changes(grid)["verdict"] != "").any())
    assert report_rate(f"false change of spread, normal against {large_n_shape}", claims) < 0.07


def test_paired_controls_error_rate_when_resampling_noise(build_analysis):
    """Two one-feature regressions, equally useless, on 50 splits of each of 400 data sets."""
    rng = np.random.default_rng(0)
    n, test_size = 100, 50
    data = rng.normal(size=(400, 1, 3, n + test_size))
    is_train = (rng.random((400, 50, 1, n + test_size)).argsort() < n).astype(float)
    y, x = data[:, :, :1], data[:, :, 1:]
    slope = (is_train * x * y).sum(-1, keepdims=True) / (is_train * x * x).sum(-1, keepdims=True)
    values = (((y - slope * x) ** 2 * (1 - is_train)).sum(-1) / test_size).swapaxes(1, 2)
    options = {"factors": {"case": range(400), "n": [n]}, "evaluation": Evaluation(test_subjects=test_size)}
    uncorrected, corrected = (
        build_analysis(values, source=source, **options).paired for source in ("unknown", "resampled")
    )
    assert report_rate("winner in noise, plain t", uncorrected["p"] < 0.05) > 0.2
    assert report_rate("winner in noise, corrected", corrected["p"] < 0.05) < 0.05
