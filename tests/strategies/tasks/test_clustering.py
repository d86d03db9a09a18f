import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import pairwise_distances, silhouette_score

from omikit.strategies.tasks.clustering import score_silhouette


@given(st.integers(0, 999))
def test_score_silhouette_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    points, labels = rng.normal(size=(12, 2)), np.r_[7, rng.integers(3, size=11)]
    assert score_silhouette(labels, pairwise_distances(points)) == pytest.approx(
        silhouette_score(points, labels)
    )
