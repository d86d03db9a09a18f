"""Data-generating mechanisms: the built-in models, a user's code, or real data."""

from omikit.simulate.factory import build_mechanisms
from omikit.simulate.mechanism import Mechanism
from omikit.simulate.settings import Settings

__all__ = ["Mechanism", "Settings", "build_mechanisms"]
