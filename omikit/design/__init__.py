"""The scenario matrix as a design: build its rows, diagnose them, and plan their contrasts."""

from omikit.design.checks import Finding
from omikit.design.diagnosis import Diagnosis, diagnose
from omikit.design.forms import MAX_SCENARIOS, build_design
from omikit.design.spec import DesignSpec, Exclusion
from omikit.design.support import Support, determine_support

__all__ = [
    "MAX_SCENARIOS",
    "DesignSpec",
    "Diagnosis",
    "Exclusion",
    "Finding",
    "Support",
    "build_design",
    "determine_support",
    "diagnose",
]
