"""The spread between replicates, and its change with n."""

import numpy as np
import pytest

from tests.analysis.conftest import FOUR_SIZES, draw_curves


def test_spread_changes_match_jackknife_of_whole_replicates(build_analysis):
    values = draw_curves([1, 1], sd=[1, 0.7])
    leave_one_out = np.array(
        [-np.diff(np.delete(values[:, 0], index, 1).var(1, ddof=1))[0] for index in range(50)]
    )
    pseudo_values = 50 * -np.diff(values[:, 0].var(1, ddof=1))[0] - 49 * leave_one_out
    expected = build_analysis(np.stack([pseudo_values, 0 * pseudo_values])[None]).paired["p"][0]
    assert build_analysis(values, {"n": [100, 400]}).spread_changes["p_adjusted"][0] == pytest.approx(
        expected
    )


@pytest.mark.parametrize(("sd", "verdict"), [([1, 1, 1, 0.2], "less"), (1, ""), ([0.2, 1, 1, 1], "more")])
def test_spread_changes_have_verdict_only_when_significant(build_analysis, sd, verdict):
    assert build_analysis(draw_curves([4, 3, 2, 1], sd=sd), FOUR_SIZES).spread_changes[
        "verdict"
    ].tolist() == [verdict]


def test_spread_changes_are_untested_with_failures(build_analysis):
    values = draw_curves([4, 3, 2, 1], sd=[1, 1, 1, 0.2])
    values[3, 0, 0] = np.nan
    assert build_analysis(values, FOUR_SIZES).spread_changes["p_adjusted"].isna().all()


def test_spread_includes_oracle_sd(build_analysis):
    oracle = np.random.default_rng(1).normal(size=(4, 50))
    spread = build_analysis(draw_curves([4, 3, 2, 1]), FOUR_SIZES, reference={"oracle": oracle}).spread
    np.testing.assert_allclose(spread["oracle_sd"], oracle.std(1, ddof=1))
    assert ((spread["sd_low"] < spread["sd"]) & (spread["sd"] < spread["sd_high"])).all()
