"""Crossings, targets, and the sizes that match a rival."""

import numpy as np
import pytest

from tests.analysis.conftest import FOUR_SIZES, draw_curves


def test_crossings_are_bracketed_by_significant_sizes(build_analysis):
    analysis = build_analysis(draw_curves([3, 2, 1.5, 1.2], [4, 2.001, 1.25, 1]), FOUR_SIZES)
    (row,) = analysis.crossings.itertuples()
    assert (row.rival, row.strategy, row.n_short, row.n_reached) == ("A", "B", 100, 400)
    assert row.interpolated == pytest.approx(200 * 2 ** (0.001 / 0.251))
    assert build_analysis(draw_curves([3, 2, 1.5, 1.001], [4, 3, 2, 1]), FOUR_SIZES).crossings.empty


@pytest.mark.parametrize("sign", [1, -1])
def test_targets_are_bracketed_without_extrapolation(build_analysis, sign):
    values = sign * draw_curves([4, 3, 1, 0.5], [1, 1, 1, 1], [5, 4, 3, 2.1], [3, 3, 3, 1.9999])
    targets = build_analysis(
        values, FOUR_SIZES, direction="lower" if sign > 0 else "higher", target=2 * sign
    ).targets
    expected = [[200, 400, 200 * 2**0.5], [np.nan, 100, np.nan], [800, np.nan, np.nan], [400, np.nan, np.nan]]
    np.testing.assert_allclose(targets[["n_short", "n_reached", "interpolated"]], expected)


def test_targets_are_not_reached_through_failures(build_analysis):
    values = draw_curves([4, 3, 2.5, 2], sd=1, replicate_count=200)
    values[3, 0, values[3, 0] > 2.5] = np.nan
    values[3, 0, 0] = 6
    assert build_analysis(values, FOUR_SIZES, target=2).targets["n_reached"].isna().all()


def test_matches_bracket_size_that_beats_rival(build_analysis):
    matches = build_analysis(
        draw_curves([2, 1.5, 1.2, 1], [4, 3, 1, 0.9], [5, 4, 3, 2.5]), FOUR_SIZES
    ).matches
    brackets = matches.set_index(["strategy", "rival"])[["n_short", "n_reached", "interpolated"]]
    np.testing.assert_allclose(brackets.loc["B", "A"], [200, 400, 200 * 2**0.5])
    np.testing.assert_allclose(brackets.loc["C", "A"], [800, np.nan, np.nan])
    assert ("A", "B") not in brackets.index
