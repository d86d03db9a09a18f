"""A built-in prediction strategy as an estimator, under the same protocol as a user's."""

from collections.abc import Callable
from typing import Self

import numpy as np

from omikit.core.cohort import Modalities
from omikit.strategies.families import Categorical, Cox, create_family
from omikit.strategies.learners.base import Learner
from omikit.strategies.prediction.integration import Baseline, Integration
from omikit.utils.typing import Array


class PredictionEstimator:
    """An ``integration`` with its ``learner``.

    It has ``predict_proba``, ``predict_survival`` and ``selected_`` only if its ``capabilities`` include
    "proba", "survival" and "selected".
    """

    def __init__(self, integration: Integration, learner: Learner, capabilities: frozenset[str]) -> None:
        self.integration, self.learner, self.capabilities = integration, learner, capabilities

    def fit(self, X: Modalities, y: Array) -> Self:
        """Fit the outcome ``y`` (subjects,) on the cohort ``X``; raise ``ValueError`` if it is degenerate."""
        self._X, self._family = X, create_family(np.asarray(y))
        if not isinstance(self.integration, Baseline) and (message := self._family.describe_degeneracy()):
            raise ValueError(message)
        self.model_ = self.integration.fit(X, self._family, self.learner)
        self._last_X: Modalities | None = None
        if "selected" in self.capabilities and (selected := self.model_.selected) is not None:
            self.selected_ = {name: selected.get(name, np.empty(0, int)) for name in X}
        return self

    def predict(self, X: Modalities) -> Array:
        """Return the value, the class or the risk of each subject of ``X``, of shape (subjects,)."""
        if isinstance(self._family, Categorical):
            scores = (self.model_.predict_votes or self._predict_response)(X)
            return self._family.classes[scores.argmax(axis=1)]
        return self._predict_response(X)

    @property
    def recorded_(self) -> dict[str, float]:
        """The hyperparameters of the fit, by name."""
        values = {"penalty": self.model_.penalty, "rho": self.model_.rho}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def importance_(self) -> dict[str, Array] | None:
        """The norm of each standardised feature's coefficients, where the model is one linear function."""
        if (linear := self.model_.linear) is None:
            return None
        return {name: np.linalg.norm(beta, axis=0) for name, beta in linear.coefficients.items()}

    @property
    def predict_proba(self) -> Callable[[Modalities], Array]:
        """The method from ``X`` to class probabilities, of shape (subjects, classes)."""
        if "proba" not in self.capabilities:
            raise AttributeError("predict_proba")
        return self._predict_response

    @property
    def predict_survival(self) -> Callable[[Modalities, Array], Array]:
        """The method from ``X`` and ``times`` to survival curves, of shape (subjects, times)."""
        if "survival" not in self.capabilities:
            raise AttributeError("predict_survival")
        return self._predict_survival

    def _predict_response(self, X: Modalities) -> Array:
        """Return the model's responses to ``X``, which are cached for the next call."""
        if self._last_X is not X:
            self._last_X, self._last_response = X, self.model_.predict_response(X)
        return self._last_response.copy()

    def _predict_survival(self, X: Modalities, times: Array) -> Array:
        """Return the curves of ``X`` at ``times``: the model's own, or else those of its risks."""
        assert isinstance(self._family, Cox)
        if self.model_.predict_survival:
            return self.model_.predict_survival(X, times)
        training_risk = self.model_.training_risk
        if training_risk is None and not isinstance(self.integration, Baseline):
            training_risk = self.model_.predict_response(self._X)
        return self._family.estimate_survival(training_risk, self._predict_response(X), times)
