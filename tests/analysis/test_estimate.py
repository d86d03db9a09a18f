"""Means, intervals and tests, against SciPy and R."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from omikit.analysis import compute_required_replicates
from omikit.analysis.claims import adjust_holm
from omikit.analysis.estimate import estimate_mean


@given(st.integers(0, 10_000), st.integers(3, 60))
def test_estimate_mean_matches_t_test_omitting_nan(seed, size):
    x = np.random.default_rng(seed).exponential(size=size) - 0.7
    estimate, test = estimate_mean(np.append(x, np.nan)[None]), stats.ttest_1samp(x, 0)
    assert [estimate.count[0], estimate.sd[0], estimate.p[0]] == pytest.approx(
        [size, x.std(ddof=1), test.pvalue]
    )
    assert [estimate.ci_low[0], estimate.ci_high[0]] == pytest.approx(test.confidence_interval())


def test_estimate_mean_applies_nadeau_bengio_correction():
    x = np.random.default_rng(0).normal(0.3, size=25)
    estimate, corrected_se = (
        estimate_mean(x[None], test_train_ratio=50 / 100),
        x.std(ddof=1) * np.sqrt(1 / 25 + 50 / 100),
    )
    assert estimate.se[0] == pytest.approx(stats.sem(x))
    assert estimate.ci_high[0] == pytest.approx(x.mean() + stats.t.ppf(0.975, 24) * corrected_se)
    assert estimate.p[0] == pytest.approx(2 * stats.t.sf(abs(x.mean()) / corrected_se, 24))


def test_estimate_mean_gives_only_mean_for_one_value():
    estimate = estimate_mean(np.array([[2.0, np.nan], [np.nan, np.nan]]))
    assert estimate.mean[0] == 2
    assert np.isnan([estimate.mean[1], *estimate.sd, *estimate.se, *estimate.ci_low, *estimate.p]).all()


def test_estimate_mean_has_no_test_for_constant_values():
    estimate = estimate_mean(np.array([[0.1] * 7, [0.0] * 7]))
    assert np.isnan([estimate.p, estimate.ci_low]).all()
    assert estimate.sd.tolist() == [0, 0]


def test_adjust_holm_skips_nan():
    adjusted = adjust_holm(np.array([0.01, np.nan, 0.04, 0.03]))
    np.testing.assert_allclose(adjusted, [0.03, np.nan, 0.06, 0.06])


@pytest.mark.parametrize(
    ("sd", "se", "expected"), [(0.06, 0.03, 4), (0.1, 0.005, 400), (1, 0.3, 12), (0, 1, 2)]
)
def test_compute_required_replicates_reaches_requested_se(sd, se, expected):
    assert compute_required_replicates(sd, se) == expected


@pytest.mark.parametrize(
    ("name", "method", "estimates", "truth", "factors"),
    [("MIsim", "method", "b", 0.5, []), ("relhaz", "model", "theta", -0.5, ["n", "baseline"])],
)
@pytest.mark.parametrize("shuffled", [False, True])
def test_summary_and_paired_match_rsimsum_and_base_r(
    shared_data, name, method, estimates, truth, factors, shuffled
):
    from omikit.analysis import Analysis
    from omikit.io.results.ingest import import_results
    from omikit.io.results.roles import ColumnRoles

    def read_table(suffix):
        path = shared_data / "rsimsum" / f"{name}{suffix}.csv"
        return pd.read_csv(path, dtype=dict.fromkeys(factors, str))

    table = read_table("").assign(loss=lambda frame: (frame[estimates] - truth) ** 2)
    table = table.sample(frac=1, random_state=0) if shuffled else table
    analysis = Analysis(*import_results(table, ColumnRoles("dataset", method, "loss", factors=factors)))

    rsimsum = read_table(".simsum").query("stat == 'mse'").rename(columns={method: "strategy"})
    merged = rsimsum.merge(analysis.summary, on=[*factors, "strategy"])
    assert len(merged) == len(rsimsum) == len(analysis.summary)
    np.testing.assert_allclose(merged[["mean", "se"]], merged[["est", "mcse"]], rtol=1e-9)

    paired = analysis.paired.rename(columns={"strategy_a": "A", "strategy_b": "B"})
    reversed_pairs = paired.assign(
        A=paired.B, B=paired.A, mean=-paired["mean"], ci_low=-paired.ci_high, ci_high=-paired.ci_low
    )
    merged = read_table(".paired_ttest").merge(
        pd.concat([paired, reversed_pairs]), on=[*factors, "A", "B"], suffixes=("_r", "")
    )
    assert len(merged) == len(paired)
    np.testing.assert_allclose(
        merged[["pairs", "mean", "se", "ci_low", "ci_high", "p"]],
        merged[["n_pairs", "mean_diff", "se_r", "lower", "upper", "p_r"]],
        rtol=1e-9,
    )
