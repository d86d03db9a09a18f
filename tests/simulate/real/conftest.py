from tests.io.omics.fixtures import build_mechanism as build
from tests.io.omics.fixtures import frames

__all__ = ["build", "frames"]
