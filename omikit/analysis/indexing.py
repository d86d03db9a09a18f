"""Conversion between the names in a table and indices in the outline."""

import numpy as np
import pandas as pd

from omikit.core.outline import Outline
from omikit.errors import InputError
from omikit.utils.typing import Array


def find_scenarios(frame: pd.DataFrame, outline: Outline) -> Array:
    """Return the index in ``outline`` of the scenario of each row of ``frame``, which has factor columns."""
    # Renumbering after each factor keeps the codes small, however many factors there are.
    scenario_codes = np.zeros(len(outline.scenarios), int)
    row_codes = np.zeros(len(frame), int)
    for factor, levels in outline.factors.items():
        level_indices = pd.Index(levels).get_indexer([row.levels[factor] for row in outline.scenarios])
        row_codes = row_codes * len(levels) + find_indices(frame[factor], levels)
        scenario_codes, distinct_codes = pd.factorize(scenario_codes * len(levels) + level_indices)
        row_codes = pd.Index(distinct_codes).get_indexer(row_codes)
    if (row_codes < 0).any():
        raise InputError("The results hold a scenario that the study lacks. Run the study again.")
    return row_codes


def find_indices(column: pd.Series, names: list[str]) -> Array:
    """Return the index in ``names`` of each value of ``column``. Raise ``InputError`` for any other value."""
    codes, observed = pd.factorize(column, use_na_sentinel=False)
    indices = pd.Index(names).get_indexer([str(name) for name in observed])
    if (indices < 0).any():
        raise InputError(
            f'The results have {column.name} "{observed[indices.argmin()]}", which the study lacks. '
            "Run the study again."
        )
    return indices[codes]


def get_names(names: list[str], indices: Array | int) -> Array:
    """Return the element of ``names`` at each of ``indices``, and "" where the index is -1."""
    return np.array([*names, ""], object)[indices]
