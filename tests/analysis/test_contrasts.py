"""The table of factor effects, interactions and gaps."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy import stats

from omikit.analysis import Analysis
from omikit.analysis import contrasts as contrasts_module
from omikit.design import effects
from omikit.design.matrix import ScenarioMatrix
from tests.design.matrices import (
    EIGHT_ROWS,
    compute_exact_rank,
    generate_matrices,
    make_oracle_reference,
    make_outline,
    make_results,
    make_rows_design,
    make_two_level_factors,
)

DOCUMENTED_COLUMNS = """kind factor level_from level_to by_factor by_from by_to strategy strategy_b metric
pairs mean sd se ci_low ci_high aliases""".split()  # noqa: SIM905


def compute_contrasts(outline, values, oracle=None):
    reference = None if oracle is None else make_oracle_reference(outline, oracle)
    return Analysis(outline, make_results(outline, values), reference).contrasts


def compute_exact_contrasts(outline, means):
    return compute_contrasts(outline, np.array(means)[:, None, None] + [0.01, -0.01])


def draw_noise(outline, replicate_count=5):
    return np.random.default_rng(0).normal(
        size=(len(outline.scenarios), len(outline.strategies), replicate_count)
    )


def test_contrasts_match_tutorial_for_repaired_matrix():
    contrasts = compute_exact_contrasts(
        make_outline({"n": ["100", "400"], "width": ["100", "1000"]}), [0.24, 0.17, 0.18, 0.11]
    )
    assert list(contrasts)[:19] == ["n", "width", *DOCUMENTED_COLUMNS]
    simple = contrasts[contrasts["kind"] == "simple"]
    assert simple[["factor", "n", "width"]].to_numpy().tolist() == [
        ["n", "", "100"],
        ["n", "", "1000"],
        ["width", "100", ""],
        ["width", "400", ""],
    ]
    assert list(simple["mean"]) == pytest.approx([-0.06, -0.06, -0.07, -0.07])
    assert list(contrasts.query("kind == 'averaged'")["mean"]) == pytest.approx([-0.06, -0.07])
    assert list(contrasts.query("kind == 'interaction'")["mean"]) == [0]


def test_contrasts_match_tutorial_for_quality_factor():
    contrasts = compute_exact_contrasts(
        make_outline({"n": ["100", "400"], "quality": ["first", "second"]}), [0.20, 0.12, 0.15, 0.10]
    )
    assert list(contrasts.query("kind == 'simple' and factor == 'quality'")["mean"]) == pytest.approx(
        [-0.08, -0.05]
    )
    assert list(contrasts.query("kind == 'interaction'")["mean"]) == pytest.approx([0.03])


def test_contrasts_bundle_confounded_factors():
    factors = {"n": ["100", "400"], "width": ["100", "1000"]}
    (row,) = compute_exact_contrasts(
        make_outline(factors, make_rows_design(factors, [(100, 100), (400, 1000)])), [0.24, 0.11]
    ).itertuples()
    assert (row.kind, row.factor, row.level_from, row.level_to) == (
        "bundle",
        "n + width",
        "100 + 100",
        "400 + 1000",
    )
    assert row.mean == pytest.approx(-0.13) and row.aliases == "n and width are confounded"


def test_contrasts_list_aliases_for_fractional_design():
    outline = make_outline(make_two_level_factors("ABCDE"), make_rows_design("ABCDE", EIGHT_ROWS))
    contrasts = compute_contrasts(outline, draw_noise(outline)).set_index(["factor", "by_factor"])
    assert list(contrasts.index) == [*((name, "") for name in "ABCDE"), *map(tuple, ["AB", "AD", "BC", "CD"])]
    assert contrasts["aliases"]["A", ""] == "−C × E; B × C × D"
    assert contrasts["aliases"]["E", ""] == "−A × C; −B × D"
    assert contrasts["aliases"]["A", "B"].startswith("C × D")


def test_contrasts_are_at_baseline_for_one_at_a_time_design():
    outline = make_outline(make_two_level_factors("ABC"), {"one_at_a_time": {"B": "+"}})
    contrasts = compute_contrasts(outline, draw_noise(outline))
    assert contrasts[["A", "B", "C", "kind", "aliases"]].to_numpy().tolist() == [
        ["", "+", "-", "simple", ""],
        ["-", "", "-", "simple", ""],
        ["-", "+", "", "simple", ""],
    ]


def test_contrasts_average_over_fewer_scenarios_with_exclusion():
    outline = make_outline(
        make_two_level_factors("ABC"), "full", [{"when": {"A": "-", "B": "+"}, "reason": "absurd"}]
    )
    contrasts = compute_contrasts(outline, draw_noise(outline))
    averaged = contrasts.query("kind == 'averaged'")
    assert averaged[["factor", "A", "B", "scenarios"]].to_numpy().tolist() == [
        ["A", "", "-", 4],
        ["B", "+", "", 4],
        ["C", "", "", 6],
    ]
    assert contrasts.query("factor == 'A' and by_factor == 'B'").empty


def test_contrasts_form_gaps_and_excess_within_replicates():
    outline = make_outline(make_two_level_factors("AB"), strategies="ab")
    values, oracle = draw_noise(outline, 9), np.random.default_rng(1).normal(size=(4, 9))
    results = make_results(outline, values).sample(frac=1, random_state=0)
    contrasts = Analysis(outline, results, make_oracle_reference(outline, oracle)).contrasts
    gap, excess = values[:, 0] - values[:, 1], values[:, 1] - oracle
    for query, differences in {
        "kind == 'gap' and factor == 'A' and B == '+'": gap[3] - gap[1],
        "kind == 'gap' and factor == 'B' and A == ''": (gap[1] + gap[3] - gap[0] - gap[2]) / 2,
        "kind == 'interaction' and strategy == 'b' and metric == 'mse_excess'": [1, -1, -1, 1] @ excess,
    }.items():
        (row,), test = contrasts.query(query).itertuples(), stats.ttest_1samp(differences, 0)
        assert (row.pairs, row.mean, row.p) == pytest.approx((9, differences.mean(), test.pvalue))
        assert (row.ci_low, row.ci_high) == pytest.approx(tuple(test.confidence_interval()))
    assert list(contrasts["p_adjusted"].notna()) == list(contrasts["overall"])


def test_contrasts_are_conditional_only_when_using_failed_fit():
    outline = make_outline(make_two_level_factors("AB"), strategies="ab")
    values = draw_noise(outline)
    values[0, 0, 2] = np.nan
    contrasts = compute_contrasts(outline, values)
    uses_failed_fit = (contrasts["strategy"] == "a") & (contrasts["A"] != "+") & (contrasts["B"] != "+")
    assert list(contrasts["conditional"]) == list(uses_failed_fit) and list(contrasts["pairs"]) == list(
        5 - uses_failed_fit
    )


def test_contrasts_are_limited_with_many_levels_or_rows(monkeypatch):
    outline = make_outline({"A": list("0123456789"), "B": ["-", "+"]})
    steps = compute_contrasts(outline, draw_noise(outline)).query("kind == 'averaged' and factor == 'A'")
    assert set(steps["level_from"] + steps["level_to"]) == {"09", *(f"{i}{i + 1}" for i in range(9))}
    monkeypatch.setattr(contrasts_module, "MAX_ROWS", 20)
    assert compute_contrasts(outline, draw_noise(outline))["overall"].all()


def test_contrasts_are_empty_without_factors():
    outline = make_outline({})
    contrasts = compute_contrasts(outline, draw_noise(outline))
    assert contrasts.empty and list(contrasts)[:17] == DOCUMENTED_COLUMNS


@settings(max_examples=60)
@given(generate_matrices())
def test_contrasts_are_unbiased_and_complete_under_additive_effects(matrix):
    factors, rows = matrix
    outline = make_outline(factors, make_rows_design(factors, rows))
    rng = np.random.default_rng(0)
    planted = {name: dict(zip(labels, rng.normal(size=3), strict=False)) for name, labels in factors.items()}
    contrasts = compute_exact_contrasts(
        outline, [sum(planted[name][level] for name, level in zip(factors, row, strict=True)) for row in rows]
    )
    assert not contrasts.duplicated([*factors, *DOCUMENTED_COLUMNS[:10]]).any()
    for row in contrasts.itertuples():
        steps = zip(*(text.split(" + ") for text in (row.factor, row.level_from, row.level_to)), strict=True)
        truth = (
            0
            if row.by_factor
            else sum(planted[name][end] - planted[name][start] for name, start, end in steps)
        )
        assert row.mean == pytest.approx(truth, abs=1e-9)

    main_terms, reported_steps = [[name] for name in factors], contrasts.query("overall and by_factor == ''")
    for factor_index, (name, labels) in enumerate(factors.items()):
        for start, end in (step for step in product(labels, labels) if step[0] < step[1]):
            # A step is estimable exactly when giving its two levels one label lowers the rank.
            merged = [
                (
                    *row[:factor_index],
                    start if row[factor_index] == end else row[factor_index],
                    *row[factor_index + 1 :],
                )
                for row in rows
            ]
            is_reported = [name, start, end] in reported_steps[DOCUMENTED_COLUMNS[1:4]].to_numpy().tolist()
            assert is_reported == (
                compute_exact_rank(factors, merged, main_terms)
                < compute_exact_rank(factors, rows, main_terms)
            )


@given(generate_matrices())
def test_contrasts_without_aliases_are_exact_under_interactions(matrix):
    factors, rows = matrix
    outline = make_outline(factors, make_rows_design(factors, rows))
    surface = pd.Series(0.0, pd.MultiIndex.from_product(factors.values(), names=list(factors)))
    surface += np.random.default_rng(0).normal(size=len(surface))
    for row in compute_exact_contrasts(outline, surface[rows].to_numpy()).query("aliases == ''").itertuples():
        assert row.mean == pytest.approx(compute_true_contrast(row, surface), abs=1e-9)


def compute_true_contrast(row, surface):
    """Compute the contrast ``row`` from ``surface``, the full crossing's means, with equal weights."""
    weights = np.ones(len(surface))
    steps = {row.factor: (row.level_from, row.level_to), row.by_factor: (row.by_from, row.by_to)}
    for name in surface.index.names:
        level = surface.index.get_level_values(name)
        if name in steps:
            weights *= 1.0 * (level == steps[name][1]) - (level == steps[name][0])
        else:
            weights *= level == getattr(row, name) if getattr(row, name) else 1 / level.nunique()
    return weights @ surface


def test_contrasts_match_least_squares_when_adjusted():
    from statsmodels.formula.api import ols

    rows = EIGHT_ROWS[:7]
    outline = make_outline(make_two_level_factors("UVWXY"), make_rows_design("UVWXY", rows))
    values = draw_noise(outline)
    fit = ols("value ~ U + V + W + X + Y", make_results(outline, values)).fit()
    contrasts = compute_contrasts(outline, values).query("kind == 'averaged'")
    assert list(contrasts["mean"]) == pytest.approx([fit.params[f"{name}[T.-]"] * -1 for name in "UVWXY"])
    assert (contrasts["alias_order"] == 2).all()


def test_plan_contrasts_aliases_equal_bias():
    outline = make_outline(make_two_level_factors("ABCDE"), {"fraction": 12})
    matrix = ScenarioMatrix.from_outline(outline)
    signs = 2 * matrix.codes - 1
    effect = next(effects.plan_contrasts(matrix, 0))
    aliases = effect.aliases[0].replace("−", "-").split("; ")
    assert len(aliases) == 6
    for coefficient, first, _, second in map(str.split, aliases):
        planted = signs[:, "ABCDE".index(first)] * signs[:, "ABCDE".index(second)]
        assert effect.weights[0] @ planted[effect.scenarios[0]] / 2 == pytest.approx(
            float(coefficient), abs=0.005
        )


@pytest.mark.parametrize(
    "design", ["full", {"fraction": 4, "crossed": ["A"]}, {"one_at_a_time": {}, "crossed": ["A"]}]
)
def test_contrasts_intervals_have_nominal_coverage(design):
    # Each "metric" is an independent study, which makes many studies one analysis.
    factors, study_count, replicate_count = {"A": ["x", "y", "z"], **make_two_level_factors("BCD")}, 400, 8
    outline = make_outline(factors, design, strategies="ab")
    rng = np.random.default_rng(3)
    index = pd.MultiIndex.from_product(factors.values(), names=list(factors))
    a, b, c, d = np.array(index.codes)
    interaction = (design == "full") * a * b
    surfaces = {
        "a": pd.Series(a + 2.0 * b - c + interaction, index),
        "b": pd.Series(0.5 * a**2 + d - interaction, index),
        "": 0,
    }
    rows = [tuple(scenario.levels.values()) for scenario in outline.scenarios]
    means = np.column_stack([surfaces[name][rows] for name in "ab"])[:, :, None, None]
    # Scenarios share a replicate's random numbers, and their variances differ.
    shared = 3 * rng.normal(size=(study_count, replicate_count)) * rng.uniform(0.5, 1.5, means.shape)
    values = means + shared + rng.normal(size=shared.shape)
    metrics = [outline.metrics[0].model_copy(update={"name": f"study {i}"}) for i in range(study_count)]
    results = make_results(outline, values.reshape(len(rows), 2, -1))
    study_index, replicate = np.divmod(results["replicate"] - 1, replicate_count)
    results = results.assign(metric="study " + study_index.astype(str), replicate=replicate)
    contrasts = Analysis(outline.model_copy(update={"metrics": metrics}), results).contrasts
    contrasts["id"] = contrasts.groupby([*factors, *DOCUMENTED_COLUMNS[:9]]).ngroup()
    truths = {
        row.id: compute_true_contrast(row, surfaces[row.strategy] - surfaces[row.strategy_b])
        for row in contrasts.drop_duplicates("id").itertuples()
    }
    covered = contrasts["id"].map(truths).between(contrasts["ci_low"], contrasts["ci_high"])
    assert {"simple", "averaged", "interaction", "gap"} == set(contrasts["kind"])
    assert covered.groupby(contrasts["id"]).mean().between(0.905, 0.99).all()
    assert covered.groupby(contrasts["kind"]).mean().between(0.935, 0.965).all()
