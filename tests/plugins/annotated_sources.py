"""Plug-ins whose annotations name what only a type checker imports."""

IMPORTS = """
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray
"""
ANNOTATED_PLUGINS = """
@dataclass
class Mean:
    weights: NDArray | None = None
    is_centred: bool | NDArray = None

    def fit(self, X: dict[str, NDArray], y: NDArray) -> None:
        self.mean_ = y.mean()
        self.recorded_ = {"centred": float(self.is_centred is True)}

    def predict(self, X: dict[str, NDArray]) -> NDArray:
        return np.full(X.subjects, self.mean_)


def worst(y: NDArray, prediction: NDArray) -> float:
    return float(np.abs(y - prediction).max())


class Halves:
    def fit(self, X: dict[str, NDArray]):
        self.labels_ = (next(iter(X.values()))[:, 0] > 0).astype(int)
"""
