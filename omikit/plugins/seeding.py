"""Detects a mechanism that resets a global random number generator."""

import random
from collections.abc import Hashable
from typing import Self

import numpy as np

from omikit.errors import InputError

_CONSEQUENCE = "so the numbers drawn after that are the same in every replicate."


class SeedResetError(InputError):
    """A mechanism sets a fixed seed, so its replicates are not independent. This stops the run."""

    @classmethod
    def from_python_call(cls, function_name: str) -> Self:
        """Return the error for a call of ``function_name``."""
        return cls(
            f"It resets the seed with {function_name}, itself or through a library, {_CONSEQUENCE} Remove "
            "the call and draw from `rng`. Draw what all replicates share at the top level of the file."
        )

    @classmethod
    def from_r_call(cls, location: str) -> Self:
        """Return the error for a call of set.seed at ``location``, which is "file:line" or empty."""
        return cls(
            f"It resets the seed with set.seed{f' at {location}' if location else ''}, itself or through a "
            f"package, {_CONSEQUENCE} Remove the call: omikit seeds R's generator. Draw what all "
            "replicates share at the top level of the file."
        )


def get_global_states() -> dict[str, Hashable]:
    """Return the state of each global generator, by the name of the function that seeds it.

    A state omits its position, so that it is the same after a few more or fewer draws.
    """
    return {
        "numpy.random.seed": np.random.get_state()[1].tobytes(),  # noqa: NPY002
        "random.seed": random.getstate()[1][:-1],
    }
