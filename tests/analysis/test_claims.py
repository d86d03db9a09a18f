"""The rule for claims, against SciPy and statsmodels."""

from io import StringIO

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.weightstats import ttost_paired

from omikit.analysis import Analysis
from omikit.analysis.claims import compute_min_replicates
from omikit.core.outline import MetricOutline
from omikit.io.csv import encode_csv
from tests.analysis.conftest import assign_unique_ids


def draw_losses(*means, replicate_count=40, seed=0):
    return np.array(means, float)[None, :, None] + np.random.default_rng(seed).normal(
        size=(1, len(means), replicate_count)
    )


@given(st.integers(0, 999), st.sampled_from(["lower", "higher"]))
def test_paired_adjusted_p_is_recomputable_from_csv(build_analysis, seed, direction):
    rng = np.random.default_rng(seed)
    values = (rng.normal(0, 0.7, (4, 3, 1)) + rng.lognormal(size=(4, 3, 30))).round(1)
    rows = pd.read_csv(StringIO(encode_csv(build_analysis(values, direction=direction).paired).decode()))

    p_t = 2 * stats.t.sf((rows["mean"] / rows["se_interval"]).abs(), rows["pairs"] - 1)
    p_sign = [stats.binomtest(row.wins_a, row.wins_a + row.wins_b).pvalue for row in rows.itertuples()]
    advantage = rows["mean"] * (-1 if direction == "lower" else 1)
    p = np.where(advantage * (rows["wins_a"] - rows["wins_b"]) > 0, np.maximum(p_t, p_sign), 1)
    np.testing.assert_allclose(rows["p_sign"], p_sign, rtol=1e-9)
    np.testing.assert_allclose(rows["p_adjusted"], multipletests(p, method="holm")[1], rtol=1e-9)


@pytest.mark.parametrize(("direction", "expected"), [("lower", [2, 3, 3]), ("higher", [3, 2, 3])])
def test_paired_counts_failed_fit_as_loss(build_analysis, direction, expected):
    first = [1, 2, 2, 1, 0.1 + 0.2, np.nan, 1, np.nan]
    second = [2, 1, 1, 1, 0.3, 1, np.nan, np.nan]
    row = build_analysis([[first, second]], direction=direction).paired.iloc[0]
    assert row[["wins_a", "wins_b", "ties"]].tolist() == expected


def test_paired_makes_no_claim_when_mean_and_wins_disagree(build_analysis):
    differences = np.tile([-1.0, -1.1, -0.9, 20], 100)
    row = build_analysis([[differences, 0 * differences]]).paired.iloc[0]
    assert max(row["p"], row["p_sign"]) < 1e-10
    assert (row["p_adjusted"], row["favours"]) == (1, "")


@pytest.mark.parametrize("test_count", [1, 3, 96])
def test_compute_min_replicates_is_first_count_with_claim(build_analysis, test_count):
    required = compute_min_replicates(test_count)
    values = np.repeat(draw_losses(0, 100, replicate_count=required), test_count, axis=0)
    assert set(build_analysis(values).paired["favours"]) == {"A"}
    assert set(build_analysis(values[..., 1:]).paired["favours"]) == {""}


def test_paired_uses_brunner_munzel_when_no_ids_match(build_analysis):
    values = draw_losses(0, 0.8)
    values[0, 0, 30:] = np.nan
    row = build_analysis(values, edit=lambda rows: assign_unique_ids(rows.dropna())).paired.iloc[0]
    assert row["p_sign"] == pytest.approx(stats.brunnermunzel(values[0, 0, :30], values[0, 1]).pvalue)
    assert row["p_adjusted"] == max(row["p"], row["p_sign"])
    assert row["favours"] == "A"


@pytest.mark.filterwarnings("error")
def test_paired_bounds_p_when_unpaired_samples_do_not_overlap(build_analysis):
    row = build_analysis(draw_losses(100, 0, replicate_count=10), edit=assign_unique_ids).paired.iloc[0]
    assert (row["p_sign"], row["favours"]) == (2.0**-9, "B")


def test_contrasts_find_averaged_effect_when_no_ids_match(build_analysis):
    values = np.random.default_rng(0).normal(size=(4, 1, 40)) + np.array([0, 0, 3, 3])[:, None, None]
    rows = build_analysis(values, {"noise": "ab", "other": "cd"}, edit=assign_unique_ids).contrasts
    assert rows.query("p_adjusted < 0.05")[["kind", "factor"]].to_numpy().tolist() == [["averaged", "noise"]]


def test_contrasts_use_sign_test_of_replicate_contrasts(build_analysis):
    values = np.random.default_rng(0).normal(size=(2, 1, 40)) + np.array([0, 0.6])[:, None, None]
    row = build_analysis(values, {"noise": "ab"}).contrasts.iloc[0]
    p_sign = stats.binomtest(int((values[1] > values[0]).sum()), 40).pvalue
    p_t = stats.ttest_rel(values[1, 0], values[0, 0]).pvalue
    assert [row["p_sign"], row["p_adjusted"]] == pytest.approx([p_sign, max(p_sign, p_t)])


@pytest.mark.parametrize("seed", range(3))
def test_equivalence_is_largest_of_four_one_sided_tests(build_analysis, seed):
    values = draw_losses(0, 0, seed=seed)
    differences = values[0, 0] - values[0, 1]
    inside_counts = (differences < 1.2).sum(), (differences > -1.2).sum()
    p_signs = [stats.binomtest(int(count), 40, alternative="greater").pvalue for count in inside_counts]
    expected = max(*p_signs, ttost_paired(*values[0], -1.2, 1.2)[0])
    assert build_analysis(values, margin=1.2).paired["p_equivalence"][0] == pytest.approx(expected)


def test_equivalence_is_not_claimed_when_only_mean_is_inside(build_analysis):
    differences = np.tile([-1.5, -1.6, 3.1], 100)
    assert not build_analysis([[differences, 0 * differences]], margin=1).paired["equivalent"][0]


def test_targets_require_most_replicates_to_pass(build_analysis):
    minority = np.tile([0.1, 0.2, -9], 40)
    targets = build_analysis([[minority], [minority - 1]], {"n": [100, 400]}, target=0).targets
    assert targets["n_reached"].tolist() == [400]


def test_paired_orients_wins_towards_ideal(build_analysis):
    original = build_analysis(draw_losses(-5, -15))
    near = MetricOutline(name="mse", label="Bias", direction="near", near=0)
    row = Analysis(original.outline.model_copy(update={"metrics": [near]}), original.results).paired.iloc[0]
    assert row[["favours", "wins_a", "p_adjusted"]].tolist() == ["A", 40, row["p_side"]]


def test_top_strategies_exclude_uncompared_rival_under_focus(build_analysis):
    original = build_analysis(draw_losses(20, 10, 19.9), names=["mine", "best", "poor"])
    assert Analysis(original.outline.copy_with_focus("mine"), original.results).top_strategies == {
        (0, "best")
    }


def test_top_strategies_exclude_loser_when_replicates_are_too_few(build_analysis):
    assert build_analysis(draw_losses(20, 10, replicate_count=5)).top_strategies == {(0, "B")}
