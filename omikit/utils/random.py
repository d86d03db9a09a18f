"""Random streams and seeds, derived from names and never from position or order."""

import random
from functools import lru_cache

import numpy as np

from omikit.utils.hashing import hash_content


def create_rng(*names: str | int) -> np.random.Generator:
    """Create a generator that depends only on ``names``.

    By convention they are the study's seed, the replicate, the purpose, and whatever else identifies a draw.
    """
    return np.random.Generator(np.random.SFC64(int(hash_content(names), 16)))


@lru_cache(1024)
def derive_seed(*names: str | int) -> int:
    """Return a 32-bit seed that depends only on ``names``, for code that takes an integer."""
    return int(hash_content(names)[:8], 16)


def seed_globals(seed: int) -> None:
    """Seed numpy's and Python's global generators with ``seed``, since a user's code may draw from them."""
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)
