"""From a results table to statistics and verdicts. ``docs/statistics.md`` states each method."""

from omikit.analysis.analysis import Analysis, append_jackknife_reference
from omikit.analysis.findings import compute_required_replicates
from omikit.analysis.section import Section

__all__ = ["Analysis", "Section", "append_jackknife_reference", "compute_required_replicates"]
