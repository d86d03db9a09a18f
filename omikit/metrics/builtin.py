"""The table of built-in metrics. ``notebooks/methods/metrics.md`` defines each in words."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import get_args

from omikit.core.outcomes import Outcome
from omikit.core.outline import Direction, MetricOutline
from omikit.metrics import censored, estimates, recovery, scores
from omikit.metrics.metric import Metric, PredictionField

# What a metric scores: the field of a prediction, and the outcomes (None where nothing is predicted).
_Scope = tuple[PredictionField, tuple[str | None, ...]]
_VALUES: _Scope = ("point", ("continuous",))
_CLASSES: _Scope = ("point", ("binary", "multiclass"))
_PROBA: _Scope = ("proba", ("binary", "multiclass"))
_BINARY_PROBA: _Scope = ("proba", ("binary",))
_RISKS: _Scope = ("point", ("survival",))
_CURVES: _Scope = ("survival", ("survival",))
_SELECTED: _Scope = ("selected", (*get_args(Outcome), None))
_OUTPUTS: _Scope = ("outputs", (*get_args(Outcome), None))
# The name, the function, the scope, the label, and the direction or the ideal value.
_TABLE: list[tuple[str, Callable[..., float], _Scope, str, Direction | float]] = [
    ("mse", scores.compute_mse, _VALUES, "Mean squared error", "lower"),
    ("mae", scores.compute_mae, _VALUES, "Mean absolute error", "lower"),
    ("r2", scores.compute_r2, _VALUES, "Test R²", "higher"),
    ("error_rate", scores.compute_error_rate, _CLASSES, "Error rate", "lower"),
    ("balanced_error", scores.compute_balanced_error, _CLASSES, "Balanced error", "lower"),
    ("auc", scores.compute_auc, _PROBA, "Area under the ROC curve", "higher"),
    ("brier", scores.compute_brier, _PROBA, "Brier score", "lower"),
    ("log_loss", scores.compute_log_loss, _PROBA, "Log loss", "lower"),
    ("calibration_slope", scores.compute_calibration_slope, _BINARY_PROBA, "Calibration slope", "none"),
    ("c_index", censored.compute_harrell_c, _RISKS, "Harrell's C", "higher"),
    ("uno_c", censored.compute_uno_c, _RISKS, "Uno's C", "higher"),
    ("integrated_brier", censored.compute_integrated_brier, _CURVES, "Integrated Brier score", "lower"),
    ("selected", scores.count_selected, _SELECTED, "Features selected", "none"),
    ("tpr", scores.compute_tpr, _SELECTED, "True positive rate", "higher"),
    ("fdp", scores.compute_fdp, _SELECTED, "False discovery proportion", "lower"),
    ("fpr", scores.compute_fpr, _SELECTED, "False positive rate", "lower"),
    ("selection_auc", recovery.compute_selection_auc, _OUTPUTS, "Selection AUC", "higher"),
    ("ari", recovery.compute_ari, _OUTPUTS, "Adjusted Rand index", "higher"),
    ("nmi", recovery.compute_nmi, _OUTPUTS, "Normalised mutual information", "higher"),
    ("ami", recovery.compute_ami, _OUTPUTS, "Adjusted mutual information", "higher"),
    ("matched_error", recovery.compute_matched_error, _OUTPUTS, "Matched error", "lower"),
    ("clusters_found", recovery.count_clusters, _OUTPUTS, "Clusters found", "none"),
    ("subspace_f", recovery.compute_subspace_f, _OUTPUTS, "Subspace F", "higher"),
    ("subspace_recall", recovery.compute_subspace_recall, _OUTPUTS, "Subspace recall", "higher"),
    ("factor_r2", recovery.compute_factor_r2, _OUTPUTS, "Matched factor R²", "higher"),
    ("individual_f", recovery.compute_individual_f, _OUTPUTS, "Individual subspace F", "higher"),
    ("signal_loss", recovery.compute_signal_loss, _OUTPUTS, "Signal loss", "lower"),
    ("rank_error", recovery.compute_rank_error, _OUTPUTS, "Error of the joint rank", 0.0),
    ("squared_error", estimates.compute_squared_error, _OUTPUTS, "Squared error of the estimate", "lower"),
    ("bias", estimates.compute_bias, _OUTPUTS, "Bias", 0.0),
    ("coverage", estimates.compute_coverage, _OUTPUTS, "Coverage", 0.95),
    ("rejection", estimates.compute_rejection, _OUTPUTS, "Rejection rate", "higher"),
    ("penalty", partial(recovery.get_recorded, "penalty"), _OUTPUTS, "Chosen penalty", "none"),
    ("rho", partial(recovery.get_recorded, "rho"), _OUTPUTS, "Chosen weight of agreement", "none"),
]
# Part of a metric's key. Raise it when the metric's values change, so that stored values are not reused.
_EDITIONS = {"nmi": 2, "clusters_found": 2}
# The slow modules that a metric's function imports on its first call.
_IMPORTS = dict.fromkeys(("ari", "nmi", "ami", "matched_error"), ("sklearn.metrics",)) | {
    "calibration_slope": ("statsmodels.discrete.discrete_model",),
    "factor_r2": ("scipy.optimize",),
}


def _build_metric(
    name: str, function: Callable[..., float], field: PredictionField, label: str, best: Direction | float
) -> Metric:
    """Return the metric ``name``, which scores ``field``. ``best`` is its direction, or its ideal value."""
    # As for a user's metric, the parameters after the outcome and the prediction name what else it gets.
    parameters = tuple(inspect.signature(function).parameters)
    context_names = parameters if field == "outputs" else parameters[2:]
    ranking = {"direction": "near", "near": best} if isinstance(best, float) else {"direction": best}
    outline = MetricOutline.model_validate({"name": name, "use": name, "label": label, **ranking})
    adjust_oracle = scores.predict_balanced_classes if name == "balanced_error" else None
    identity = [name, _EDITIONS[name]] if name in _EDITIONS else name
    imports = _IMPORTS.get(name, ())
    return Metric(outline, field, function, context_names, identity, None, adjust_oracle, imports)


BUILT_IN_METRICS = {
    name: _build_metric(name, function, field, label, best)
    for name, function, (field, _), label, best in _TABLE
}
SUITABLE_OUTCOMES = {name: outcomes for name, _, (_, outcomes), _, _ in _TABLE}
