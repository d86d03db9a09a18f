"""The built-in mechanisms of the tasks other than prediction: normal noise around a planted signal."""

from omikit.simulate.planted.base import PlantedModel, build_planted_mechanism
from omikit.simulate.planted.factors import Effects, JointFactors
from omikit.simulate.planted.mixture import Mixture

__all__ = ["Effects", "JointFactors", "Mixture", "PlantedModel", "build_planted_mechanism"]
