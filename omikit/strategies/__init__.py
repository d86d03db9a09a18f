"""The methods under comparison: built-in strategies, and the definition of a user's.

A built-in prediction strategy has three independent parts. The outcome's *family* (``families``) gives the
loss, a *learner* (``learners``) fits one model to ``Predictors``, and an *integration* (``prediction``)
decides which predictors the learner sees. ``tasks`` has the strategies of the other tasks.
"""

from omikit.strategies.registry import StrategyDefinition, StrategyEntry, define_strategy, load_solvers

__all__ = ["StrategyDefinition", "StrategyEntry", "define_strategy", "load_solvers"]
