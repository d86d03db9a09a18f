import numpy as np
import pytest

from omikit.core.cohort import Modalities


def test_late_uses_observed_modalities(draw_cohort, fit_strategy):
    (train, y), (test, _) = draw_cohort(60), draw_cohort(4)
    train["a"][:20] = np.nan
    test["a"][[0, 2]] = test["b"][[1, 2]] = test["c"][:3] = np.nan
    actual = fit_strategy({"use": "late", "combine": "mean"}, train, y).predict(Modalities(test))
    a = fit_strategy("early", {"a": train["a"][20:]}, y[20:]).predict(Modalities(test))
    b, c = (fit_strategy("early", {name: train[name]}, y).predict(Modalities(test)) for name in "bc")
    np.testing.assert_allclose(actual, [b[0], a[1], y.mean(), (a[3] + b[3] + c[3]) / 3])
    stacked = fit_strategy("late", train, y).predict(Modalities(test))[0]
    assert stacked == pytest.approx(fit_strategy("late", {"b": train["b"]}, y).predict(Modalities(test))[0])


def test_late_vote_follows_majority(draw_cohort, fit_strategy):
    (train, y), test = draw_cohort(50, outcome="binary"), Modalities(draw_cohort(200)[0])
    votes = sum(
        fit_strategy({"use": "single", "modality": name}, train, y, "binary").predict(test) for name in train
    )
    actual = fit_strategy({"use": "late", "combine": "vote"}, train, y, "binary").predict(test)
    np.testing.assert_array_equal(actual, votes >= 2)
