"""Diagnostic flags, and the bootstrap of a skewed difference."""

import numpy as np
import pytest
from scipy import stats

from omikit.analysis.flags import bootstrap_difference
from tests.analysis.conftest import FOUR_SIZES, draw_curves


def list_flag_kinds(analysis):
    return analysis.flags["kind"].tolist()


@pytest.mark.parametrize(
    ("means", "expected"),
    [
        ([8, 2, 1.5, 1.4], []),
        ([1, 1, 1, 1], []),
        ([3, 2, 2.5, 2.2], ["worsens"]),
        ([3, 2.9, 1, 0.9], ["jump"]),
    ],
)
def test_flags_mark_worsening_steps_and_jumps(build_analysis, means, expected):
    assert list_flag_kinds(build_analysis(draw_curves(means), FOUR_SIZES)) == expected


def test_flags_mark_few_replicates(build_analysis):
    assert list_flag_kinds(build_analysis(draw_curves([1], replicate_count=10))) == ["few"]


def test_flags_name_replicate_influential_only_in_differences(build_analysis):
    values = draw_curves([1], [1]) + np.random.default_rng(1).normal(size=50)
    values[0, 0, 6] += 0.5
    flags = build_analysis(values).flags.set_index("kind")
    differences = values[0, 0] - values[0, 1]
    assert flags.loc["influential", ["strategy", "rival", "replicate"]].tolist() == ["A", "B", "7"]
    assert flags.loc["influential", "size"] == pytest.approx(
        differences.mean() - np.delete(differences, 6).mean()
    )
    assert flags.loc["skewed", "size"] == pytest.approx(stats.skew(differences))


def test_bootstrap_difference_is_seeded_by_name_and_follows_skew(build_analysis):
    values = np.zeros((2, 2, 60))
    values[:, 0] = np.random.default_rng(0).exponential(size=(2, 60))
    two_sizes, one_size = build_analysis(values, {"n": [100, 400]}), build_analysis(values[1:], {"n": [400]})
    low, high = bootstrap_difference(two_sizes.grid, 1, "A", "B")
    assert (low, high) == bootstrap_difference(one_size.grid, 0, "A", "B")
    assert low > one_size.paired["ci_low"][0]
    assert high > one_size.paired["ci_high"][0]
