"""Joining results by replicate id, and estimating linear combinations."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from omikit.analysis import grid
from omikit.analysis.grid import LinearCombinations
from omikit.errors import InputError
from tests.analysis.conftest import assign_unique_ids

SIZES = {"n": [100, 400]}


def draw_noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@given(st.integers(0, 1000), st.booleans())
def test_result_array_is_independent_of_row_order(build_analysis, seed, is_paired):
    values = draw_noise(2, 3, 8, seed=seed)
    values[values > 1.5] = np.nan
    prepare = (lambda results: results) if is_paired else assign_unique_ids
    ordered = build_analysis(values, SIZES, edit=prepare)
    shuffled = build_analysis(
        values, SIZES, edit=lambda results: prepare(results).sample(frac=1, random_state=seed)
    )
    pd.testing.assert_frame_equal(ordered.means, shuffled.means, check_exact=True)
    pd.testing.assert_frame_equal(ordered.comparisons, shuffled.comparisons, check_exact=True)


def test_result_array_accepts_categorical_labels(build_analysis):
    values, text_columns = draw_noise(2, 2, 5), ["n", "strategy", "metric", "status", "message"]
    categorical = build_analysis(
        values, SIZES, edit=lambda results: results.astype(dict.fromkeys(text_columns, "category"))
    )
    pd.testing.assert_frame_equal(categorical.paired, build_analysis(values, SIZES).paired)


def test_result_array_joins_unequal_counts_by_id(build_analysis):
    values = draw_noise(1, 2, 10)
    analysis = build_analysis(values, edit=lambda rows: rows.drop(index=[0, 13]))
    row, retained = analysis.paired.iloc[0], [1, 2, *range(4, 10)]
    assert (row["pairs"], row["pairing"]) == (8, "paired")
    assert row["p"] == pytest.approx(stats.ttest_rel(*values[0][:, retained]).pvalue)
    assert analysis.summary["failed"].tolist() == [1, 1]


@pytest.mark.parametrize("is_bridged", [False, True])
def test_paired_uses_welch_test_when_no_ids_match(build_analysis, is_bridged):
    values = draw_noise(1, 3, 24) * [[1], [3], [1]]

    def select_disjoint_ids(rows):
        first = rows["replicate"] <= 9
        retained = np.select(
            [rows["strategy"] == "A", rows["strategy"] == "B"], [first, ~first], is_bridged or first
        )
        return rows[retained.astype(bool)]

    row = build_analysis(values, edit=select_disjoint_ids).paired.iloc[0]
    test = stats.ttest_ind(values[0, 0, :9], values[0, 1, 9:], equal_var=False)
    assert (row["pairs"], row["pairing"]) == (0, "welch")
    assert row[["p", "ci_low", "ci_high"]].tolist() == pytest.approx(
        [test.pvalue, *test.confidence_interval()]
    )


def test_estimate_combinations_pairs_within_scenarios_with_separate_ids(build_analysis):
    values = draw_noise(2, 2, 12) + 5 * draw_noise(2, 1, 12, seed=1)
    analysis = build_analysis(
        values, SIZES, edit=lambda rows: rows.assign(replicate=rows.replicate + rows.n.astype(int))
    )
    estimate = analysis.grid.estimate_combinations(
        LinearCombinations.from_terms([1, 1, 0, 0], [0, 1, 0, 1], [1, -1, -1, 1])
    )
    gaps = values[:, 0] - values[:, 1]
    assert estimate.p[0] == pytest.approx(stats.ttest_ind(gaps[1], gaps[0], equal_var=False).pvalue)
    assert analysis.grid.values.shape[-1] == 12


def test_estimate_combinations_is_independent_of_padding_and_chunks(build_analysis, monkeypatch):
    values = draw_noise(2, 3, 10)
    values[0, 2] = np.nan
    result_array = build_analysis(values, SIZES).grid
    unpadded = result_array.estimate_combinations(LinearCombinations.from_terms([[0], [1]], [0, 1], [1, -1]))
    monkeypatch.setattr("omikit.utils.arrays.CHUNK_CELLS", 1)
    padded = result_array.estimate_combinations(
        LinearCombinations.from_terms([[0], [1]], [2, 0, 1], [0, 1, -1])
    )
    assert padded.mean.tolist() == unpadded.mean.tolist()
    assert unpadded.mean == pytest.approx((values[:, 0] - values[:, 1]).mean(1))


def test_estimate_combinations_takes_excess_within_replicates(build_analysis):
    oracle = draw_noise(2, 10)
    result_array = build_analysis(oracle[:, None] + [[[1]], [[3]]], SIZES, reference={"oracle": oracle}).grid
    estimate = result_array.estimate_combinations(
        LinearCombinations.from_terms([1, 0], 0, [1, -1])._replace(is_excess=True)
    )
    assert (estimate.mean[0], estimate.sd[0]) == (pytest.approx(2), 0)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda rows: pd.concat([rows, rows[:1]]), "repeat"),
        (lambda rows: rows.replace({"strategy": {"B": "other"}}), '"other"'),
    ],
)
def test_result_array_rejects_results_inconsistent_with_outline(build_analysis, edit, message):
    with pytest.raises(InputError, match=message):
        build_analysis(draw_noise(1, 2, 3), edit=edit)


def test_result_array_rejects_too_many_cells(build_analysis, monkeypatch):
    monkeypatch.setattr(grid, "MAX_CELLS", 10)
    with pytest.raises(InputError, match="Split the results"):
        build_analysis(draw_noise(1, 2, 6))


def test_result_array_uses_linear_memory_when_ids_are_unique(build_analysis):
    tracemalloc.start()
    analysis = build_analysis(draw_noise(500, 2, 20), edit=assign_unique_ids)
    assert analysis.grid.estimate_combinations(
        LinearCombinations.from_terms(np.arange(500)[:, None], [0, 1], [1, -1])
    ).welch.all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # a column for every id would take 160 MB
