import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances

from omikit.strategies.tasks.kmeans import fit_k_means


def sum_within_squares(points, labels):
    return sum(np.square(points[labels == k] - points[labels == k].mean(0)).sum() for k in set(labels))


@pytest.mark.parametrize(("features", "clusters"), [(3, 2), (5, 8), (200, 3)])
def test_fit_k_means_optima_match_scikit_learn(features, clusters):
    rng, ratios = np.random.default_rng(0), []
    for seed in range(30):
        points = rng.normal(size=(90, features))
        points[:, :3] += 1.5 * rng.normal(size=(clusters, 3))[rng.integers(clusters, size=90)]
        labels = fit_k_means(points, clusters, rng)
        centres = np.array([points[labels == k].mean(0) for k in range(clusters)])
        assert (pairwise_distances(points, centres).argmin(1) == labels).all()
        reference_loss = KMeans(clusters, n_init=10, random_state=seed).fit(points).inertia_
        ratios.append(sum_within_squares(points, labels) / reference_loss)
    assert np.mean(ratios) - 1 <= 3 * np.std(ratios) / np.sqrt(len(ratios)) + 1e-12


@pytest.mark.filterwarnings("error")
def test_fit_k_means_with_fewer_distinct_points_than_clusters():
    rng = np.random.default_rng(0)
    labels = fit_k_means(np.repeat([[0.0], [1.0]], 5, axis=0), 3, rng)
    assert len(set(labels[:5])) == len(set(labels[5:])) == 1 and labels[0] != labels[5]
    assert len(set(fit_k_means(np.zeros((6, 0)), 2, rng))) == 1
