"""The reference study as a careful scikit-learn user would write it, on joblib, with no help from omikit.

    python benchmarks/peer.py tuned|pipelines|estimator REPLICATES WORKERS

``tuned`` has omikit's definitions. ``pipelines`` is the idiomatic version, whose stacking uses five folds.
"""

import sys
from itertools import product

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

Matrices = list[NDArray]
DIMENSIONS = {"lower": (100, 50, 200), "higher": (1000, 200, 2000)}
SCENARIOS = list(product((100, 400), DIMENSIONS, (0.2, 0.8), ("shared", "specific"), (0, 0.5)))
PENALTY_GRID = np.logspace(-0.5, 3.5, 25)
RANK, INFORMATIVE, LOADING, R2, TEST_SIZE = 2, 40, 0.7, 0.5, 1000


def draw_scenario(scenario: tuple, replicate: int) -> tuple[Matrices, NDArray, Matrices, NDArray]:
    """Draw ``replicate`` of ``scenario``, an entry of ``SCENARIOS``, as ``draw_cohorts`` does."""
    n, dimensions, *settings = scenario
    rng = np.random.default_rng([replicate, SCENARIOS.index(scenario)])
    return draw_cohorts(rng, n, DIMENSIONS[dimensions], *settings)


def draw_cohorts(
    rng: np.random.Generator, n: int, widths: tuple[int, ...], rho: float, signal: str, noise: float
) -> tuple[Matrices, NDArray, Matrices, NDArray]:
    """Draw the training modalities and outcome of ``n`` subjects, then those of the test subjects.

    ``widths`` holds the feature counts. ``rho``, ``signal`` and ``noise`` are omikit's settings
    ``dependence``, ``signal`` and ``noise``.
    """
    size = n + TEST_SIZE
    common = np.sqrt(rho) * rng.standard_normal((size, RANK))
    common = common + np.sqrt(1 - rho) * rng.standard_normal((3, size, RANK))
    private = rng.standard_normal((3, size, RANK))
    X = []
    for c, v, features in zip(common, private, widths, strict=True):
        x = rng.standard_normal((size, features))
        x[:, :INFORMATIVE] *= np.sqrt(1 - LOADING**2 + noise)
        x[:, INFORMATIVE:] *= np.sqrt(1 + noise)
        cycle = LOADING / np.sqrt(2) * np.hstack([c + v, c - v, -c - v, v - c])
        x[:, :INFORMATIVE] += cycle[:, np.arange(INFORMATIVE) % (4 * RANK)]
        X.append(x)
    source, variance = (common, 9 * rho + 3 * (1 - rho)) if signal == "shared" else (private, 3)
    y = np.sqrt(R2 / (RANK * variance)) * source.sum((0, 2)) + np.sqrt(1 - R2) * rng.standard_normal(size)
    return [x[:n] for x in X], y[:n], [x[n:] for x in X], y[n:]


def fit_ridge(x: NDArray, y: NDArray, variance: float, **options: object) -> RidgeCV:
    """Fit ``RidgeCV`` with ``options`` to ``x`` and ``y``, on penalties scaled by the total ``variance``."""
    return RidgeCV(variance * PENALTY_GRID, **options).fit(x, y)


def score_squared_error(model: BaseEstimator, x: NDArray, y: NDArray) -> float:
    """Return the negative mean squared error of ``model`` on ``x`` and ``y``, as a scikit-learn scorer."""
    return -np.mean((model.predict(x) - y) ** 2)


def compute_first_singular_value(x: NDArray) -> float:
    """Return the largest singular value of ``x`` after centring."""
    return PCA(1, svd_solver="arpack", random_state=0).fit(x).singular_values_[0]


def predict_hand_tuned(
    train: Matrices, y: NDArray, test: Matrices, components: tuple = (10,)
) -> dict[str, NDArray]:
    """Fit each strategy to ``train`` and ``y``, and return its predictions for ``test`` by name.

    It scales once, finds only the leading components, and stacks RidgeCV's own held-out predictions.
    Intermediate integration is fitted for each count in ``components``.
    """
    scaler = StandardScaler(copy=False)
    Z, T = scaler.fit_transform(np.hstack(train)), scaler.transform(np.hstack(test))
    widths = [x.shape[1] for x in train]
    boundaries = np.cumsum(widths)[:-1]
    train_modalities, test_modalities = np.hsplit(Z, boundaries), np.hsplit(T, boundaries)

    weights = np.repeat([1 / compute_first_singular_value(z) for z in train_modalities], widths)
    pca = PCA(max(components), svd_solver="arpack", random_state=0, copy=False)
    scores = pca.fit_transform(Z * weights)
    projected, joint = T @ (pca.components_ * weights).T, {}
    for k in components:
        name = f"intermediate {k}" if len(components) > 1 else "intermediate"
        joint[name] = fit_ridge(scores[:, :k], y, scores[:, :k].var(0).sum()).predict(projected[:, :k])

    models = [
        fit_ridge(z, y, z.shape[1], scoring=score_squared_error, store_cv_results=True)
        for z in train_modalities
    ]
    held_out = np.column_stack([m.cv_results_[:, np.argmin(np.abs(m.alphas - m.alpha_))] for m in models])
    stack = LinearRegression(positive=True).fit(held_out, y)
    return {
        "early": fit_ridge(Z, y, Z.shape[1]).predict(T),
        **joint,
        "late": stack.predict(
            np.column_stack([m.predict(t) for m, t in zip(models, test_modalities, strict=True)])
        ),
    }


class SingularValueScaler(TransformerMixin, BaseEstimator):
    """Divides a modality by its first singular value, as multiple factor analysis does."""

    def fit(self, x: NDArray, y: None = None) -> SingularValueScaler:
        """Store the first singular value of ``x``. ``y`` is ignored."""
        self.value_ = compute_first_singular_value(x)
        return self

    def transform(self, x: NDArray) -> NDArray:
        """Return ``x`` divided by the fitted singular value."""
        return x / self.value_


def predict_with_pipelines(train: Matrices, y: NDArray, test: Matrices) -> dict[str, NDArray]:
    """Fit each strategy to ``train`` and ``y`` as a pipeline, and return its predictions for ``test``."""
    X, T = np.hstack(train), np.hstack(test)
    ends = np.cumsum([0, *(x.shape[1] for x in train)])
    columns = {f"m{m}": slice(ends[m], ends[m + 1]) for m in range(len(train))}
    weighted = [
        (name, make_pipeline(StandardScaler(), SingularValueScaler()), c) for name, c in columns.items()
    ]
    base_models = [
        (
            name,
            make_pipeline(
                ColumnTransformer([(name, StandardScaler(), c)]), RidgeCV((c.stop - c.start) * PENALTY_GRID)
            ),
        )
        for name, c in columns.items()
    ]
    models = {
        "early": make_pipeline(StandardScaler(), RidgeCV(X.shape[1] * PENALTY_GRID)),
        "intermediate": make_pipeline(
            ColumnTransformer(weighted), PCA(10, random_state=0), RidgeCV(PENALTY_GRID / 10)
        ),
        "late": StackingRegressor(base_models, LinearRegression(positive=True)),
    }
    return {name: model.fit(X, y).predict(T) for name, model in models.items()}


class PLS:
    """A user's estimator, fitted by the bare loop and, as a plug-in, by omikit."""

    def fit(self, X: dict[str, NDArray], y: NDArray) -> PLS:
        """Fit three PLS components to the concatenated modalities ``X`` and ``y``."""
        self.model_ = PLSRegression(3).fit(np.hstack(list(X.values())), y)
        return self

    def predict(self, X: dict[str, NDArray]) -> NDArray:
        """Predict the outcome from the concatenated modalities ``X``."""
        return self.model_.predict(np.hstack(list(X.values())))


def predict_with_estimator(train: Matrices, y: NDArray, test: Matrices) -> dict[str, NDArray]:
    """Fit ``PLS`` to ``train`` and ``y``, and return its predictions for ``test`` by name."""
    return {"PLS": PLS().fit(dict(enumerate(train)), y).predict(dict(enumerate(test)))}


IMPLEMENTATIONS = {
    "tuned": predict_hand_tuned,
    "pipelines": predict_with_pipelines,
    "estimator": predict_with_estimator,
}


def score_replicate(implementation: str, scenario: tuple, replicate: int) -> dict[str, float]:
    """Return each strategy's test MSE under ``implementation`` in ``replicate`` of ``scenario``."""
    train, y, test, y_test = draw_scenario(scenario, replicate)
    return {
        name: np.mean((prediction - y_test) ** 2)
        for name, prediction in IMPLEMENTATIONS[implementation](train, y, test).items()
    }


if __name__ == "__main__":
    implementation, replicates, workers = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    losses = Parallel(workers)(
        delayed(score_replicate)(implementation, scenario, replicate)
        for replicate in range(replicates)
        for scenario in SCENARIOS
    )
    print({name: float(np.mean([loss[name] for loss in losses])) for name in losses[0]})
