"""Outlines and results for tests of designs."""

from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from omikit.core.outline import MetricOutline, Outline, Scenario, StrategyOutline, assign_blocks
from omikit.design import build_design

FIVE_FACTORS = ["Sample size", "Dimensions", "Dependence", "Signal", "Quality"]
EIGHT_ROWS = ["-----", "--+++", "-+-+-", "-++-+", "+--++", "+-+--", "++--+", "++++-"]


def make_two_level_factors(names):
    """Return a factor with the levels - and + for each of ``names``."""
    return {name: ["-", "+"] for name in names}


def make_rows_design(names, rows):
    """Return the ``design`` entry that lists ``rows``, each a level of every factor in ``names``."""
    return {"rows": [dict(zip(names, row, strict=True)) for row in rows]}


def make_outline(factors, design="full", exclude=None, strategies=("a",), keys=None, **fields):
    """Return an outline of ``design`` with any other ``fields``. ``keys`` maps a row to its scenario key."""
    rows, layout = build_design(factors, design, exclude)
    size_factor = "n" if "n" in factors else None
    scenarios = [
        Scenario(
            levels=row,
            block=block,
            n=int(row["n"]) if size_factor else None,
            key=keys(row) if keys else "",
            oracle="oracle",
        )
        for row, block in zip(rows, assign_blocks(rows, size_factor), strict=True)
    ]
    fields = {"title": "Test", "replicates": 2, "layout": layout, "size_factor": size_factor} | fields
    return Outline(
        factors=factors,
        scenarios=scenarios,
        strategies=[StrategyOutline(name=name) for name in strategies],
        metrics=[MetricOutline(name="mse", label="Mean squared error", direction="lower")],
        **fields,
    )


def make_results(outline, values):
    """Return the results table of ``values`` (scenarios, strategies, replicates). NaN is a failed fit."""
    values = np.asarray(values, float)
    scenario, strategy, replicate = np.indices(values.shape).reshape(3, -1)
    frame = pd.DataFrame([row.levels for row in outline.scenarios]).iloc[scenario].reset_index(drop=True)
    return frame.assign(
        replicate=replicate + 1,
        strategy=np.array([entry.name for entry in outline.strategies])[strategy],
        metric="mse",
        value=values.ravel(),
        status=np.where(np.isnan(values.ravel()), "failed", "ok"),
        message="",
    )


def make_oracle_reference(outline, values):
    """Return the oracle's rows of reference.csv for ``values`` (scenarios, replicates)."""
    frame = make_results(outline, np.asarray(values)[:, None]).drop(columns=["strategy", "status", "message"])
    return frame.assign(reference="oracle")


@st.composite
def generate_matrices(draw):
    """Draw factors, and distinct rows of their labels in which every label occurs."""
    sizes = draw(st.lists(st.integers(2, 3), min_size=2, max_size=4))
    full = list(product(*("xyz"[:size] for size in sizes)))
    rows = draw(st.permutations(full))[: draw(st.integers(2, min(len(full), 16)))]
    return {name: sorted({row[f] for row in rows}) for f, name in enumerate("ABCD"[: len(sizes)])}, rows


def compute_exact_rank(factors, rows, terms):
    """Return the rank of the model of ``rows`` with a mean and ``terms``, by exact Gaussian elimination."""
    indices = {name: index for index, name in enumerate(factors)}
    cells = [[tuple(row[indices[name]] for name in term) for row in rows] for term in [(), *terms]]
    vectors = [[Fraction(cell == value) for cell in column] for column in cells for value in set(column)]
    rank = 0
    for i in range(len(rows)):
        if pivot := next((vector for vector in vectors if vector[i]), None):
            vectors = [
                [a - b * v[i] / pivot[i] for a, b in zip(v, pivot, strict=True)] if v[i] else v
                for v in vectors
            ]
            rank += 1
    return rank
