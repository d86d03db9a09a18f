"""Means, paired differences, claims and leaders."""

import numpy as np
import pytest
from scipy import stats

from omikit.analysis import Analysis
from omikit.core.outline import Evaluation, MetricOutline


def draw_losses(*means, replicate_count=40, sd=0.1):
    """Draw one scenario around ``means``, in which the strategies share most of each replicate's noise."""
    rng = np.random.default_rng(0)
    return (
        np.array(means)[:, None]
        + rng.normal(size=replicate_count)
        + rng.normal(0, sd, (len(means), replicate_count))
    )[None]


def test_get_tables_start_with_documented_columns(build_analysis):
    analysis = build_analysis(np.concatenate([draw_losses(1, 2)] * 2), {"n": [100, 400]})
    summary = "n strategy metric replicates failed mean sd se ci_low ci_high"
    paired = "n metric strategy_a strategy_b pairs mean sd se ci_low ci_high p p_adjusted favours"
    assert " ".join(analysis.summary).startswith(summary)
    assert " ".join(analysis.paired).startswith(paired)
    assert list(analysis.get_tables()) == ["summary", "paired", "contrasts"]


@pytest.mark.parametrize(("direction", "winner"), [("lower", "A"), ("higher", "B"), ("none", "")])
def test_paired_follows_metric_direction(build_analysis, direction, winner):
    analysis = build_analysis(draw_losses(1, 2), direction=direction)
    assert analysis.paired["favours"].tolist() == analysis.leads["leader"].tolist() == [winner]


def test_paired_makes_no_claim_when_holm_adjustment_fails(build_analysis):
    symmetric = np.tile([-1.0, 1.0], 20)
    values = np.zeros((10, 2, 40))
    values[:, 0] = symmetric
    values[0, 0] += 0.4
    row = build_analysis(values).paired.iloc[0]
    assert row["ci_low"] > 0
    assert (row["p_adjusted"], row["favours"]) == (1, "")


def test_paired_makes_no_claim_on_secondary_metrics(build_analysis):
    original = build_analysis(draw_losses(1, 2))
    secondary = MetricOutline(name="mae", label="MAE", direction="lower")
    outline = original.outline.model_copy(update={"metrics": [*original.outline.metrics, secondary]})
    results = original.results.loc[[*original.results.index] * 2].assign(metric=["mse"] * 80 + ["mae"] * 80)
    paired = Analysis(outline, results).paired
    assert paired["favours"].tolist() == ["A", ""]
    assert paired["p_adjusted"][0] == original.paired["p_adjusted"][0]
    assert np.isnan(paired["p_adjusted"][1])


def test_paired_treats_rounding_error_as_zero(build_analysis):
    values = draw_losses(5, 5, sd=0)
    values[0, 1] = np.nextafter(values[0, 0], np.inf)
    assert build_analysis(values).paired.loc[0, ["mean", "sd", "favours"]].tolist() == [0, 0, ""]


@pytest.mark.parametrize("is_dropped", [False, True])
@pytest.mark.parametrize("direction", ["lower", "higher"])
def test_paired_withholds_claim_when_failures_are_informative(build_analysis, is_dropped, direction):
    values = np.random.default_rng(0).normal(size=(1, 2, 200))
    values[0, 0, values[0, 0] > 0.5] = np.nan
    edit = (lambda rows: rows.dropna()) if is_dropped else None
    analysis = build_analysis(values * (1 if direction == "lower" else -1), direction=direction, edit=edit)
    row = analysis.paired.iloc[0]
    assert row["p"] < 0.001
    assert (row["favours"], row["p_worst_case"]) == ("", 1)
    assert "withheld" in set(analysis.flags["kind"])


def test_paired_counts_no_failures_when_fewer_replicates_ran(build_analysis):
    analysis = build_analysis(
        draw_losses(1, 1.3), edit=lambda rows: rows.query("strategy == 'B' or replicate <= 20")
    )
    assert analysis.paired.loc[0, ["pairs", "favours"]].tolist() == [20, "A"]


def test_paired_worst_case_includes_baseline(build_analysis):
    values = draw_losses(1, 5)
    values[0, 0, 0] = np.nan
    assert build_analysis(values).paired.loc[0, ["pairs", "failed_a", "favours"]].tolist() == [39, 1, "A"]
    assert build_analysis(values, reference={"baseline": np.full((1, 40), 200.0)}).paired["favours"][0] == ""


def test_leads_ignore_strategy_that_always_fails(build_analysis):
    values = draw_losses(1, 2, 3)
    values[0, 0] = np.nan
    analysis = build_analysis(values)
    assert analysis.paired["favours"].tolist() == ["", "", "B"]
    assert analysis.leads.loc[0, ["leader", "unbeaten"]].tolist() == ["B", ["B"]]
    assert analysis.reasons.to_numpy().tolist() == [["A", "mse", "singular", 40, 1]]


def test_leads_have_no_leader_when_two_are_unbeaten(build_analysis):
    assert build_analysis(draw_losses(1, 1, 2)).leads.loc[0, ["leader", "unbeaten"]].tolist() == [
        "",
        ["A", "B"],
    ]


def test_equivalence_requires_margin_both_tests_and_worst_case(build_analysis):
    values = draw_losses(1, 1)
    assert "equivalent" not in build_analysis(values).paired
    assert build_analysis(values, margin=0.1).paired["equivalent"][0]
    assert not build_analysis(values, margin=0.02).paired["equivalent"][0]
    values[0, 1, :8] = np.nan
    assert not build_analysis(values, margin=0.1).paired["equivalent"][0]


def test_paired_widens_interval_and_keeps_se_when_resampled(build_analysis):
    values, options = (
        draw_losses(1, 1.1),
        {"factors": {"n": [100]}, "evaluation": Evaluation(test_subjects=50)},
    )
    original = build_analysis(values, source="plasmode", **options).paired.iloc[0]
    corrected = build_analysis(values, source="resampled", **options).paired.iloc[0]
    assert (original["favours"], corrected["favours"], corrected["se"]) == ("A", "", original["se"])
    assert corrected["se_interval"] == pytest.approx(original["sd"] * np.sqrt(1 / 40 + 50 / 100))


def test_failures_have_wilson_intervals_even_at_zero(build_analysis):
    values = draw_losses(1, 2)
    values[0, 0, :3] = np.nan
    for row in build_analysis(values).failures.itertuples():
        expected = stats.binomtest(row.failed, 40).proportion_ci(method="wilson")
        assert [row.rate_low, row.rate_high] == pytest.approx(expected)


def test_largest_sd_is_of_differences_when_paired(build_analysis):
    values = draw_losses(1, 2)
    assert build_analysis(values).largest_sd == pytest.approx(np.diff(values[0], axis=0).std(ddof=1))
    assert build_analysis(values[:, :1]).largest_sd == pytest.approx(values[0, 0].std(ddof=1))
    assert np.isnan(build_analysis(values[..., :1]).largest_sd)


def test_paired_has_no_test_when_replicates_are_constant(build_analysis):
    values = np.full((2, 2, 20), 0.85) + np.array([[0, 0.0008], [0.1, 0.1]])[..., None]
    analysis = build_analysis(values, {"n": [100, 400]}, margin=0.01, target=0.9)
    assert analysis.paired[["p", "p_adjusted", "ci_low", "p_equivalence"]].isna().all(axis=None)
    assert analysis.paired["favours"].tolist() == ["", ""]
    assert analysis.contrasts["p_adjusted"].isna().all()
    assert analysis.targets["n_reached"].isna().all()


@pytest.mark.parametrize("names", ["A", "AB"])
def test_contrasts_find_no_effect_when_failures_are_dropped_at_one_level(build_analysis, names):
    values = np.random.default_rng(0).normal(size=(2, len(names), 400))
    values[1, 0, values[1, 0] > 0.5] = np.nan
    analysis = build_analysis(values, {"noise": [0, 1]}, edit=lambda rows: rows.dropna())
    rows = analysis.contrasts.query("strategy == 'A'")
    assert (rows["p"] < 0.001).all()
    assert rows["conditional"].all()
    assert (rows["p_adjusted"] == 1).all()
    assert analysis.summary["failed"].max() > 100


def test_contrasts_keep_true_effect_with_one_failed_fit(build_analysis):
    values = np.concatenate([draw_losses(9, 9), draw_losses(1, 1, sd=0.3)])
    values[1, 0, 3] = np.nan
    row = build_analysis(values, {"noise": [1, 0]}).contrasts.iloc[0]
    assert row["conditional"]
    assert row["p_adjusted"] < 0.001


def test_summary_counts_no_failures_when_ids_overlap_by_chance(build_analysis):
    seeds = np.random.default_rng(0).permutation(400)[:79]

    def assign_seeds_as_ids(rows):
        return rows.assign(replicate=seeds[rows["replicate"] - 1 + 39 * (rows["case"] == "1")])

    assert (
        not build_analysis(np.concatenate([draw_losses(1, 2)] * 2), edit=assign_seeds_as_ids)
        .summary["failed"]
        .any()
    )


def test_paired_restricts_holm_family_to_focus(build_analysis):
    unfocused = build_analysis(draw_losses(1, 1.4, 1.2, 1.6))
    focused = Analysis(unfocused.outline.copy_with_focus("C"), unfocused.results).paired
    focus_rows = focused[focused["strategy_a"] == "C"]
    assert focus_rows["favours"].tolist() == ["A", "C", "C"]
    assert focused.drop(focus_rows.index)["p_adjusted"].isna().all()
    p_rule = focus_rows[["p", "p_sign"]].max(axis=1)
    assert focus_rows["p_adjusted"].min() == pytest.approx(3 * p_rule.min())


@pytest.mark.parametrize(
    ("means", "winner"), [((1.1, 1.5), "A"), ((0.4, 0.9), "B"), ((1.2, 0.3), "A"), ((0.7, 1.3), "")]
)
def test_paired_favours_mean_nearer_ideal(build_analysis, means, winner):
    values = np.array(means)[None, :, None] + np.random.default_rng(0).normal(0, 0.2, (1, 2, 60))
    original = build_analysis(values)
    near = MetricOutline(name="mse", label="Slope", direction="near", near=1)
    outline = original.outline.model_copy(update={"metrics": [near]})
    assert Analysis(outline, original.results).paired["favours"][0] == winner


def test_get_tables_rename_factor_named_like_statistic(build_analysis):
    analysis = build_analysis(np.concatenate([draw_losses(1, 2)] * 4), {"p": [10, 20], "sd": [1, 2]})
    assert list(analysis.summary)[:2] == ["p", "factor_sd"]
    assert list(analysis.paired)[:2] == list(analysis.contrasts)[:2] == ["factor_p", "factor_sd"]
    assert analysis.paired["p"].max() < 0.001
