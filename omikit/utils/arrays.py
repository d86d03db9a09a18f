"""Cache-efficient passes over large arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from omikit.utils.typing import Array

CHUNK_CELLS = 2**19  # array elements that fit in the processor's cache


@contextmanager
def limit_ufunc_buffer() -> Iterator[None]:
    """Shrink numpy's ufunc buffer inside the block, so that broadcasting over rows does not copy them.

    It changes no value.
    """
    with np.errstate():  # restores the buffer size on exit
        np.setbufsize(256)
        yield


def split_into_chunks(start: int, stop: int, cells_per_index: int) -> list[slice]:
    """Split ``range(start, stop)`` into slices of about ``CHUNK_CELLS`` array elements.

    ``cells_per_index`` is the length of the row or column that each index selects.
    """
    step = max(1, CHUNK_CELLS // max(cells_per_index, 1))
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]


def find_missing_rows(x: Array) -> Array:
    """Return a boolean mask of the rows of the matrix ``x`` in which every value is NaN."""
    # The first column rules out most rows, so few are read in full.
    is_missing: Any = np.isnan(x[:, :1]).all(axis=1)
    is_missing[is_missing] = np.isnan(x[is_missing]).all(axis=1)
    return is_missing
