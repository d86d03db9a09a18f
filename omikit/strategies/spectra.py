"""Principal components of the predictors, and the joint factors of multiple factor analysis."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from omikit.core.cohort import Modalities
from omikit.strategies.linalg import (
    RANK_TOLERANCE,
    Tridiagonal,
    compute_leading_eigenpairs,
    reduce_to_tridiagonal,
)
from omikit.strategies.predictors import Predictors
from omikit.utils.typing import Array


def reduce_gram(predictors: Predictors) -> Tridiagonal:
    """Return the tridiagonal form of the Gram matrix of ``predictors``, for ``Predictors.get_cached``."""
    return reduce_to_tridiagonal(predictors.compute_gram())


class PrincipalComponents(NamedTuple):
    """The principal components of the penalised columns of a ``Predictors``."""

    eigenvalues: Array  # (components,), of the Gram matrix
    scores: Array  # (components, subjects)
    eigenvectors: Array  # (components, size of the Gram matrix)

    def map_to_columns(self, predictors: Predictors, theta: Array) -> Array:
        """Convert the coefficients ``theta`` (outputs, components) to those of the ``predictors`` columns."""
        if predictors.is_wide:
            return predictors.convert_dual((theta / np.sqrt(self.eigenvalues)) @ self.eigenvectors)
        return theta @ self.eigenvectors


def compute_components(predictors: Predictors, count: int | None = None) -> PrincipalComponents:
    """Return the first ``count`` principal components of ``predictors``, or all; at most their rank."""
    gram = predictors.compute_gram()
    if count is None or not predictors.column_count:
        values, vectors = np.linalg.eigh(gram)
        values, vectors = values[::-1], vectors.T[::-1]
    else:
        values, vectors = compute_leading_eigenpairs(gram, count)
    is_nonzero = values > RANK_TOLERANCE * values.max(initial=0)
    values, vectors = values[is_nonzero], vectors[is_nonzero]
    if predictors.is_wide:
        return PrincipalComponents(values, np.sqrt(values)[:, None] * vectors, vectors)
    return PrincipalComponents(values, vectors @ predictors.get_cached(Predictors.build_columns), vectors)


class JointFactors(Predictors):
    """Predictors whose penalised columns are the scores of ``count`` joint factors of ``X``.

    The factors are those of multiple factor analysis: the principal components of the modalities ``names``,
    each divided by its first singular value. The modalities in ``unpenalised`` stay out of the factors.
    """

    def __init__(self, X: Modalities, names: Iterable[str], unpenalised: Iterable[str], count: int) -> None:
        super().__init__(X, [(name, 1.0) for name in names if name not in unpenalised], unpenalised)
        self.arguments = (tuple(self.weights), self.unpenalised, count)
        self.scores, self.loadings = X.cached(_compute_factors, tuple(self.weights), count)
        self.column_count = len(self.scores)

    def get_weighted_matrices(self) -> list[tuple[float, Array]]:
        """Return the (subjects, factors) scores, with the weight 1."""
        return [(1.0, self.scores.T)]

    def map_to_features(self, coefficients: Array) -> dict[str, Array]:
        """Convert ``coefficients`` (outputs, factors) to those of the standardised features, by modality."""
        return super().map_to_features(coefficients @ self.loadings)

    def build_table(self, X_new: Modalities | None = None) -> Array:
        """Return the scores of ``X_new``, or else of ``X``, as a new (subjects, factors) array."""
        scores = self.scores if X_new is None else self.build_linear(np.eye(self.column_count))(X_new)
        return scores.T.copy()


def _compute_factors(X: Modalities, names: tuple[str, ...], count: int) -> tuple[Array, Array]:
    """Return the scores (factors, subjects) and loadings (factors, features) of ``JointFactors``."""
    forms = {name: Predictors.from_names(X, [name]).get_cached(reduce_gram) for name in names}
    largest = {name: form.compute_largest_eigenvalue() for name, form in forms.items()}
    balanced = Predictors(X, [(name, value**-0.5 if value > 0 else 0.0) for name, value in largest.items()])
    components = compute_components(balanced, min(count, X.subjects - 1))
    scores = components.scores
    # A sign is arbitrary, and must not differ between machines for a learner that is sensitive to it.
    signs = np.sign(scores[np.arange(len(scores)), np.abs(scores).argmax(axis=1)])
    loadings = balanced.map_to_features(components.map_to_columns(balanced, np.diag(signs)))
    return signs[:, None] * scores, np.hstack(list(loadings.values()))
