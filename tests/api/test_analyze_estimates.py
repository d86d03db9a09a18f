"""Tables of estimates as R and papers write them, and the options for the axis and the display."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import omikit
from omikit import InputError
from omikit.cli import app

CASES = Path(__file__).parents[1] / "data" / "cases"


@pytest.fixture
def run_command(tmp_path):
    """Return a function that runs ``omikit analyze`` on a case, and returns the run and what it printed."""

    def run_command(table, options):
        arguments = ["analyze", str(CASES / table), "--out", str(tmp_path / "out"), "--no-report"]
        result = CliRunner().invoke(app, [*arguments, "--strategy", "method", *shlex.split(options)])
        assert result.exit_code == 0, result.output
        return omikit.Run.open(tmp_path / "out"), result.output

    return run_command


@pytest.fixture
def analyze(tmp_path):
    """Return a function that analyses a table whose estimates are in the column ``b``."""

    def analyze(table, **options):
        options = {"estimate": "b", "se": "se", "truth": 0.0} | options
        return omikit.analyze(table, tmp_path / "out", report=False, quiet=True, **options)

    return analyze


def make_table(**factors):
    keys = {**factors, "replicate": range(1, 41), "strategy": ["a", "b"]}
    table = pd.MultiIndex.from_product(keys.values(), names=keys).to_frame(index=False)
    return table.assign(b=np.random.default_rng(0).normal(size=len(table)), se=1.0)


def get_measure(run, measure):
    return run.performance.query("measure == @measure")["value"].tolist()


def test_analyze_row_names_are_ignored(run_command):
    options = "--replicate rep --estimate est --se se --truth 0.5"
    run, _ = run_command("estimates-with-row-names/results.csv", options)
    assert get_measure(run, "bias") == pytest.approx([-0.0658, -0.0216], abs=5e-5)


@pytest.mark.parametrize("name", ["X", "Unnamed: 0", "...1"])
def test_analyze_resaved_row_names_are_ignored(analyze, name):
    assert analyze(make_table().reset_index(names=name)).outline.factors == {}


def test_analyze_without_replicate_ids_gives_welch_interval(run_command):
    path = "estimates-without-replicate/results.csv"
    run, output = run_command(path, "--estimate est --se se --truth 0.5")
    errors = [(rows["est"] - 0.5) ** 2 for _, rows in pd.read_csv(CASES / path).groupby("method")]
    difference = run.paired.query("metric == 'squared_error'").iloc[0]
    expected = stats.ttest_ind(*errors, equal_var=False).confidence_interval()
    assert (difference["ci_low"], difference["ci_high"]) == pytest.approx(expected)
    assert set(run.performance["replicates"]) == {20}
    assert "no rows are paired" in output


def test_analyze_without_replicate_ids_pairs_no_scenarios(analyze):
    run = analyze(make_table(n=[10, 20]).drop(columns="replicate"))
    assert run.results.query("metric == 'bias'")["replicate"].is_unique


def test_analyze_wide_table_without_ids_pairs_only_within_rows(analyze):
    table = make_table(n=[10, 20]).pivot(index=["n", "replicate"], columns="strategy", values="b")
    options = {"estimate": None, "se": None, "truth": None, "strategies": ["a", "b"]}
    run = analyze(table.reset_index().drop(columns="replicate"), **options)
    assert (run.paired["pairs"].tolist(), run.results["replicate"].nunique()) == ([40, 40], 80)


@pytest.mark.parametrize(
    ("name", "factors", "message"),
    [("rep", None, "may hold the replicate ids"), ("fold", [], "may hold"), ("k", None, "one row for each")],
)
def test_analyze_unnamed_replicate_column_is_refused(analyze, name, factors, message):
    with pytest.raises(InputError, match=message):
        analyze(make_table().rename(columns={"replicate": name}), factors=factors)


def test_analyze_result_column_without_replicate_ids_is_refused(analyze):
    table = make_table().drop(columns="replicate")
    with pytest.raises(InputError, match="unevenly"):
        analyze(table.assign(converged=table["b"] < 1))


@pytest.mark.parametrize(
    ("flags", "expected"),
    [("", [0.925, 0.815]), ("--low low --high high", [0.925, 0.815]), ("--low '' --high ''", [0.815, 0.815])],
)
def test_analyze_own_intervals_give_coverage(run_command, flags, expected):
    options = f"--replicate rep --estimate estimate --se se --truth 1 --factors '' {flags}"
    run, _ = run_command("own-intervals-ignored/results.csv", options)
    assert get_measure(run, "coverage") == pytest.approx(expected)


def test_analyze_broom_columns_need_no_standard_error(analyze):
    table = make_table().drop(columns="se")
    table["conf.low"], table["conf.high"] = table["b"] - 1, table["b"] + 1
    table["p.value"] = np.linspace(0, 0.2, 80)
    run = analyze(table, se=None)
    assert get_measure(run, "coverage") == (table["b"].abs() <= 1).groupby(table["strategy"]).mean().tolist()
    assert get_measure(run, "rejection") == [0.25, 0.25]


def test_analyze_settings_named_like_intervals_stay_factors(analyze):
    run = analyze(make_table(p=[0.1, 0.5], low=[-1], high=[1, 2]))
    assert list(run.outline.factors) == ["p", "low", "high"]


def test_analyze_missing_own_interval_is_failure(analyze):
    table = make_table().assign(low=lambda rows: rows["b"] - 1, high=lambda rows: rows["b"] + 1)
    table.loc[(table["strategy"] == "b") | (table.index == 0), ["low", "high"]] = np.nan
    failures = analyze(table, factors=[]).results.query("status == 'failed'")
    assert failures[["replicate", "strategy", "metric"]].to_numpy().tolist() == [[1, "a", "coverage"]]


def test_analyze_alpha_sets_rejection_level(analyze):
    table = make_table().assign(test=np.repeat(["<0.001", "0.03", "0.2", "> 0.9"], 20))
    run = analyze(table, p="test", alpha=0.01)
    assert run.summary.query("metric == 'rejection'")["mean"].tolist() == [0.25, 0.25]
    assert run.outline.metrics[-1].alpha == 0.01


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"x": 2.0, "y": 1.0}, {"low": "x", "high": "y"}, 'line 2, column "x".*must not exceed'),
        ({"x": 2.0}, {"low": "x"}, "both --low and --high"),
        ({"x": 2.0}, {"p": "x"}, "between 0 and 1"),
        ({"x": "<0.05"}, {"p": "x", "alpha": 0.01}, "does not decide"),
        ({"se": -1}, {}, "not negative"),
        ({"se": "big"}, {}, 'column "se": "big" is not a number'),
        ({"x": np.nan}, {"truth": "x"}, "finite truth"),
        ({}, {"p": "se"}, "different columns"),
        ({}, {"alpha": 5}, "--alpha is 5"),
        ({}, {"alpha": 0.01, "se": None, "factors": []}, "needs a test"),
        ({}, {"estimate": None, "truth": None}, "--se applies to a table of estimates"),
        ({}, {"axis": "size"}, '--axis: there is no factor "size"'),
        ({}, {"display": "absent.yaml"}, "no file"),
    ],
)
def test_analyze_invalid_input_is_refused(analyze, columns, options, message):
    with pytest.raises(InputError, match=message):
        analyze(make_table().assign(**columns), **options)


@pytest.mark.parametrize("table", ["results.csv", "running_ids.csv"])
@pytest.mark.parametrize("flags", ["", "--factors effect", "--factors ''"])
def test_analyze_varying_truth_is_factor(run_command, table, flags):
    options = f"--replicate rep --estimate est --se se --truth effect {flags}"
    run, _ = run_command(f"power-curve-truths/{table}", options)
    rejection = run.summary.query("metric == 'rejection' and strategy == 'A'")["mean"].tolist()
    assert (len(run.outline.scenarios), rejection[0], rejection[-1]) == (21, 0, 1)


def test_analyze_failed_fit_without_truth_level_is_refused(analyze):
    table = make_table(theta=[0.0, 1.0])
    table.loc[3, ["theta", "b", "se"]] = np.nan
    with pytest.raises(InputError, match=r'line 5, column "theta".*every row needs a number'):
        analyze(table, truth="theta")


def test_analyze_truth_drawn_per_replicate_is_no_factor(analyze):
    table = make_table(n=[10, 20])
    table["theta"] = np.random.default_rng(1).normal(size=41)[table["replicate"]]
    run = analyze(table, truth="theta")
    expected = (table["b"] - table["theta"]).groupby([table["n"], table["strategy"]]).mean()
    assert get_measure(run, "bias") == pytest.approx(expected.tolist())


def test_analyze_irregularly_repeated_truth_needs_factors(analyze):
    table = make_table()
    table["theta"] = np.random.default_rng(1).poisson(5, 41)[table["replicate"]]
    with pytest.raises(InputError, match="a factor or a per-replicate value"):
        analyze(table, truth="theta")
    assert analyze(table, truth="theta", factors=[]).outline.factors == {}


def test_analyze_truth_of_each_strategy_is_no_factor(analyze):
    table = make_table(n=[10, 20])
    assert list(
        analyze(table.assign(theta=1.0 * (table["strategy"] == "a")), truth="theta").outline.factors
    ) == ["n"]


def test_analyze_axis_sets_blocks(analyze):
    outline = analyze(make_table(n=[10, 20], rho=[0.1, 0.2, 0.3]), axis="rho").outline
    assert outline.axis == "rho"
    assert {(scenario.n, scenario.block) for scenario in outline.scenarios} == {(10, 1), (20, 2)}


@pytest.mark.parametrize("text", ["a: {Label: Mine}\nn: Size\n", "display: {a: Mine, n: Size}\n"])
def test_analyze_display_file_sets_labels(analyze, tmp_path, text):
    (tmp_path / "labels.yaml").write_text(text)
    outline = analyze(make_table(n=[10, 20]), display=tmp_path / "labels.yaml").outline
    assert (outline.strategies[0].display.label, outline.factor_display["n"].label) == ("Mine", "Size")


def test_analyze_display_error_names_line(analyze, tmp_path):
    (tmp_path / "labels.yaml").write_text("a: Mine\nbais: Error\n")
    with pytest.raises(InputError, match=r'labels\.yaml:2 bais: .*Did you mean "bias"'):
        analyze(make_table(), display=tmp_path / "labels.yaml")


@pytest.mark.parametrize(
    ("insert_lines", "cause"),
    [
        (lambda lines: [lines[0], "number,name,mm,mm", *lines[1:]], "several header rows"),
        (lambda lines: ["n = 10", *lines, "n = 20", *lines], "several tables"),
        (lambda lines: [*lines, "", "strategy,replicate,se,b", "a,41,1.0,0.5"], "several tables"),
    ],
)
def test_analyze_several_headers_are_refused_with_cause(analyze, tmp_path, insert_lines, cause):
    lines = insert_lines(make_table().to_csv(index=False).splitlines())
    (tmp_path / "table.csv").write_text("\n".join(lines))
    with pytest.raises(InputError, match=cause):
        analyze(tmp_path / "table.csv")
