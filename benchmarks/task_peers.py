"""The tasks' example studies as careful users of scikit-learn and statsmodels would write them, on joblib.

    python benchmarks/task_peers.py clustering|factors|factors-pca|inference|tuning REPLICATES WORKERS

Each has omikit's definitions and default metrics, scales once, and shares what its strategies have in common.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray

Matrices = list[NDArray]
Scores = dict[str, list[float]]  # by strategy, the primary metric first
FEATURES, INFORMATIVE = (150, 50, 300), 40  # methylation, protein, rna


def standardise_modalities(X: Matrices) -> Matrices:
    """Scale every feature of the modalities ``X`` to mean 0 and variance 1."""
    return [(x - x.mean(0)) / x.std(0) for x in X]


def decompose_by_gram(z: NDArray, count: int | None = None) -> tuple[NDArray, NDArray]:
    """Return the ``count`` leading singular values and left vectors of ``z``, or all of them.

    It decomposes the smaller Gram matrix, which is several times faster than an SVD.
    """
    is_wide = z.shape[1] >= len(z)
    values, vectors = np.linalg.eigh(z @ z.T if is_wide else z.T @ z)
    values, vectors = np.sqrt(values[::-1][:count].clip(1e-20)), vectors[:, ::-1][:, :count]
    return values, vectors if is_wide else z @ vectors / values


def decompose_by_pca(z: NDArray, count: int | None = None) -> tuple[NDArray, NDArray]:
    """Return the same as ``decompose_by_gram`` for ``z`` and ``count``, with scikit-learn's PCA."""
    from sklearn.decomposition import PCA

    is_truncated = count and min(z.shape) > 50
    solver = "arpack" if is_truncated else "covariance_eigh" if z.shape[1] < len(z) else "full"
    scores = (pca := PCA(count, svd_solver=solver, random_state=0)).fit_transform(z)
    return pca.singular_values_, scores / pca.singular_values_.clip(1e-10)


def draw_clusters(rng: np.random.Generator, separation: float, signal: str) -> tuple[Matrices, NDArray]:
    """Draw modalities and labels of three clusters at ``separation``; ``signal`` is shared or specific."""
    labels, X = rng.integers(3, size=150), [rng.standard_normal((150, p)) for p in FEATURES]
    for index, x in enumerate(X):
        is_shifted = np.arange(3)[:, None] == (
            np.arange(INFORMATIVE) % 3 if signal == "shared" else [index] * 40
        )
        share = 1 / 3 if signal == "shared" else 1
        means = (
            is_shifted / np.sqrt(is_shifted.sum(1, keepdims=True).clip(1)) * separation * np.sqrt(share / 2)
        )
        x[:, :INFORMATIVE] += means[labels]
    return X, labels


def score_clustering(X: Matrices, truth: NDArray) -> Scores:
    """Cluster the modalities ``X`` by each strategy, and score the labels against ``truth``."""
    from scipy.optimize import linear_sum_assignment
    from sklearn import metrics
    from sklearn.cluster import AgglomerativeClustering, KMeans

    Z = standardise_modalities(X)
    k_means = KMeans(3, n_init=10, random_state=0).fit_predict
    modality_labels = [k_means(z) for z in Z]
    values, vectors = decompose_by_gram(np.hstack([z / decompose_by_gram(z)[0][0] for z in Z]))
    distances = np.mean([labels[:, None] != labels for labels in modality_labels], axis=0)
    silhouettes = [metrics.silhouette_score(*pair) for pair in zip(Z, modality_labels, strict=True)]
    clusterings = {
        "single": modality_labels[np.argmax(silhouettes)],
        "early": k_means(np.hstack(Z)),
        "intermediate": k_means(vectors[:, :10] * values[:10]),
        "late": AgglomerativeClustering(3, metric="precomputed", linkage="average").fit_predict(distances),
    }

    def compute_scores(labels: NDArray) -> list[float]:
        """Return the ARI, NMI, matched error and cluster count of ``labels``."""
        table = metrics.cluster.contingency_matrix(truth, labels)
        error = 1 - table[linear_sum_assignment(table, maximize=True)].sum() / len(truth)
        ari, nmi = metrics.adjusted_rand_score, metrics.normalized_mutual_info_score
        return [ari(truth, labels), nmi(truth, labels), error, table.shape[1]]

    return {name: compute_scores(labels) for name, labels in clusterings.items()}


def draw_factors(rng: np.random.Generator, n: int, rna: float = 0.4) -> tuple[Matrices, NDArray, Matrices]:
    """Draw the modalities of ``n`` subjects, their joint scores and their noiseless signals.

    ``rna`` is the strength of the individual factors of the last modality.
    """
    joint, signals = rng.standard_normal((n, 2)), [np.zeros((n, p)) for p in FEATURES]
    waves = np.cos(np.pi * np.outer(np.arange(4), np.arange(INFORMATIVE) + 0.5) / INFORMATIVE)
    for signal, individual in zip(signals, (0.4, 0.4, rna), strict=True):
        sizes = np.sqrt(np.array([0.4, 0.28, individual, 0.7 * individual]) / (waves**2).mean(1))
        signal[:, :INFORMATIVE] = np.hstack([joint, rng.standard_normal((n, 2))]) * sizes @ waves
    return [signal + rng.standard_normal(signal.shape) for signal in signals], joint, signals


def score_factors(
    X: Matrices, truth: NDArray, signals: Matrices, decompose: Callable = decompose_by_gram
) -> Scores:
    """Factorise ``X`` by each strategy, and score it against the joint scores ``truth`` and ``signals``.

    ``decompose`` computes singular values and left vectors.
    """
    from scipy.optimize import linear_sum_assignment

    Z = standardise_modalities(X)
    truth = standardise_modalities([truth])[0] / np.sqrt(len(truth))
    spectra, ranks = [decompose(z) for z in Z], []
    for z, (values, _) in zip(Z, spectra, strict=True):
        ratio = min(z.shape) / max(z.shape)
        ranks.append((values > np.polyval([0.56, -0.95, 1.82, 1.43], ratio) * np.median(values)).sum())
    values, joint_basis = decompose(
        np.hstack([u[:, :rank] for (_, u), rank in zip(spectra, ranks, strict=True)])
    )
    rank = (values**2 > 2.5).sum()
    balanced = np.hstack([z / values[0] for z, (values, _) in zip(Z, spectra, strict=True)])
    solutions = {
        "early": (decompose(np.hstack(Z), 2)[1], [2] * 3),
        "intermediate": (decompose(balanced, 2)[1], [2] * 3),
        "late": (decompose(np.hstack([u[:, :4] for _, u in spectra]), 2)[1], [2] * 3),
        "late with ranks chosen": (joint_basis[:, :rank], [max(total - rank, 0) for total in ranks]),
    }

    def compute_scores(joint: NDArray, individual_ranks: list[int]) -> list[float]:
        """Return the default factor metrics of the basis ``joint``, with ``individual_ranks`` by modality."""
        loss = 0.0
        for x, z, signal, count in zip(X, Z, signals, individual_ranks, strict=True):
            basis = np.hstack([joint, decompose(z - joint @ (joint.T @ z), count)[1]])
            centred = signal - signal.mean(0)
            loss += np.square(basis @ (basis.T @ z) * x.std(0) - centred).sum() / np.square(centred).sum()
        overlap, r2 = np.square(np.linalg.qr(truth)[0].T @ joint).sum(), np.square(truth.T @ joint)
        matched = r2[linear_sum_assignment(r2, maximize=True)].sum() / 2
        return [2 * overlap / (2 + joint.shape[1]), overlap / 2, matched, loss, joint.shape[1] - 2]

    return {name: compute_scores(*solution) for name, solution in solutions.items()}


def draw_confounded(rng: np.random.Generator, confounder: float) -> tuple[Matrices, NDArray]:
    """Draw modalities and an outcome on which a joint factor has the effect ``confounder``."""
    X, joint, _ = draw_factors(rng, 150)
    return X, 0.2 * X[2].sum(1) / np.sqrt(300) + confounder * joint[:, 0] + rng.standard_normal(150)


def score_inference(X: Matrices, y: NDArray) -> Scores:
    """Estimate the effect of each modality of ``X`` on ``y`` by each strategy, and score the estimates."""
    from statsmodels.regression.linear_model import OLS

    Z = standardise_modalities(X)
    sums = [x.sum(1) / np.sqrt(x.shape[1]) for x in X]
    truth = np.array([0, 0, 0.2])
    spectra, rows = [decompose_by_gram(z) for z in Z], {}
    for m in range(3):
        others = [k for k in range(3) if k != m]
        components = {
            "early": [decompose_by_gram(np.hstack([Z[k] for k in others]))[1][:, :5]],
            "intermediate": [
                decompose_by_gram(np.hstack([Z[k] / spectra[k][0][0] for k in others]))[1][:, :5]
            ],
            "late": [spectra[k][1][:, :5] for k in others],
        }
        adjusted = {name: [*(sums[k] for k in others), *scores] for name, scores in components.items()}
        for name, columns in {"single": [], **adjusted}.items():
            fit = OLS(y, np.column_stack([sums[m], np.ones(len(y)), *columns])).fit()
            rows.setdefault(name, []).append([fit.params[0], *fit.conf_int()[0], fit.pvalues[0]])

    def compute_scores(estimate: NDArray, low: NDArray, high: NDArray, p: NDArray) -> list[float]:
        """Return the mean squared error, then the bias, coverage and rejection of each estimand."""
        error = estimate - truth
        return [np.mean(error**2), *error, *((low <= truth) & (truth <= high)), *(p <= 0.05)]

    return {name: compute_scores(*np.transpose(estimates)) for name, estimates in rows.items()}


def draw_prediction(rng: np.random.Generator, signal: str) -> tuple[Matrices, NDArray, Matrices, NDArray]:
    """Draw a training and a test cohort whose ``signal`` is "shared" or "specific"."""
    import peer

    return peer.draw_cohorts(rng, 200, FEATURES, 0.5, signal, 0)


def score_tuning(train: Matrices, y: NDArray, test: Matrices, truth: NDArray) -> Scores:
    """Fit to ``train`` and ``y`` with each number of components, and score ``test`` against ``truth``."""
    import peer

    predictions = peer.predict_hand_tuned(train, y, test, components=(1, 2, 5, 10, 20, 50))
    return {name: [np.mean((prediction - truth) ** 2)] for name, prediction in predictions.items()}


STUDIES = {
    "clustering": (score_clustering, draw_clusters, list(product((3, 4, 5, 6), ("shared", "specific")))),
    "factors": (score_factors, draw_factors, list(product((100, 200, 400), (0.4, 2)))),
    "factors-pca": (
        partial(score_factors, decompose=decompose_by_pca),
        draw_factors,
        list(product((100, 200, 400), (0.4, 2))),
    ),
    "inference": (score_inference, draw_confounded, [(0,), (0.25,), (0.5,)]),
    "tuning": (score_tuning, draw_prediction, [("shared",), ("specific",)]),
}


def score_replicate(study: str, scenario: int, replicate: int) -> Scores:
    """Draw and score ``replicate`` of the scenario with index ``scenario`` of ``study``."""
    fit, draw, scenarios = STUDIES[study]
    return fit(*draw(np.random.default_rng([replicate, scenario]), *scenarios[scenario]))


if __name__ == "__main__":
    study, replicates, workers = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    cohorts = product(range(len(STUDIES[study][2])), range(replicates))
    scores = Parallel(workers)(delayed(score_replicate)(study, *cohort) for cohort in cohorts)
    print(json.dumps({name: np.mean([row[name] for row in scores], axis=0)[0] for name in scores[0]}))
