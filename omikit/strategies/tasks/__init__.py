"""The built-in strategies of the tasks other than prediction. They see what a user's would, and no more."""

from omikit.strategies.tasks.base import TaskEstimator, TaskMethod
from omikit.strategies.tasks.clustering import Clustering
from omikit.strategies.tasks.factors import Factors
from omikit.strategies.tasks.inference import Inference

METHODS: dict[str, type[TaskMethod]] = {"clustering": Clustering, "factors": Factors, "inference": Inference}

__all__ = ["METHODS", "TaskEstimator"]
