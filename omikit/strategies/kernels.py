"""The loops of ridge and of linear prediction that numpy cannot vectorise, compiled by numba.

Importing numba is slow, so import this module inside the functions that use it.
"""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

from omikit.utils.typing import Array


def compile_kernel[F: Callable](function: F) -> F:
    """Compile ``function`` with numba on its first call, and cache the machine code on disk if possible."""
    options: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # there is no writable directory for the cache
        return cast(F, numba.njit(**options)(function))


@compile_kernel
def decompose_shifted(
    diagonal: Array, off_diagonal: Array, shifts: Array, basis: Array
) -> tuple[Array, Array, Array]:
    """Factorise ``T + shift * I = L D L'`` for each of ``shifts``, as LAPACK's ``dpttrf`` does for one.

    Args:
        diagonal: The diagonal of the tridiagonal matrix ``T``, of shape (size,).
        off_diagonal: Its subdiagonal, of shape (size - 1,).
        shifts: Shape (shifts,).
        basis: Shape (size, columns).

    Returns:
        The subdiagonals of ``L`` and the diagonals of ``D^-1``, each of shape (shifts, size); and
        ``b' (T + shift * I)^-1 b`` for each column ``b`` of ``basis``, of shape (shifts, columns).
    """
    size, column_count = basis.shape
    multipliers, inverses = np.zeros((len(shifts), size + 3)), np.zeros((len(shifts), size + 3))
    for k in range(size):
        for s in range(len(shifts)):
            subdiagonal = off_diagonal[k - 1] if k else 0.0
            multipliers[s, k] = subdiagonal * inverses[s, k - 1]
            inverses[s, k] = 1 / (diagonal[k] + shifts[s] - multipliers[s, k] * subdiagonal)
    forms, last_rows = np.zeros((len(shifts), column_count)), np.zeros((len(shifts), column_count))
    for k in range(0, size, 4):  # four rows at a time stay in registers; those past the end have weight 0
        b0, b1 = basis[k], basis[min(k + 1, size - 1)]
        b2, b3 = basis[min(k + 2, size - 1)], basis[min(k + 3, size - 1)]
        for s in range(len(shifts)):
            m0, m1, m2, m3 = multipliers[s, k : k + 4]
            w0, w1, w2, w3 = inverses[s, k : k + 4]
            last_row, total = last_rows[s], forms[s]
            for i in range(column_count):
                x0 = b0[i] - m0 * last_row[i]
                x1 = b1[i] - m1 * x0
                x2 = b2[i] - m2 * x1
                last_row[i] = x3 = b3[i] - m3 * x2
                total[i] += w0 * x0 * x0 + w1 * x1 * x1 + w2 * x2 * x2 + w3 * x3 * x3
    return multipliers[:, :size].copy(), inverses[:, :size].copy(), forms


@compile_kernel
def solve_shifted(multipliers: Array, inverses: Array, right_side: Array) -> Array:
    """Solve ``L D L' x = right_side`` for each shift, and return ``x`` as (shifts, size).

    ``multipliers`` and ``inverses`` come from ``decompose_shifted``.
    """
    shift_count, size = inverses.shape
    x = np.zeros((shift_count, size))
    for s in range(shift_count):
        value = 0.0
        for k in range(size):
            value = right_side[k] - multipliers[s, k] * value
            x[s, k] = value * inverses[s, k]
        for k in range(size - 2, -1, -1):
            x[s, k] -= multipliers[s, k + 1] * x[s, k + 1]
    return x


@compile_kernel
def compute_centred_products(x: Array, mean: Array, weights: Array) -> Array:
    """Return ``weights @ (x - mean).T``, of shape (outputs, subjects). A NaN in ``x`` counts as the mean.

    ``x`` is (subjects, features), ``mean`` is (features,), and ``weights`` is (outputs, features).
    """
    row_count, column_count = x.shape
    if not column_count == len(mean) == weights.shape[1]:  # compiled code would read past the end
        raise ValueError("these subjects have another number of features than the training cohort")
    products = np.empty((len(weights), row_count))
    stride, last = (row_count + 3) // 4, row_count - 1
    for a in range(stride):  # memory delivers four distant rows faster than four adjacent ones
        b, c, d = min(a + stride, last), min(a + 2 * stride, last), min(a + 3 * stride, last)
        for k in range(len(weights)):
            sum_a = sum_b = sum_c = sum_d = 0.0
            for j in range(column_count):
                sum_a += weights[k, j] * _subtract_mean(x[a, j], mean[j])
                sum_b += weights[k, j] * _subtract_mean(x[b, j], mean[j])
                sum_c += weights[k, j] * _subtract_mean(x[c, j], mean[j])
                sum_d += weights[k, j] * _subtract_mean(x[d, j], mean[j])
            products[k, a], products[k, b], products[k, c], products[k, d] = sum_a, sum_b, sum_c, sum_d
    return products


@compile_kernel
def _subtract_mean(value: float, mean: float) -> float:
    """Return ``value - mean``, or 0 if ``value`` is NaN."""
    return 0.0 if np.isnan(value) else value - mean
