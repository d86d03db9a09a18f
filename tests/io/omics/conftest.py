from tests.io.omics.fixtures import build_mechanism, frames, load_case, rename_samples

__all__ = ["build_mechanism", "frames", "load_case", "rename_samples"]
