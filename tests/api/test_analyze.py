"""Tables as simulators export them. Each folder of tests/data/cases says in EXPECTED.md what is right."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import omikit
from omikit import InputError
from omikit.cli import app
from omikit.utils import resources

CASES = Path(__file__).parents[1] / "data" / "cases"


@pytest.fixture
def run_case(tmp_path, monkeypatch):
    """Runs a case's command with more flags. Gives the exit status, what it printed, and the run."""
    monkeypatch.chdir(tmp_path)

    def run_case(name, *flags, line=0):
        shutil.copy(CASES / name / "results.csv", tmp_path)
        words = shlex.split((CASES / name / "cmd.txt").read_text().splitlines()[line])[1:]
        done = CliRunner().invoke(app, [*words, "--no-report", *flags], catch_exceptions=False)
        return done.exit_code, done.output, None if done.exit_code else omikit.Run.open("runs/results")

    return run_case


def table(**columns):
    keys = {**columns, "replicate": range(1, 31), "strategy": ["a", "b"]}
    frame = pd.MultiIndex.from_product(keys.values(), names=keys).to_frame(index=False)
    return frame.assign(
        value=(frame["strategy"] == "b") + np.random.default_rng(0).normal(0, 0.1, len(frame))
    )


def analyze_table(source, out=None, **options):
    return omikit.analyze(source, out, report=False, quiet=True, **options)


def test_analyze_unknown_metric_names_no_winner_without_direction(run_case):
    status, message, run = run_case("metric-direction-guessed")
    assert (status, run.paired["favours"].tolist()) == (0, [""])
    assert "--higher-is-better classif.auc" in message
    status, message, run = run_case("metric-direction-guessed", "--higher-is-better", "classif.auc")
    assert (run.paired["favours"].tolist(), "No winner" in message) == (["good"], False)


def test_analyze_estimates_are_ranked_by_distance_from_truth(run_case):
    assert run_case("estimates-ranked-as-losses")[2].paired["favours"].tolist() == [""]
    run = run_case("estimates-ranked-as-losses", "--near", "estimate=1")[2]
    assert run.paired["favours"].tolist() == ["unbiased"]
    assert run.outline.command.endswith('--factors "" --near estimate=1')


def test_analyze_folds_require_resampled(run_case):
    status, message, _ = run_case("cv-folds-taken-as-independent")
    assert (status, "--resampled RATIO" in message) == (2, True)
    paired = run_case("cv-folds-taken-as-independent", "--resampled", "0.25")[2].paired
    assert set(paired["favours"]) == {""}
    np.testing.assert_allclose(paired["se_interval"], paired["sd"] * np.sqrt(1 / 50 + 0.25))
    assert run_case("cv-folds-taken-as-independent", "--resampled", "0")[2].paired["favours"].any()


def test_analyze_folds_and_repeats_form_one_id(tmp_path):
    folds = table(fold=[1, 2, 3])
    with pytest.raises(InputError, match="--replicate replicate,fold"):
        analyze_table(folds, tmp_path)
    assert analyze_table(folds, tmp_path, replicate="replicate,fold", resampled=0.5).outline.replicates == 90
    assert analyze_table(table(fold_change=[1, 2]), tmp_path).outline.source == "unknown"


def test_analyze_accepts_factors_named_like_statistics(run_case):
    run = run_case("factor-named-p-or-sd")[2]
    assert len(run.outline.scenarios) == 4
    assert set(run.results["p"]) == set(run.summary["p"]) == set(run.paired["factor_p"]) != {0}


def test_analyze_logical_values_give_proportions(run_case):
    content = pd.read_csv(CASES / "logical-values" / "results.csv").groupby("strategy")["covered"].mean()
    assert run_case("logical-values")[2].summary["mean"].tolist() == pytest.approx(content.tolist())


def test_analyze_reads_column_per_strategy(run_case):
    status, message, _ = run_case("simdesign-wide")
    assert (status, "--strategies mean,median" in message) == (2, True)
    run = run_case("simdesign-wide", "--strategies", "mean,median")[2]
    assert (len(run.outline.scenarios), run.paired["pairs"].tolist()) == (4, [5] * 4)
    wide = pd.read_csv(CASES / "simdesign-wide" / "results.csv").query("N == 20 and dist == 'norm'")
    assert run.paired.query("n == 20 and dist == 'norm'")["mean"].item() == pytest.approx(
        (wide["mean"] - wide["median"]).mean()
    )


@pytest.mark.parametrize("line", [0, 1])
def test_analyze_result_column_is_no_factor(run_case, line):
    status, message, _ = run_case("suggested-factors-are-results", line=line)
    assert (status, message.strip().endswith("--factors 'task'.")) == (2, True)


def test_analyze_unordered_factor_reports_middle_level(run_case):
    (effect,) = run_case("unordered-factor-first-to-last")[2].analysis.effects.factors
    assert "beta" in (effect.row.level_from, effect.row.level_to)
    assert effect.mean.moves[0].strategies == ["a", "b"]
    assert abs(effect.gaps[0].mean) == pytest.approx(1, abs=0.2)


def test_analyze_accepts_factor_missing_in_some_scenarios(tmp_path):
    rows = pd.concat([table(design=["free"]), table(design=["linked"], rho=[0.2, 0.8])], ignore_index=True)
    assert analyze_table(rows, tmp_path).outline.factors["rho"] == ["0.2", "0.8", "NA"]
    rows.loc[len(rows) - 1, "rho"] = np.nan
    with pytest.raises(InputError, match='column "rho": it is empty'):
        analyze_table(rows, tmp_path)


def test_analyze_factor_missing_for_some_strategies_is_option(tmp_path):
    rows = pd.concat([table().query("strategy == 'a'"), table(penalty=[1, 5]).query("strategy == 'b'")])
    run = analyze_table(rows.reset_index(drop=True), tmp_path, lower_is_better=["value"])
    assert [s.name for s in run.outline.strategies] == ["a", "b (penalty = 1)", "b (penalty = 5)"]
    assert run.paired["favours"].tolist() == ["a", "a", ""]


def test_analyze_ignores_unused_columns(tmp_path):
    rows = table(task=["x", "y"])
    odd = {"path": [[1.5, at] for at in rows.index], "when": pd.Timestamp(0), "fit": [{"k": 1}] * len(rows)}
    rows.assign(**odd, raw=b"\xff").to_parquet(tmp_path / "t.parquet")
    assert analyze_table(tmp_path / "t.parquet", factors=["task"]).summary.equals(
        analyze_table(rows, tmp_path / "o").summary
    )


def test_analyze_refuses_to_replace_other_results(workspace):
    for name in ("sim_rho0.2.csv", "sim_rho0.8.csv"):
        table().to_csv(workspace.directory / name, index=False)
        assert analyze_table(workspace.directory / name).folder.name == name.removesuffix(".csv")
    existing_directory = workspace.directory / "runs" / "sim_rho0.2"
    with pytest.raises(InputError, match="would replace"):
        analyze_table(workspace.directory / "sim_rho0.8.csv", existing_directory)
    with pytest.raises(InputError, match="would replace"):
        workspace.run_study(existing_directory)
    assert analyze_table(workspace.directory / "sim_rho0.2.csv", title="Again").outline.title == "Again"


def test_analyze_options_keep_study_of_source_run(tmp_path):
    study, short = resources.get_resource_directory("params") / "own-data" / "study.yaml", {"replicates": 4}
    run = omikit.run_study(study, tmp_path, set=short, workers=1, report=False, quiet=True)
    again = analyze_table(
        tmp_path / "results.csv", title="Mine", focus="late", primary="auc", replicate="replicate"
    )
    assert (again.outline.title, again.outline.source) == ("Mine", "resampled")
    np.testing.assert_allclose(
        again.paired["se_interval"], again.paired["sd"] * np.sqrt(1 / 4 + 30 / again.paired["n"])
    )
    run.results.query("n > 20").to_csv(tmp_path / "part.csv", index=False)
    for part in (run.results.query("n > 20"), tmp_path / "part.csv"):
        with pytest.raises(InputError, match="--resampled RATIO"):
            analyze_table(part, tmp_path / "part")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"higher_is_better": ["valu"]}, 'Did you mean "value"'),
        ({"higher_is_better": ["value"], "lower_is_better": ["value"]}, "one direction"),
        ({"near": {"value": "one"}}, "finite value"),
        ({"focus": "aa"}, '--focus: there is no strategy "aa"'),
        ({"resampled": -1}, "such as 0.25"),
    ],
)
def test_analyze_invalid_options_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        analyze_table(table(), tmp_path, **options)


def test_analyze_primary_metric_is_first_with_direction(tmp_path):
    rows = table(metric=["seconds", "power"])
    assert analyze_table(rows, tmp_path, lower_is_better=["seconds"]).outline.metrics[0].name == "seconds"
    assert (
        analyze_table(rows, tmp_path, lower_is_better=["seconds"], primary="Power").outline.metrics[0].name
        == "power"
    )
