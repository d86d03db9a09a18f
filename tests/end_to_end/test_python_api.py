"""What a notebook user meets: runs that keep their numbers, and notebooks that show the right run."""

import pytest

import omikit


def test_run_study_results_are_independent_of_later_runs(workspace):
    runs = [workspace.run_study(set={"settings.r2": r2}) for r2 in (0.1, 0.9)]
    low, high = (run.summary["mean"].mean() for run in runs)
    assert low > high
    assert runs[0].results["value"].mean() == pytest.approx(low)
    reopened = workspace.run_study(set={"settings.r2": 0.9})
    workspace.run_study()
    assert reopened.summary.equals(runs[1].summary)
    assert reopened.results.equals(runs[1].results)
    assert reopened.reference.equals(runs[1].reference)


def test_supplement_opens_run_made_with_overrides(workspace, monkeypatch, capsys):
    workspace.run_study(set={"replicates": 2})
    before = (workspace.run_directory / "manifest.json").read_bytes()
    (workspace.directory / "notebooks" / "study").mkdir(parents=True)
    for directory in ("", "notebooks", "notebooks/study"):
        monkeypatch.chdir(workspace.directory / directory)
        assert omikit.supplement().outline.replicates == 2
    assert (workspace.run_directory / "manifest.json").read_bytes() == before
    assert "--set replicates=2" in capsys.readouterr().out


def test_supplement_without_study_raises(tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    with pytest.raises(omikit.InputError, match="set `study`"):
        omikit.supplement()


def test_run_study_mapping_has_no_command(workspace):
    assert (
        omikit.run_study(workspace.BASE, workspace.run_directory, workers=1, report=False).outline.command
        == ""
    )


def test_run_study_accepts_focus_ideal_value_and_any_factor_name(workspace):
    workspace.write_plugin("def bias(y, prediction):\n    return (prediction - y).mean()")
    levels = {"few": {"rank": 1}, "many": {"rank": 2}}
    metric = {"use": "method.py:bias", "direction": {"near": 0}}
    workspace.write_study(
        focus="late", metrics=[metric], factors={"n": [20], "p": levels, "seconds": {"a": {}}}
    )
    run = workspace.run_study()
    assert (run.outline.metrics[0].direction, run.outline.metrics[0].near) == ("near", 0)
    assert run.paired[["factor_p", "strategy_a"]].to_numpy().tolist() == [["few", "late"], ["many", "late"]]
    assert run.timing["scenario"].tolist() == [0, 0, 1, 1]
    workspace.write_study(focus="lat")
    with pytest.raises(omikit.InputError, match=r'study\.yaml:\d+ focus: .*Did you mean "late"'):
        workspace.run_study()
