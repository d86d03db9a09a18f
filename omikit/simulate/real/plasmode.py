"""A known signal in real features, redrawn in each replicate and scaled on the rows that are not held out."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from omikit.simulate.mechanism import Subjects
from omikit.utils.arrays import split_into_chunks
from omikit.utils.typing import Array


class Moments(NamedTuple):
    """The mean and the standard deviation of each feature of a modality."""

    mean: Array
    sd: Array  # 0 for a feature that is constant, or has no value


def compute_moments(x: Array, rows: Array) -> Moments:
    """Return ``np.nanmean`` and ``np.nanstd`` of each column of ``x`` over ``rows``, with 0 for an empty one.

    It works in chunks of columns, so that no whole matrix is held in double precision.
    """
    chunk_moments = []
    for columns in split_into_chunks(0, x.shape[1], len(rows)):
        chunk = x[rows, columns].astype(float)
        count = np.maximum(np.count_nonzero(~np.isnan(chunk), axis=0), 1)
        mean = np.nansum(chunk, axis=0) / count
        chunk_moments.append((mean, np.sqrt(np.nansum((chunk - mean) ** 2, axis=0) / count)))
    return Moments(*map(np.concatenate, zip(*chunk_moments, strict=True)))


class PlasmodeSignal(NamedTuple):
    """A linear signal along the modalities' first joint factor if shared, or orthogonal to it if specific."""

    kind: Literal["shared", "specific"]
    informative: dict[str, int]  # the informative feature count of each modality that contributes
    weights: dict[str, float]

    def draw_signal(
        self, X: Mapping[str, Array], pool: Array, get_moments: Callable[[str], Moments], subjects: Subjects
    ) -> tuple[Array, dict[str, Array]]:
        """Draw the informative features and their effects.

        Args:
            X: The whole data set, by modality (samples, features).
            pool: The rows of the samples that are not held out.
            get_moments: Returns a modality's moments over ``pool``.
            subjects: Any cohort of the replicate, for its population's streams.

        Returns:
            Every sample's signal, of mean 0 and variance 1 over ``pool``; and the indices of the
            informative features by modality.
        """
        selected = {name: np.arange(0) for name in X}
        standardised, signs = {}, {}
        for name, count in self.informative.items():
            mean, sd = get_moments(name)
            order = subjects.create_population_rng("informative", name).permutation(len(sd))
            if len(features := order[sd[order] > 0][:count]):
                standardised[name] = np.nan_to_num((X[name][:, features] - mean[features]) / sd[features])
                uniforms = subjects.create_population_rng("effects", name).random(len(features))
                signs[name] = np.sign(uniforms - 0.5)
                selected[name] = np.sort(features)
        signal = np.zeros(len(next(iter(X.values()))))
        if standardised:
            factor = _compute_joint_factor([z[pool] for z in standardised.values()])
            loadings = {name: z[pool].T @ factor for name, z in standardised.items()}
            # A singular vector's sign is the linear algebra library's choice, so it is drawn instead.
            factor_sign = np.copysign(1, sum(loadings[name] @ signs[name] for name in standardised))
            for name, z in standardised.items():
                if self.kind == "shared":
                    effects = factor_sign * loadings[name]
                else:
                    effects = _project_out(signs[name], loadings[name])
                signal += self.weights[name] * _scale_to_unit_sd(z @ effects, pool)
        return _scale_to_unit_sd(signal, pool), selected


def _compute_joint_factor(matrices: list[Array]) -> Array:
    """Return the first factor (samples,) of a multiple factor analysis of the ``matrices``."""
    joined = np.hstack([matrix / np.linalg.norm(matrix, 2) for matrix in matrices])
    return np.linalg.svd(joined, full_matrices=False).U[:, 0]


def _project_out(effects: Array, loadings: Array) -> Array:
    """Return the part of ``effects`` orthogonal to ``loadings``, or all of ``effects`` if that part is 0."""
    residual = effects - loadings * (loadings @ effects) / max(loadings @ loadings, 1e-300)
    return residual if residual @ residual > 1e-12 else effects


def _scale_to_unit_sd(score: Array, rows: Array) -> Array:
    """Divide ``score`` by its standard deviation over ``rows``, unless that is 0."""
    return score / (score[rows].std() or 1.0)
