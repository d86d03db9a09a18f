from itertools import combinations

import numpy as np
import pytest
from sklearn.linear_model import Lasso
from sklearn.preprocessing import StandardScaler

from omikit.core.cohort import Modalities


@pytest.mark.parametrize(
    ("entry", "penalties"),
    [
        ({"use": "multi_penalty", "penalty": {"a": 2, "b": 0.5, "c": 0.01}}, [2, 0.5, 0.01]),
        ({"use": "early", "scaled": True, "penalty": 0.1}, [3, 1.2, 0.3]),
    ],
)
def test_multi_penalty_matches_kernel_ridge(draw_cohort, fit_strategy, entry, penalties):
    train, y = draw_cohort(30)
    matrices = [StandardScaler().fit_transform(x) for x in train.values()]
    kernel = sum(z @ z.T / penalty for z, penalty in zip(matrices, penalties, strict=True))
    expected = y.mean() + kernel @ np.linalg.solve(kernel + 30 * np.eye(30), y - y.mean())
    np.testing.assert_allclose(fit_strategy(entry, train, y).predict(Modalities(train)), expected)


def test_cooperative_matches_augmented_lasso(draw_cohort, fit_strategy):
    train, y = draw_cohort(30)
    z, modality_index = (
        StandardScaler().fit_transform(np.hstack(list(train.values()))),
        np.repeat([0, 1, 2], [30, 12, 3]),
    )
    extra = [
        np.sqrt(0.6) * z * ((modality_index == m) * 1.0 - (modality_index == k))
        for m, k in combinations(range(3), 2)
    ]
    lasso = Lasso(0.05 / 4, fit_intercept=False, tol=1e-12, max_iter=10**5)
    lasso.fit(np.vstack([z, *extra]), np.r_[y - y.mean(), np.zeros(90)])
    X = Modalities(train)
    actual = fit_strategy({"use": "cooperative", "rho": 0.6, "penalty": 0.05}, X, y).predict(X)
    np.testing.assert_allclose(actual, y.mean() + z @ lasso.coef_, atol=1e-6)
    early = fit_strategy({"use": "early", "learner": "lasso"}, X, y).predict(X)
    np.testing.assert_allclose(
        fit_strategy({"use": "cooperative", "rho": 1e-12}, X, y).predict(X), early, atol=1e-6
    )


def test_diablo_reaches_fixed_point(draw_cohort, fit_strategy):
    train, y = draw_cohort(50, {"a": 30, "b": 12})
    matrices = [StandardScaler().fit_transform(x) for x in train.values()]
    target, scores = (y - y.mean()) / y.std(), np.zeros((2, 50))
    for j in [0, 1] * 200:
        covariances = matrices[j].T @ (target + 0.5 * scores[1 - j])
        a = np.sign(covariances) * np.maximum(
            np.abs(covariances) - np.sort(np.abs(covariances))[-[7, 4][j]], 0
        )
        scores[j] = matrices[j] @ a / np.linalg.norm(a)
    predictions = [np.polyval(np.polyfit(t, y, 1), t) for t in scores]
    model = fit_strategy({"use": "diablo", "keep": {"a": 6, "b": 3}, "components": 1, "link": 0.5}, train, y)
    expected = np.average(predictions, axis=0, weights=np.corrcoef(y, scores)[0, 1:])
    np.testing.assert_allclose(model.predict(Modalities(train)), expected, atol=1e-7)
    assert {name: len(indices) for name, indices in model.selected_.items()} == {"a": 6, "b": 3}
