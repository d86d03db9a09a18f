from itertools import product

import numpy as np
import pandas as pd
import pytest

from omikit.analysis import Analysis
from omikit.core.outline import MetricOutline, Outline, Scenario, StrategyOutline, assign_blocks

FOUR_SIZES = {"n": [100, 200, 400, 800]}


def build(values, factors=None, names="ABCDEFGHIJKL", direction="lower", edit=None, reference=None, **fields):
    """Analyse ``values`` (scenarios, strategies, replicates) over the full crossing of ``factors``.

    NaN is a failed fit. ``edit`` transforms the results table, ``reference`` maps reference kinds to arrays
    (scenarios, replicates), and ``fields`` are further fields of the outline.
    """
    values = np.asarray(values, float)
    factors = {name: list(map(str, levels)) for name, levels in (factors or {}).items()}
    if not factors and len(values) > 1:
        factors = {"case": list(map(str, range(len(values))))}
    rows = [dict(zip(factors, levels, strict=True)) for levels in product(*factors.values())]
    size_factor = "n" if "n" in factors else None
    outline = Outline(
        title="Test",
        factors=factors,
        size_factor=size_factor,
        scenarios=[
            Scenario(levels=row, block=block, n=size_factor and int(row["n"]))
            for row, block in zip(rows, assign_blocks(rows, size_factor), strict=True)
        ],
        strategies=[StrategyOutline(name=name) for name in names[: values.shape[1]]],
        metrics=[MetricOutline(name="mse", label="Mean squared error", direction=direction)],
        replicates=values.shape[2],
        **fields,
    )
    labels = pd.DataFrame(rows, index=range(len(rows)))
    scenario, strategy, replicate = np.indices(values.shape).reshape(3, -1)
    is_failed = np.isnan(values.ravel())
    results = labels.take(scenario).assign(
        replicate=replicate + 1,
        strategy=np.array(list(names), object)[strategy],
        metric="mse",
        value=values.ravel(),
        status=np.array(["ok", "failed"], object)[is_failed * 1],
        message=np.array(["", "singular"], object)[is_failed * 1],
    )
    results = results.reset_index(drop=True)
    if reference:
        scenario, replicate = np.indices(values[:, 0].shape).reshape(2, -1)
        reference = pd.concat(
            labels.take(scenario).assign(
                replicate=replicate + 1, reference=kind, metric="mse", value=kind_values.ravel()
            )
            for kind, kind_values in reference.items()
        )
    return Analysis(outline, edit(results) if edit else results, reference)


def draw_curves(*means, sd=0.01, replicate_count=50):
    """Draw values (sizes, strategies, replicates) around each curve in ``means``, with zero-sum noise."""
    half = np.random.default_rng(0).normal(size=(len(means[0]), len(means), replicate_count // 2))
    noise = np.concatenate([half, -half], -1) * np.reshape(sd, (-1, 1, 1))
    return np.array(means, float).T[..., None] + noise


def assign_unique_ids(results):
    """Give each row of ``results`` its own replicate id, so that nothing is paired."""
    return results.assign(replicate=range(len(results)))


@pytest.fixture(scope="session")
def build_analysis():
    """Provide ``build``."""
    return build
