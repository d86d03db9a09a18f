"""Studies on the user's own data: a real outcome by repeated subsampling, or a plasmode."""

from omikit.simulate.real.build import build_real_mechanisms, summarize_datasets

__all__ = ["build_real_mechanisms", "summarize_datasets"]
