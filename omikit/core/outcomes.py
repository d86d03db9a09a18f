"""The kinds of outcome, and what a prediction of each holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from omikit.utils.typing import Array

Outcome = Literal["continuous", "binary", "multiclass", "survival"]


class OutcomeKind(NamedTuple):
    """All that differs between the kinds of outcome, apart from their mathematics."""

    distribution_field: str  # the field of a Prediction that gives more than a point, if any
    default_metrics: tuple[str, ...]
    specific_setting: str  # of the built-in mechanism, which only this kind has
    estimator_type: str  # what scikit-learn calls a model of it


OUTCOME_KINDS: dict[Outcome, OutcomeKind] = {
    "continuous": OutcomeKind("", ("mse",), "", "regressor"),
    "binary": OutcomeKind("proba", ("error_rate", "auc", "brier"), "prevalence", "classifier"),
    "multiclass": OutcomeKind("proba", ("error_rate", "auc", "brier"), "classes", "classifier"),
    "survival": OutcomeKind("survival", ("c_index", "integrated_brier"), "censoring", "survival model"),
}
# The method or attribute of a strategy that fills each field of a Prediction.
PREDICTION_SOURCES = {
    "point": "predict",
    "proba": "predict_proba",
    "survival": "predict_survival",
    "selected": "selected_",
    "outputs": "outputs",
}
SURVIVAL_DTYPE = np.dtype([("event", bool), ("time", float)])


def make_survival_outcome(event: ArrayLike, time: ArrayLike) -> Array:
    """Combine ``event`` (false if censored) and ``time``, each (subjects,), into a structured array."""
    y = np.empty(np.shape(time), SURVIVAL_DTYPE)
    y["event"], y["time"] = event, time
    return y


def infer_value_type(y: Array) -> str:
    """Return what the outcome ``y`` holds, from its dtype: "numbers", "classes" or "survival"."""
    return {"f": "numbers", "i": "classes", "u": "classes", "b": "classes", "V": "survival"}[y.dtype.kind]


def get_strata(y: Array) -> Array:
    """Return each subject's stratum for a split: the class or event in ``y``, or 0 if it is continuous."""
    if infer_value_type(y) == "numbers":
        return np.zeros(len(y), int)
    return (y["event"] if infer_value_type(y) == "survival" else y).astype(int)


@dataclass(frozen=True)
class Prediction:
    """What a strategy, or the oracle, predicts for the test subjects, and its other outputs."""

    point: Any = None  # (subjects,): a value, a class or a risk
    proba: Array | None = None  # (subjects, classes)
    survival: Array | None = None  # (subjects, times), at Sample.times
    selected: Mapping[str, Array] | None = None  # feature indices by modality
    outputs: Mapping[str, Any] | None = None  # by name, without the last underscore
    problems: Mapping[str, str] = field(default_factory=dict)  # why a field that was asked for is None
    # Why an entry of a user's strategy, such as ``labels_``, is unusable: malformed, null or misspelt.
    invalid_entries: Mapping[str, str] = field(default_factory=dict)
    description: str = ""  # of what a user's strategy returned, for messages
    language: str = "Python"  # of the strategy
