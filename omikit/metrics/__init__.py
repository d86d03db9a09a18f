"""The metrics: how predictions are scored on the test subjects, and other outputs against the truth."""

from omikit.metrics.builtin import BUILT_IN_METRICS
from omikit.metrics.definition import MetricEntry, define_metric, split_by_estimand
from omikit.metrics.metric import Metric

__all__ = ["BUILT_IN_METRICS", "Metric", "MetricEntry", "define_metric", "split_by_estimand"]
