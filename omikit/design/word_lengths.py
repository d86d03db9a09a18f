"""The generalised word-length pattern (Xu and Wu, 2001), in exact arithmetic.

For each ordered pair of rows, multiply over the factors 1 + (s - 1)z where the rows agree and 1 - z where
they differ, s being the factor's number of levels. The coefficient of z^j in the mean over the pairs is A_j.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from omikit.design.matrix import build_complement
from omikit.utils.arrays import split_into_chunks
from omikit.utils.typing import Array


def compute_word_lengths(codes: Array, level_counts: Sequence[int]) -> list[float]:
    """Return A_1 to A_k of the distinct rows ``codes`` (rows, k), whose factors have ``level_counts``.

    A_j is zero exactly when no interaction of j factors is aliased with the mean.
    """
    row_count = len(codes)
    if 2 * row_count > math.prod(level_counts):
        # A contrast sums to zero over the full crossing, so the rows left out give the same squared sums.
        codes = build_complement(codes, level_counts)
    total = np.zeros(len(level_counts) + 1, object)
    for key, pair_count in _count_distances(codes, level_counts).items():
        polynomial = np.array([pair_count], object)
        for level_count, factor_count in Counter(level_counts).items():
            key, distance = divmod(key, factor_count + 1)
            polynomial = np.convolve(polynomial, build_krawtchouk_table(level_count, factor_count)[distance])
        total += polynomial
    return [value / row_count**2 for value in total[1:]]


def find_resolution(word_lengths: Sequence[float]) -> int | None:
    """Return the smallest j with A_j > 0 in ``word_lengths``, or None for a full crossing."""
    return next((length for length, value in enumerate(word_lengths, 1) if value > 0), None)


@lru_cache(maxsize=256)
def build_krawtchouk_table(level_count: int, factor_count: int) -> Array:
    """Return the table whose row d holds the coefficients of (1 - z)^d (1 + (s - 1)z)^(k - d).

    Here s is ``level_count`` and k is ``factor_count``. The entries are Python integers, for exactness.
    """
    if factor_count == 0:
        return np.ones((1, 1), object)
    previous = build_krawtchouk_table(level_count, factor_count - 1)
    agree, differ = np.array([[1, level_count - 1], [1, -1]], object)
    return np.array([*(np.convolve(row, agree) for row in previous), np.convolve(previous[-1], differ)])


def _count_distances(codes: Array, level_counts: Sequence[int]) -> Counter[int]:
    """Count the ordered pairs of rows of ``codes`` by their Hamming distances.

    A key is a mixed-radix number with a digit for each distinct value in ``level_counts``, the first being
    the least significant. The digit counts the factors with that many levels in which the two rows differ.
    """
    factor_counts = Counter(level_counts)
    key_limit = math.prod(count + 1 for count in factor_counts.values())
    columns = np.ascontiguousarray(codes.T, np.min_scalar_type(max(level_counts, default=1)))
    pair_counts: Counter[int] = Counter()
    for chunk in split_into_chunks(0, len(codes), len(codes)):
        chunk_size = chunk.stop - chunk.start
        keys = np.zeros((chunk_size, len(codes) - chunk.start), np.min_scalar_type(key_limit))
        for level_count, factor_count in reversed(factor_counts.items()):
            keys *= factor_count + 1
            for column in columns[np.equal(level_counts, level_count), chunk.start :]:
                keys += column[:chunk_size, None] != column
        # Pairs within the chunk appear in both orders; those with a later row appear once, and count twice.
        for pair_keys, weight in ((keys[:, :chunk_size], 1), (keys[:, chunk_size:], 2)):
            if key_limit < 2**16:
                counts = np.bincount(pair_keys.ravel())
                distinct_keys, counts = np.flatnonzero(counts), counts[counts > 0]
            else:
                distinct_keys, counts = np.unique(pair_keys, return_counts=True)
            pair_counts.update(dict(zip(distinct_keys.tolist(), (weight * counts).tolist(), strict=True)))
    return pair_counts
