"""Plots of estimates: the zip plot of intervals, the lollipop plot of a measure, and calibration curves."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from omikit.metrics.estimates import INTERVAL_ALPHA, Z_CRITICAL
from omikit.report import style
from omikit.report.plot import marks
from omikit.report.plot.marks import Kwargs, Looks
from omikit.utils.typing import Array

_MAX_INTERVALS = 300


def zip_plot(axes: Axes, estimates: pd.DataFrame, color: str = style.COLOURS[0]) -> None:
    """Draw each interval minus its true value, ranked by the distance of its midpoint relative to its width.

    Args:
        axes: The axes to draw on.
        estimates: The rows of ``section.estimates`` for one scenario, strategy and estimand.
        color: The colour of the intervals that cover the true value. The others are black.
    """
    ends = estimates[["low", "high"]].sub(estimates["truth"], axis=0).dropna().to_numpy()
    with np.errstate(all="ignore"):
        ends = ends[np.argsort(np.nan_to_num(np.abs(ends.sum(1)) / (ends[:, 1] - ends[:, 0])), kind="stable")]
    ranks = np.unique(np.linspace(0, len(ends) - 1, min(len(ends), _MAX_INTERVALS)).round().astype(int))
    low, high = ends[ranks].T
    centiles = 100 * (ranks + 1) / max(len(ends), 1)
    covers_truth = (low <= 0) & (high >= 0)
    for mask, line_colour in ((covers_truth, color), (~covers_truth, "black")):
        x = np.column_stack([low, high, low * np.nan])[mask].ravel()
        axes.plot(x, np.repeat(centiles[mask], 3), color=line_colour, linewidth=0.4)
    axes.axvline(0, color=style.DARK_GREY, linewidth=0.5)
    axes.axhline(100 * (1 - INTERVAL_ALPHA), color=style.GREY, linewidth=0.5, linestyle="--")
    axes.set(ylim=(0, 101), yticks=[5, 50, 95])


def lollipop(
    axes: Axes, performance: pd.DataFrame, looks: Looks, ideal: float = 0.0, scenarios: Array | None = None
) -> None:
    """Draw a line from ``ideal`` to each strategy's value, with brackets at its 95% Monte Carlo interval.

    Args:
        axes: The axes to draw on.
        performance: The rows of ``section.performance`` for one measure and estimand.
        looks: Each strategy's look, as from ``style.looks``.
        ideal: The value at which the lines start.
        scenarios: The scenario of each row, from the top. By default, those in ``performance``.
    """
    scenarios = performance["scenario"].unique() if scenarios is None else scenarios
    brackets: Kwargs = {"markersize": 4.5, "markeredgewidth": 0.1}
    for offset, (name, look) in zip(marks.compute_offsets(len(looks), 0.8), looks.items(), strict=True):
        rows = performance[performance["strategy"] == name]
        value, mcse = marks.align_rows(rows, "scenario", scenarios, ["value", "mcse"]).to_numpy().T
        ends = np.array([value - Z_CRITICAL * mcse, value + Z_CRITICAL * mcse])
        if performance["measure"].isin(["coverage", "rejection"]).all():
            ends = ends.clip(0, 1)
        y = np.arange(len(scenarios)) + offset
        axes.hlines(y, ideal, value, color=look.color, linewidth=0.6)
        axes.plot(value, y, **Kwargs(look.line, linestyle=""))
        for x, marker in zip(ends, ("$($", "$)$"), strict=True):
            axes.plot(x, y, linestyle="", marker=marker, color=look.color, **brackets)
    axes.axvline(ideal, color=style.DARK_GREY, linewidth=0.5)
    marks.configure_rows(axes, len(scenarios), bins=4)


def calibration(axes: Axes, bins: pd.DataFrame, looks: Looks | None = None, bars: bool = True) -> None:
    """Draw the observed proportion of events against the predicted risk, with the line of identity.

    Args:
        axes: The axes to draw on.
        bins: The rows of ``report.calibration`` for one scenario.
        looks: Each strategy's look, as from ``style.looks``.
        bars: Whether to draw bars of one Monte Carlo SE on each side.
    """
    axes.plot([0, 1], [0, 1], color=style.GREY, linewidth=0.5)
    for name, look in marks.resolve_looks(looks, bins["strategy"]).items():
        rows = bins[bins["strategy"] == name]
        predicted, observed, mcse = rows[["predicted", "observed", "mcse"]].to_numpy(float).T
        error = mcse * bars
        estimates = np.column_stack([observed, observed - error, observed + error, np.zeros(len(rows))])
        marks.draw_points(axes, predicted, estimates, look.line | {"markersize": 2.5})
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
