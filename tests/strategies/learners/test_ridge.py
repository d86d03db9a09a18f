import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

from omikit.core.cohort import Modalities


@pytest.mark.parametrize("n", [25, 70])
def test_fit_leave_one_out_with_unpenalised_features_matches_refitting(draw_cohort, fit_strategy, n):
    train, y = draw_cohort(n)
    z = np.column_stack([*(StandardScaler().fit_transform(x) for x in train.values()), np.ones(n)])
    penalty = np.diag(n * 0.3 * (np.arange(46) < 42))
    training_sets = [(np.delete(z, i, 0), np.delete(y, i)) for i in range(n)]
    held_out = [
        row @ np.linalg.solve(a.T @ a + penalty, a.T @ b)
        for row, (a, b) in zip(z, training_sets, strict=True)
    ]
    model = fit_strategy({"use": "early", "penalty": 0.3, "unpenalised": ["c"]}, train, y)
    np.testing.assert_allclose(model.model_.validation.responses, held_out, atol=1e-9)


def test_fit_keeps_samples_of_one_subject_in_one_fold(draw_cohort, fit_strategy):
    train, y = draw_cohort(30, {"a": 200}, signal=0)
    duplicated, y = Modalities({"a": train["a"].repeat(2, axis=0)}), y.repeat(2)
    grouped = duplicated.copy_with_folds(lambda: np.arange(60) // 2 % 5, grouped=True)
    assert 2 * fit_strategy("early", duplicated, y).model_.validation.loss < 0.1 * y.var()
    assert 2 * fit_strategy("early", grouped, y).model_.validation.loss > 0.7 * y.var()
