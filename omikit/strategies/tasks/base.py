"""What the tasks' strategies share: their interface, and truncated singular value decompositions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from omikit.core.cohort import Modalities
from omikit.errors import InputError
from omikit.strategies.linalg import RANK_TOLERANCE, compute_leading_eigenpairs
from omikit.strategies.prediction.integration import require_modality
from omikit.utils.typing import Array
from omikit.utils.validation import Spec

IntegrationName = Literal["single", "early", "intermediate", "late"]


class TaskMethod(Spec):
    """The built-in strategies of one task. Its fields are their options in the study file."""

    edition: ClassVar[int] = 1  # raise it with any change of the results, so that stored fits are recomputed
    imports: ClassVar[tuple[str, ...]] = ("scipy.linalg",)  # loaded before any fit is timed

    use: IntegrationName

    def compute_outputs(self, X: Modalities, y: Any, random_state: int) -> dict[str, Any]:
        """Fit the cohort ``X`` and any outcome ``y``, seeded by ``random_state``; return outputs by name."""
        raise NotImplementedError

    def check_options(self, modalities: Sequence[str]) -> None:
        """Raise ``InputError`` if the options conflict with each other or with ``modalities``."""
        if (modality := getattr(self, "modality", None)) is not None:
            if self.use != "single":
                raise InputError(f"{self.use} uses every modality. Remove the key.", ("modality",))
            require_modality(modality, modalities, ("modality",))


@dataclass
class TaskEstimator:
    """A ``TaskMethod`` as an estimator, under the same protocol as a user's."""

    method: TaskMethod
    random_state: int

    def fit(self, X: Modalities, y: Any = None) -> Self:
        """Fit ``X`` and any outcome ``y``, and store each output in an attribute that ends in "_"."""
        for name, value in self.method.compute_outputs(X, y, self.random_state).items():
            setattr(self, f"{name}_", value)
        return self


class Spectrum(NamedTuple):
    """The singular value decomposition of ``Z`` (subjects, features), through its smaller Gram matrix."""

    gram: Array
    z: Array | None = None  # only if gram is Z'Z, and not ZZ'

    @classmethod
    def from_matrices(cls, matrices: Iterable[Array]) -> Spectrum:
        """Return the spectrum of ``matrices``, concatenated by columns."""
        z = np.hstack(list(matrices))
        return cls(z.T @ z, z) if 0 < z.shape[1] < len(z) else cls(z @ z.T)

    def compute_values(self) -> Array:
        """Return all the singular values, in descending order."""
        return np.sqrt(np.maximum(np.linalg.eigvalsh(self.gram)[::-1], 0))

    def compute_leading(self, count: int) -> tuple[Array, Array]:
        """Return the ``count`` largest singular values and left vectors (subjects, count), up to the rank."""
        squares, vectors = compute_leading_eigenpairs(self.gram, max(count, 1))
        indices = np.flatnonzero(squares > RANK_TOLERANCE * max(squares[0], 0))[:count]
        values, vectors = np.sqrt(squares[indices]), vectors[indices].T
        return values, vectors if self.z is None else self.z @ (vectors / values)

    def compute_residual_vectors(self, basis: Array, count: int) -> Array:
        """Return ``count`` leading left vectors of ``(I - B B') Z``, for the orthonormal ``basis`` B."""
        if self.z is not None:
            projections = basis.T @ self.z
            _, vectors = Spectrum(self.gram - projections.T @ projections, self.z).compute_leading(count)
            return vectors - basis @ (basis.T @ vectors)
        # (I - B B') G (I - B B') = G - B H' - H B', for H = G B - B (B' G B) / 2.
        h = self.gram @ basis
        h -= basis @ (basis.T @ h) / 2
        return Spectrum(self.gram - np.hstack([basis, h]) @ np.hstack([h, basis]).T).compute_leading(count)[1]


def get_features(X: Modalities, name: str, standardise: bool) -> Array:
    """Return the modality ``name`` of ``X``: standardised if ``standardise``, or else with 0 for NaN."""
    return X.standardised(name) if standardise else np.nan_to_num(X[name])


# Call the functions below through ``X.cached``, so that strategies share their results.


def build_spectrum(X: Modalities, names: tuple[str, ...], is_balanced: bool, standardise: bool) -> Spectrum:
    """Return the spectrum of the concatenated modalities ``names`` of ``X``, prepared by ``get_features``.

    If ``is_balanced``, each is divided by its first singular value, as in multiple factor analysis.
    """
    norms = dict.fromkeys(names, 1.0)
    if is_balanced:
        norms = {name: X.cached(compute_singular_values, name, standardise)[0] or 1.0 for name in names}
    if standardise and sum(X[name].shape[1] for name in names) >= X.subjects:
        return Spectrum(reduce(np.add, (norm**-2 * X.gram(name) for name, norm in norms.items())))
    return Spectrum.from_matrices(1 / norms[name] * get_features(X, name, standardise) for name in names)


def compute_singular_values(X: Modalities, name: str, standardise: bool) -> Array:
    """Return the singular values of ``get_features(X, name, standardise)``, in descending order."""
    return X.cached(build_spectrum, (name,), False, standardise).compute_values()


def compute_svd(
    X: Modalities, names: tuple[str, ...], count: int, is_balanced: bool, standardise: bool
) -> tuple[Array, Array]:
    """Return the ``count`` leading singular values and left vectors (subjects, count) of some modalities.

    The other parameters are those of ``build_spectrum``.
    """
    return X.cached(build_spectrum, names, is_balanced, standardise).compute_leading(count)
