import csv
from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from omikit.design import build_design, diagnose, fractions
from omikit.design.fractions import build_fraction, find_resolution_iv_size
from omikit.errors import InputError
from tests.design.matrices import make_outline, make_two_level_factors


def is_balanced(codes, level_counts, strength):
    """Return whether every ``strength`` columns of ``codes`` show each combination equally often."""
    return all(
        set(Counter(map(tuple, codes[:, group])).values())
        == {len(codes) / np.prod([level_counts[factor] for factor in group])}
        for group in combinations(range(len(level_counts)), strength)
    )


def test_build_fraction_matches_the_minimum_aberration_catalogue(shared_data):
    with (shared_data / "min_aberration.csv").open() as file:
        catalogue = list(csv.DictReader(file))
    assert len(catalogue) == 25
    for entry in catalogue:
        factor_count = int(entry["factors"])
        diagnosis = diagnose(
            make_outline(
                make_two_level_factors("ABCDEFGHJKLM"[:factor_count]), {"fraction": int(entry["runs"])}
            )
        )
        assert diagnosis.resolution == int(entry["resolution"])
        assert diagnosis.word_lengths == [0, 0, *(int(entry[f"A{j}"]) for j in range(3, factor_count + 1))]
        aliased = {
            tuple(term)
            for alias in diagnosis.aliases
            for term in (alias.effect, alias.other)
            if len(term) > 1
        }
        assert factor_count * (factor_count - 1) // 2 - len(aliased) == int(entry["clear_2fis"])


@pytest.mark.parametrize(
    ("level_counts", "row_count"),
    [
        ([2] * 5, 12),
        ([2] * 11, 12),
        ([2] * 19, 20),
        ([2] * 5, 24),
        ([2] * 27, 28),
        ([2] * 40, 64),
        ([3] * 4, 9),
        ([3] * 13, 27),
        ([2] + [3] * 7, 18),
        ([2, 2, 3, 2, 2], 12),
        ([4, 2, 2, 2, 2], 8),
        ([4] * 5, 16),
        ([2, 3, 4, 2, 1], 24),
        ([3, 3, 3, 2, 2, 2], 36),
        ([3, 2], 6),
    ],
)
def test_build_fraction_has_distinct_rows_balanced_in_pairs(level_counts, row_count):
    codes, _ = build_fraction(level_counts, row_count)
    assert len(np.unique(codes, axis=0)) == len(codes) == row_count
    assert is_balanced(codes, level_counts, 2)


def test_build_fraction_search_is_repeatable():
    factors = {"a": ["1", "2", "3"], **make_two_level_factors("bcde")}
    first = build_design(factors, {"fraction": 12})
    fractions._find_best_array.cache_clear()
    assert build_design(factors, {"fraction": 12}) == first


@pytest.mark.parametrize(
    ("level_counts", "row_count", "message"),
    [
        ([2] * 5, 10, "multiple of 4. The nearest sizes that can be built are 8 and 12"),
        ([2] * 5, 4, "need 6. The nearest size that can be built is 8"),
        ([2] * 5, 64, "only 32. The nearest size that can be built is 32"),
        ([2] * 4, 12, "repeat. The nearest sizes that can be built are 8 and 16"),
        ([3, 2, 2, 2], 8, "is 12"),
        ([3, 2, 2, 2, 2, 2], 12, "found no array.* is 24"),
        ([2] * 12, 2048, "limit is 1,024.* is 1024"),
    ],
)
def test_build_fraction_error_names_the_nearest_feasible_sizes(level_counts, row_count, message):
    with pytest.raises(InputError, match=message):
        build_fraction(level_counts, row_count)


@pytest.mark.parametrize(
    ("level_counts", "row_count", "expected"),
    [
        ([2] * 3, 4, 8),
        ([2] * 7, 8, 16),
        ([2] * 11, 12, 24),
        ([2] * 30, 32, 64),
        ([3] * 4, 9, 27),
        ([3, 2, 2, 2], 12, 24),
    ],
)
def test_find_resolution_iv_size_balances_every_triple(level_counts, row_count, expected):
    assert find_resolution_iv_size(level_counts, row_count) == expected
    assert is_balanced(build_fraction(level_counts, expected)[0], level_counts, 3)
