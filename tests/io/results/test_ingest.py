"""Importing results that were computed elsewhere."""

import numpy as np
import pandas as pd
import pytest

from omikit.analysis import Analysis
from omikit.errors import InputError
from omikit.io.csv import encode_csv
from omikit.io.results.ingest import import_results
from omikit.io.results.roles import ColumnRoles


@pytest.fixture
def table():
    levels = [[1000, 50, 200], ["p10", "p2"], [1, 2, 3, 4], ["late", "early"], ["time", "mse"]]
    names = ["n", "size", "replicate", "strategy", "metric"]
    frame = pd.MultiIndex.from_product(levels, names=names).to_frame(index=False)
    return frame.assign(value=np.random.default_rng(0).random(len(frame)).round(6))


def test_import_results_outline_has_only_what_table_states(table):
    outline, results = import_results(table)
    assert outline.factors == {"n": ["50", "200", "1000"], "size": ["p2", "p10"]}
    assert [(scenario.n, scenario.block) for scenario in outline.scenarios][2:4] == [(1000, 1), (50, 2)]
    assert [metric.name for metric in outline.metrics] == ["mse", "time"]
    assert (outline.size_factor, outline.replicates, outline.source) == ("n", 4, "unknown")
    assert outline.mechanism is outline.seed is outline.evaluation is None
    assert list(results.columns) == [*table.columns, "status", "message"]


def test_import_results_ignores_row_order_format_and_header_case(table, tmp_path):
    shuffled = table.sample(frac=1, random_state=1).astype({"n": float, "replicate": float})
    shuffled = shuffled.rename(columns={"n": "N", "value": " VALUE ", "strategy": "Strategy"})
    shuffled.to_csv(tmp_path / "t.csv", sep=";", decimal=",")
    shuffled.to_excel(tmp_path / "t.xlsx", index=False)
    shuffled.to_parquet(tmp_path / "t.parquet")
    outline, results = import_results(table)
    for path in tmp_path.iterdir():
        actual_outline, actual_results = import_results(path)
        assert (actual_outline, encode_csv(actual_results)) == (outline, encode_csv(results))


def test_import_results_accepts_other_column_names(table):
    renamed = {"replicate": "rep", "strategy": "method", "value": "AUC", "n": "subjects"}
    wide = table[table.metric == "mse"].drop(columns="metric").rename(columns=renamed)
    outline, results = import_results(wide, ColumnRoles(**renamed))
    assert [(metric.name, metric.direction) for metric in outline.metrics] == [("AUC", "higher")]
    assert results["n"].iloc[0] == "50"
    with pytest.raises(InputError, match=r'no column "replicate".*--replicate'):
        import_results(wide, ColumnRoles(strategy="method", value="AUC"))


def test_import_results_marks_failures_by_status_or_missing_value():
    cells = {
        "value": ["1", "NA", "", "Inf", "2", "oops"],
        "status": ["OK", "ok", "", "ok", "Failed", "error"],
    }
    table = pd.DataFrame(cells | {"replicate": range(1, 7), "strategy": "a", "message": [*[""] * 5, "why"]})
    outline, results = import_results(table)
    assert outline.factors == {}
    assert results["status"].tolist() == ["ok", *["failed"] * 5]
    assert results["value"].isna().tolist() == [False, *[True] * 5]
    assert results["message"].tolist()[::5] == ["", "why"]


def test_import_results_pairs_only_equal_text_ids():
    table = pd.DataFrame(
        {"replicate": ["r10", "r2", "r2", "r10"], "strategy": [*"aabb"], "value": [1, 2, 4, 8]}
    )
    assert import_results(table)[1][["replicate", "value"]].to_numpy().tolist() == [
        [1, 2],
        [1, 4],
        [2, 1],
        [2, 8],
    ]
    outline, results = import_results(table.assign(replicate=table.strategy + table.replicate))
    assert (outline.replicates, results["replicate"].nunique()) == (2, 4)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda table: pd.concat([table, table[3:4]], ignore_index=True), "lines 5 and 98 are duplicates"),
        (
            lambda table: table.assign(elapsed=table.value * 2),
            "\"elapsed\" are nearly all distinct.*--factors 'size'",
        ),
        (lambda table: table.assign(seed=table.replicate + 40), '"seed" are nearly all distinct'),
        (lambda table: table.rename(columns={"size": "reference"}), '"reference" cannot be a factor'),
        (
            lambda table: table.assign(value=table.value.astype(object).mask(table.index == 2, "n.c.")),
            'line 4, column "value"',
        ),
        (
            lambda table: table.assign(strategy=table.strategy.mask(table.index == 2, "")),
            'line 4, column "strategy"',
        ),
        (
            lambda table: table.assign(strategy=table.strategy.mask(table.index == 2, "Late")),
            '"Late" looks like "late"',
        ),
        (lambda table: table.assign(status=1), 'a status is "ok" or "failed"'),
        (lambda table: table.assign(n=table.n / 3), "a sample size is a whole number"),
    ],
)
def test_import_results_invalid_table_error_names_cause(table, corrupt, message):
    with pytest.raises(InputError, match=message):
        import_results(corrupt(table))


def test_import_results_listed_factors_exclude_other_columns(table):
    noisy = table.assign(elapsed=table.value * 2)
    assert import_results(noisy, ColumnRoles(factors=["SIZE", "n"]))[0] == import_results(table)[0]
    assert list(import_results(noisy[noisy["size"] == "p2"], ColumnRoles(factors=[]))[0].factors) == ["n"]


@pytest.mark.parametrize(
    ("name", "strategy", "estimate", "truth", "factors"),
    [("MIsim", "method", "b", 0.5, []), ("relhaz", "model", "theta", -0.5, ["n", "baseline"])],
)
def test_import_results_paired_intervals_match_r(shared_data, name, strategy, estimate, truth, factors):
    table = pd.read_csv(shared_data / "rsimsum" / f"{name}.csv").sample(frac=1, random_state=0)
    table["mse"] = (table[estimate] - truth) ** 2
    analysis = Analysis(*import_results(table, ColumnRoles("dataset", strategy, "mse", factors=factors)))
    expected = pd.read_csv(shared_data / "rsimsum" / f"{name}.paired_ttest.csv", dtype={"n": str})
    merged = analysis.paired.merge(
        expected, left_on=[*factors, "strategy_a", "strategy_b"], right_on=[*factors, "A", "B"]
    )
    assert len(merged) == len(expected)
    np.testing.assert_allclose(
        merged[["mean", "ci_low", "ci_high"]], merged[["mean_diff", "lower", "upper"]], atol=1e-9
    )


def test_import_results_accepts_table_of_only_strategy_columns():
    table = pd.DataFrame({"a": [0.1, 0.2], "b": [0.3, 0.4]})
    _, results = import_results(table, ColumnRoles(strategies=["a", "b"]))
    assert results["replicate"].tolist() == [1, 1, 2, 2]
    assert results["value"].tolist() == [0.1, 0.3, 0.2, 0.4]
