"""Ridge, which minimises ``mean loss + penalty * |beta|^2 / 2``, and its exact leave-one-out tuning."""

from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from omikit.strategies.families import Family, Gaussian
from omikit.strategies.learners.base import FittedModel, Validation
from omikit.strategies.learners.conjugate import ConjugateGradients, build_ridge_grid
from omikit.strategies.learners.penalised import PenalisedLearner
from omikit.strategies.predictors import Predictors
from omikit.strategies.spectra import reduce_gram
from omikit.utils.typing import Array


class Ridge(PenalisedLearner):
    """Ridge regression for any family."""

    tuning: Literal["leave_one_out", "folds"] = Field(
        "leave_one_out", description="How a continuous outcome's penalty is chosen; the others use the folds."
    )

    def fit(self, predictors: Predictors, family: Family) -> FittedModel:
        """Fit ridge to the outcome of ``family`` on ``predictors``, tuned by leave-one-out where possible."""
        if isinstance(family, Gaussian) and self.tuning == "leave_one_out" and not predictors.X.grouped:
            return _fit_leave_one_out(predictors, family.y, self.penalty)
        return self.fit_with_solver(ConjugateGradients(predictors, family))


class _Smoother(NamedTuple):
    """All that leave-one-out needs of the features, whose Gram matrix is ``Q T Q'``, for every penalty."""

    penalties: Array
    rotation: Array  # (size, size): Q'
    basis: Array  # (size, subjects): Q' if the predictors are wide, or else the rotated columns
    multipliers: Array  # (penalties, size): with inverses, the factors of T + n * penalty * I
    inverses: Array
    one_minus_leverage: Array  # (penalties, subjects)


def _build_smoother(predictors: Predictors, penalty: float | None) -> _Smoother:
    """Factorise the Gram matrix of ``predictors`` at ``penalty``, or on the default grid if that is None."""
    from omikit.strategies.kernels import decompose_shifted

    n = predictors.X.subjects
    gram = predictors.get_cached(reduce_gram)
    grid = np.array([penalty]) if penalty else build_ridge_grid(gram.diagonal.sum(), n, is_continuous=True)
    rotation = gram.compute_rotation()
    basis = rotation if predictors.is_wide else rotation @ predictors.get_cached(Predictors.build_columns)
    multipliers, inverses, forms = decompose_shifted(gram.diagonal, gram.off_diagonal, n * grid, basis)
    one_minus_leverage = n * grid[:, None] * forms if predictors.is_wide else 1 - forms
    one_minus_leverage -= (predictors.build_unpenalised_columns(has_intercept=True) ** 2).sum(axis=0) / n
    return _Smoother(grid, rotation, basis, multipliers, inverses, one_minus_leverage)


def _fit_leave_one_out(predictors: Predictors, y: Array, penalty: float | None) -> FittedModel:
    """Fit ridge to ``y`` on ``predictors``, at ``penalty`` or else with the least leave-one-out error.

    A subject's held-out residual is exactly ``residual / (1 - leverage)``. The library equivalent is
    scikit-learn's ``RidgeCV``, with ``alphas = n * penalties``.
    """
    from omikit.strategies.kernels import solve_shifted

    n = len(y)
    unpenalised = predictors.build_unpenalised_columns(has_intercept=True)
    unpenalised_beta = unpenalised @ y / n
    target = y - unpenalised_beta @ unpenalised
    if predictors.column_count:
        smoother = predictors.get_cached(_build_smoother, penalty)
        penalties, one_minus_leverage = smoother.penalties, smoother.one_minus_leverage
        solutions = solve_shifted(smoother.multipliers, smoother.inverses, smoother.basis @ target)
        products = solutions @ smoother.basis  # the dual coefficients if wide, or else the fitted values
        residuals = n * penalties[:, None] * products if predictors.is_wide else target - products
    else:
        penalties, residuals = np.zeros(1), target[None]
        one_minus_leverage = 1 - (unpenalised**2).sum(axis=0)[None] / n
    # A subject with the leverage 1 cannot be predicted from the others, and gets the mean.
    errors = np.full(residuals.shape, y - unpenalised_beta[0])
    np.divide(residuals, one_minus_leverage, out=errors, where=one_minus_leverage > 1e-12)
    losses = np.einsum("ij,ij->i", errors, errors) / (2 * n)
    best = int(losses.argmin())
    if not predictors.column_count:
        beta = np.empty((1, 0))
    elif predictors.is_wide:
        beta = predictors.convert_dual(products[[best]])
    else:
        beta = solutions[[best]] @ smoother.rotation
    linear = predictors.build_linear(beta, unpenalised_beta[None])
    result = Validation(y - errors[best], float(losses[best]))
    return FittedModel(lambda X: linear(X)[0], lambda: result, linear=linear, penalty=float(penalties[best]))
