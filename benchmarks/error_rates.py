"""Measure how often a report holds a false claim, for the tables in docs/statistics.md.

Every simulated report goes through ``omikit.analysis.Analysis``. The seeds are fixed.

    python benchmarks/error_rates.py [--reports 500] [--only pairs effects ...]
"""

import argparse
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from omikit.analysis import Analysis
from omikit.core.outline import Evaluation, MetricOutline, Outline, Scenario, StrategyOutline, assign_blocks
from omikit.metrics import BUILT_IN_METRICS
from omikit.metrics.estimates import fill_normal_inference, score_estimates
from omikit.utils.random import create_rng
from omikit.utils.typing import Array

REPLICATE_COUNTS = (20, 50, 100)
BLOWUP_RATE, BLOWUP_SIZE = 0.03, 30
Generator = np.random.Generator


class Shape(NamedTuple):
    """A distribution of differences, and its median in the scenarios that it applies to."""

    draw: Callable[[Generator, tuple[int, ...]], Array]
    median: float = 0.0
    period: int = 1  # it applies to one scenario in so many; the others are standard normal


def draw_blowups(rng: Generator, size: tuple[int, ...]) -> Array:
    """Draw normal values of which ``BLOWUP_RATE`` are ``BLOWUP_SIZE`` higher, centred on a mean of zero."""
    return rng.normal(size=size) + BLOWUP_SIZE * ((rng.random(size) < BLOWUP_RATE) - BLOWUP_RATE)


BLOWUP_MEDIAN = stats.norm.ppf(0.5 / (1 - BLOWUP_RATE)) - BLOWUP_SIZE * BLOWUP_RATE
SHAPES = {
    "Normal": Shape(lambda rng, size: rng.normal(size=size)),
    "Lognormal, mean 0": Shape(lambda rng, size: rng.lognormal(size=size) - np.exp(0.5), 1 - np.exp(0.5)),
    "Lognormal, median 0": Shape(lambda rng, size: rng.lognormal(size=size) - 1),
    "Ties": Shape(lambda rng, size: rng.choice([-1.0, 0, 0, 1], size)),
    "Blow-ups everywhere": Shape(draw_blowups, BLOWUP_MEDIAN),
    "Blow-ups in 1 scenario of 8": Shape(draw_blowups, BLOWUP_MEDIAN, period=8),
}


def draw_differences(shape: Shape, rng: Generator, size: tuple[int, int, int]) -> tuple[Array, Array]:
    """Return values of ``size`` (scenarios, strategies, replicates), and each scenario's true median."""
    applies = np.arange(size[0]) % shape.period == 0
    values = np.where(applies[:, None, None], shape.draw(rng, size), rng.normal(size=size))
    return values, np.where(applies, shape.median, 0)


_templates: dict[str, Analysis] = {}


def build_analysis(values: Array, **options: Any) -> Analysis:
    """Analyse ``values`` (scenarios, strategies, replicates), in which NaN is a failed fit.

    Reading a table takes most of the time, so a copy of an unused analysis of the same shape and ``options``
    gets the new values.
    """
    key = repr((values.shape, options))
    if key not in _templates:
        _templates.clear()
        _templates[key] = build_template(np.zeros(values.shape), **options)
    analysis = copy(_templates[key])
    analysis.grid = copy(analysis.grid)
    analysis.grid.values = values[:, :, None]
    return analysis


def build_template(
    values: Array, is_paired: bool = True, metric: MetricOutline | None = None, **options: Any
) -> Analysis:
    """Read ``values`` (scenarios, strategies, replicates) as a results table.

    Several scenarios alternate between n = 100 and 400. ``options`` are further fields of the outline.
    """
    scenario_count, strategy_count, replicate_count = values.shape
    sizes = ["100", "400"][:scenario_count]
    factors = {"case": [str(case) for case in range(scenario_count // len(sizes))], "n": sizes}
    levels = [dict(zip(factors, row, strict=True)) for row in product(*factors.values())]
    names, metric = list("ABC"[:strategy_count]), metric or BUILT_IN_METRICS["mse"].outline
    outline = Outline(
        title="Error rates",
        factors=factors,
        size_factor="n",
        scenarios=[
            Scenario(levels=row, block=block, n=int(row["n"]))
            for row, block in zip(levels, assign_blocks(levels, "n"), strict=True)
        ],
        strategies=[StrategyOutline(name=name) for name in names],
        metrics=[metric],
        replicates=replicate_count,
        **options,
    )
    scenario, strategy, replicate = np.indices(values.shape).reshape(3, -1)
    labels = pd.Categorical.from_codes
    results = pd.DataFrame(
        {
            "case": labels(scenario // len(sizes), factors["case"]),
            "n": labels(scenario % len(sizes), sizes),
            "replicate": replicate if is_paired else np.arange(values.size),
            "strategy": labels(strategy, names),
            "metric": labels(np.zeros_like(scenario), [metric.name]),
            "value": values.ravel(),
            "status": labels(np.isnan(values.ravel()).astype(int), ["ok", "failed"]),
            "message": labels(np.zeros_like(scenario), [""]),
        }
    )
    return Analysis(outline, results)


def has_false_winner(analysis: Analysis, true_losses: Array) -> bool:
    """Return whether ``analysis`` names a winner that ``true_losses`` (scenarios, strategies) do not."""
    rows = analysis.comparisons
    a, b, winner = (
        pd.Index(analysis.grid.strategies).get_indexer(rows[name])
        for name in ("strategy_a", "strategy_b", "favours")
    )
    scenario = rows["scenario"].to_numpy()[winner >= 0]
    winner, loser = winner[winner >= 0], (a + b - winner)[winner >= 0]
    return bool((true_losses[scenario, winner] >= true_losses[scenario, loser]).any())


def simulate_pairs(rng: Generator, replicate_count: int, shape: Shape, scenario_count: int) -> bool:
    """Compare three strategies: A and C differ from B by independent draws of ``shape``."""
    values, medians = draw_differences(shape, rng, (scenario_count, 3, replicate_count))
    values[:, 1] = 0
    values += rng.normal(size=(scenario_count, 1, replicate_count))
    return has_false_winner(build_analysis(values), np.outer(medians, [1, 0, 1]))


def simulate_failures(rng: Generator, replicate_count: int, pattern: str, scenario_count: int) -> bool:
    """Compare three equal strategies of which A fails by ``pattern``. Any winner counts as false."""
    values = rng.normal(size=(scenario_count, 3, replicate_count))
    if pattern == "A fails on its worst 30%":
        values[:, 0][values[:, 0] > stats.norm.ppf(0.7)] = np.nan
    elif pattern == "A fails on 10% at random":
        values[:, 0][rng.random(values[:, 0].shape) < 0.1] = np.nan
    else:
        values[rng.random(values.shape) < 0.1] = np.nan
    return has_false_winner(build_analysis(values), np.zeros((scenario_count, 3)))


def simulate_effects(rng: Generator, replicate_count: int, shape: Shape, scenario_count: int) -> bool:
    """Test effects, gaps and interactions where every scenario's contrast along n has median zero."""
    values, medians = draw_differences(shape, rng, (scenario_count, 2, replicate_count))
    if scenario_count == 2:  # one contrast along n has the shape itself, and the gap is symmetric
        values[0] -= medians[0]
        values[1] = 0
    else:  # identically distributed scenarios make every contrast symmetric
        values = shape.draw(rng, values.shape)
    return bool((build_analysis(values).contrasts["p_adjusted"] < 0.05).any())


def simulate_confined_effects(
    rng: Generator, replicate_count: int, shape: Shape, scenario_count: int
) -> bool:
    """Test contrasts where only A's first scenario has ``shape``, whose median is negative."""
    values = rng.normal(size=(scenario_count, 2, replicate_count))
    values[0, 0] = shape.draw(rng, (replicate_count,))
    rows = build_analysis(values).contrasts.query("p_adjusted < 0.05")
    starts_there = rows["level_from"].isin(["0", "100"]) & rows["by_from"].isin(["", "0", "100"])
    true_sign = np.where(rows["kind"] == "interaction", -1, 1) * (starts_there & (rows["strategy"] == "A"))
    return bool((np.sign(rows["mean"]) != true_sign).any())


def simulate_equivalence(rng: Generator, replicate_count: int, shape: Shape, scenario_count: int) -> bool:
    """Test equivalence where the median difference lies at the margin, and the mean at or inside it."""
    values, medians = draw_differences(shape, rng, (scenario_count, 2, replicate_count))
    margin = 2.0
    values[:, 0] += -medians[:, None] - margin
    values[:, 1] = 0
    return bool(build_analysis(values, margin=margin).comparisons["equivalent"].any())


def simulate_targets(rng: Generator, replicate_count: int, shape: Shape, scenario_count: int) -> bool:
    """Ask for the size that reaches a target which is every scenario's median."""
    values, medians = draw_differences(shape, rng, (scenario_count, 3, replicate_count))
    targets = build_analysis(values - medians[:, None, None], target=0).targets
    return bool(targets[["n_short", "n_reached"]].notna().any(axis=None))


def simulate_spread(rng: Generator, replicate_count: int, shape: Shape, scenario_count: int) -> bool:
    """Test for a change of spread between identically distributed sizes."""
    values = shape.draw(rng, (scenario_count, 3, replicate_count))
    return bool((build_analysis(values).spread_changes["verdict"] != "").any())


def simulate_unpaired(rng: Generator, replicate_count: int, shape: Shape, scenario_count: int) -> bool:
    """Compare unpaired samples: B is the median of A and C, plus noise of SD 0.001."""
    values, medians = draw_differences(shape, rng, (scenario_count, 3, replicate_count))
    values[:, 1] = medians[:, None] + rng.normal(0, 0.001, values[:, 1].shape)
    return has_false_winner(build_analysis(values, is_paired=False), np.zeros((scenario_count, 3)))


def simulate_near(rng: Generator, replicate_count: int, shape: Shape, scenario_count: int) -> bool:
    """Compare means that are equally far from the ideal: A and B at 2, and C at -2. A has ``shape``."""
    values = rng.normal(size=(scenario_count, 3, replicate_count))
    values[:, :1] = draw_differences(shape, rng, (scenario_count, 1, replicate_count))[0]
    analysis = build_analysis(values + np.array([2, 2, -2])[:, None], metric=BUILT_IN_METRICS["bias"].outline)
    return has_false_winner(analysis, np.zeros((scenario_count, 3)))


def simulate_power(rng: Generator, replicate_count: int, se_ratio: float, scenario_count: int) -> bool:
    """Compare two tests of the same estimates, of which A's SEs are ``se_ratio`` times the true one."""
    truth = np.broadcast_to(np.array([0, 2.0])[:, None, None], (scenario_count, 2, replicate_count))
    estimate = truth + rng.normal(size=(scenario_count, 1, replicate_count))
    se = np.broadcast_to(np.array([se_ratio, 1])[:, None], truth.shape)
    columns = fill_normal_inference({"truth": truth.ravel(), "estimate": estimate.ravel(), "se": se.ravel()})
    rejected = score_estimates(columns)["rejection"].reshape(truth.shape)
    analysis = build_analysis(rejected, metric=BUILT_IN_METRICS["rejection"].outline)
    analysis.estimates = analysis.results.assign(estimand="effect", **columns)
    return has_false_winner(analysis, np.zeros((scenario_count, 2)))


def simulate_splits(rng: Generator, replicate_count: int, is_declared: bool, scenario_count: int) -> bool:
    """Compare two ridge fits to exchangeable modalities on splits of one data set: 100 to train, 50 to test.

    A winner counts as false, as it would be without the words "on these data".
    """
    x = rng.normal(size=(2, 150, 20))
    y = x[:, :, :5].sum((0, 2)) / 3 + rng.normal(size=150)
    order = rng.random((replicate_count, 150)).argsort()
    train, test = order[:, :100], order[:, 100:]
    gram = x[:, train].mT @ x[:, train] + 10 * np.eye(20)
    coefficients = np.linalg.solve(gram, x[:, train].mT @ y[train][..., None])
    values = np.square((x[:, test] @ coefficients)[..., 0] - y[test]).mean(-1)
    options = {"source": "resampled", "evaluation": Evaluation(test_subjects=50)} if is_declared else {}
    return has_false_winner(build_analysis(values[None], **options), np.zeros((scenario_count, 2)))


class Case(NamedTuple):
    """One row of the output. ``simulate`` returns whether one report holds a false claim."""

    kind: str
    name: str
    simulate: Callable[..., bool]
    variant: Any
    scenario_count: int


def list_cases() -> Iterator[Case]:
    """Yield every case that is measured."""
    for (name, shape), count in product(SHAPES.items(), (1, 4, 16)):
        yield Case("pairs", name, simulate_pairs, shape, count)
    patterns = ("A fails on its worst 30%", "A fails on 10% at random", "All fail on 10% at random")
    for pattern, count in product(patterns, (1, 4, 16)):
        yield Case("failures", pattern, simulate_failures, pattern, count)
    for (name, shape), count in product(SHAPES.items(), (1, 4, 16)):
        yield Case("equivalence", name, simulate_equivalence, shape, count)
    unconfined = {name: shape for name, shape in SHAPES.items() if shape.period == 1}
    del unconfined["Lognormal, median 0"]  # the cases below centre the values themselves
    for (name, shape), count in product(unconfined.items(), (2, 4, 16)):
        yield Case("effects", name, simulate_effects, shape, count)
    for count in (2, 4, 16):
        name = "Blow-ups in 1 scenario"
        yield Case("effects", name, simulate_confined_effects, SHAPES["Blow-ups everywhere"], count)
    for name, shape in unconfined.items():
        yield Case("targets", name, simulate_targets, shape, 4)
        yield Case("spread", name, simulate_spread, shape, 4)
        yield Case("unpaired", name, simulate_unpaired, shape, 4)
        yield Case("near", name, simulate_near, shape, 4)
    yield Case("power", "SEs 15% too small", simulate_power, 0.85, 2)
    yield Case("splits", "Declared", simulate_splits, True, 1)
    yield Case("splits", "Taken as independent", simulate_splits, False, 1)


def measure_error_rate(case: Case, replicate_count: int, report_count: int) -> float:
    """Return the share of ``report_count`` simulated reports of ``case`` that hold a false claim."""
    rng = create_rng("error rates", case.kind, case.name, case.scenario_count, replicate_count)
    simulate = partial(case.simulate, rng, replicate_count, case.variant, case.scenario_count)
    return float(np.mean([simulate() for _ in range(report_count)]))


def main() -> None:
    """Print the percentage of reports with a false claim, for each case and number of replicates."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reports", type=int, default=500)
    parser.add_argument("--only", nargs="+", choices=sorted({case.kind for case in list_cases()}))
    arguments = parser.parse_args()
    print("| Claim | Case | Scenarios |", " | ".join(f"R = {count}" for count in REPLICATE_COUNTS), "|")
    for case in list_cases():
        if case.kind in (arguments.only or [case.kind]):
            rates = (measure_error_rate(case, count, arguments.reports) for count in REPLICATE_COUNTS)
            cells = [case.kind, case.name, str(case.scenario_count), *(f"{100 * rate:.1f}" for rate in rates)]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
