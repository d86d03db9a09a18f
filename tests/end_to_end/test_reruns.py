"""The same study gives the same numbers, and each edit costs exactly what it changed."""

import json

import pandas as pd
import pytest

import omikit

MEAN_METHOD = """
    import numpy as np, helper
    class Method:
        def __init__(self, shift=0.0): self.shift = shift
        def fit(self, X, y):
            with open("fits.log", "a") as log: log.write("x")
            self.mean = y.mean() + self.shift + helper.OFFSET
        def predict(self, X): return np.full(len(X["rna"]), self.mean)
"""
MINE = {"name": "mine", "use": "method.py:Method"}
KEY_COLUMNS = ["n", "dependence", "replicate", "strategy", "metric"]


def test_run_study_writes_identical_bytes_for_any_worker_count(workspace):
    workspace.write_study(strategies=["early", "intermediate", "late"], metrics=["mse", "mae", "r2"])
    serial, parallel = (
        workspace.run_study(workspace.directory / str(workers), workers).folder for workers in (1, 2)
    )
    for name in "results.csv", "reference.csv", "tables/summary.csv", "tables/paired.csv", "manifest.json":
        assert (serial / name).read_bytes() == (parallel / name).read_bytes()
    assert (
        (serial / "results.csv")
        .read_text()
        .startswith("n,dependence,replicate,strategy,metric,value,status,message\n")
    )


def test_run_study_keeps_values_when_other_parts_change(workspace):
    workspace.write_study(factors={"n": [40], "dependence": [0.8]}, strategies=["late"], replicates=2)
    subset = workspace.run_study(workspace.directory / "alone").results
    workspace.write_study(
        settings={"features": {"protein": 12, "rna": 30}},
        factors={"dependence": [0.8, 0.5, 0.2], "n": [60, 40, 20]},
        strategies=["intermediate", "late", "early"],
    )
    joined = subset.merge(workspace.run_study().results, on=KEY_COLUMNS)
    assert len(joined) == 2 and (joined.value_x == joined.value_y).all()


def test_run_study_computes_only_fits_affected_by_edit(workspace, capsys):
    workspace.write_plugin(MEAN_METHOD)
    workspace.write_plugin("OFFSET = 0", "helper.py")
    study = {"strategies": ["early", MINE]}

    def count_fits(reason, **changes):
        study.update(changes)
        workspace.write_study(**study)
        (workspace.directory / "fits.log").write_text("")
        run = workspace.run_study()
        assert reason in capsys.readouterr().out
        return run.computed, len((workspace.directory / "fits.log").read_text())

    # The recheck repeats one fit of each stored scenario, and a busy worker repeats one of its own.
    assert count_fits("32 to compute") == (32, 16 + 1)
    assert count_fits("32 reused") == (0, 4)
    assert count_fits("32 reused", title="New", strategies=[MINE, "early"], timeout=50) == (0, 4)
    assert count_fits("replicates rose", replicates=5) == (8, 4 + 4)
    assert count_fits("2 new scenarios", factors={"n": [20, 40, 60], "dependence": [0.2, 0.8]}) == (
        20,
        4 + 10 + 1,
    )
    assert count_fits('"late" is new', strategies=[MINE, "early", "late"]) == (30, 6)
    workspace.write_plugin("OFFSET = 1", "helper.py")
    assert count_fits('"mine" changed') == (30, 30 + 1)
    assert count_fits('"mine" changed', strategies=[MINE | {"shift": 1}, "early"]) == (30, 30 + 1)
    assert count_fits(
        "reused", factors={"n": [20], "dependence": [0.2]}, strategies=["late"], replicates=2
    ) == (
        0,
        0,
    )
    assert (
        pd.read_csv(workspace.run_directory / "results.csv")[["n", "strategy"]].to_numpy().tolist()
        == [[20, "late"]] * 2
    )
    assert count_fits("seed changed", seed=4) == (2, 0)
    assert count_fits("2 reused", seed=3) == (0, 0)
    history = json.loads((workspace.run_directory / "manifest.json").read_text())["history"]
    assert len(history) == 8 and "replicates: 4" in history[0]


def test_run_study_reports_and_recomputes_damaged_store_file(workspace, capsys):
    expected = (workspace.run_study().folder / "results.csv").read_bytes()
    damaged_file = max(
        (workspace.run_directory / "store").glob("*.parquet"), key=lambda path: path.stat().st_size
    )
    content = bytearray(damaged_file.read_bytes())
    content[len(content) // 3] ^= 1
    damaged_file.write_bytes(content)
    (workspace.run_directory / "store" / "omikit.json").write_text("{")
    assert workspace.run_study().computed > 0 and capsys.readouterr().out.count("is damaged") == 2
    assert (workspace.run_directory / "results.csv").read_bytes() == expected


def test_run_study_rejects_newer_format(workspace):
    (workspace.run_directory / "store").mkdir(parents=True)
    (workspace.run_directory / "store" / "omikit.json").write_text('{"format": 99}')
    with pytest.raises(omikit.InputError, match="format 99"):
        workspace.run_study()


def test_run_study_preserves_user_files(workspace):
    (workspace.run_directory / "tables").mkdir(parents=True)
    (workspace.run_directory / "tables" / "summary.csv").write_text("mine")
    with pytest.raises(omikit.InputError, match=r"summary\.csv is in the way"):
        workspace.run_study()
    (workspace.run_directory / "tables" / "summary.csv").rename(
        workspace.run_directory / "tables" / "notes.csv"
    )
    expected = (workspace.run_study().folder / "results.csv").read_bytes()
    (workspace.run_directory / "results.csv").write_text("annotated")
    workspace.run_study()
    assert (workspace.run_directory / "results.csv").read_bytes() == expected
    contents = [
        (workspace.run_directory / name).read_text() for name in ("results.edited-1.csv", "tables/notes.csv")
    ]
    assert contents == ["annotated", "mine"]
    with pytest.raises(omikit.InputError, match="already exists"):
        omikit.init_study(workspace.directory)
    with pytest.raises(omikit.InputError, match="a file is in the way"):
        workspace.run_study(workspace.study_path)


def test_run_study_rejects_study_beyond_memory_with_estimate(workspace):
    workspace.write_study(factors={"n": list(range(20, 2020))}, replicates=1_000_000)
    with pytest.raises(omikit.InputError, match=r"needs about [\d,.]+ GB"):
        workspace.run_study()
    assert not workspace.run_directory.exists()


def test_run_study_chooses_replicates_from_separate_pilot(workspace):
    workspace.write_study(replicates={"se": 0.008, "max": 3000, "pilot": 40}, factors={"n": [30]})
    run = workspace.run_study()
    assert 40 < run.outline.replicates < 3000 and run.paired.se.max() == pytest.approx(0.008, rel=0.4)
    workspace.write_study(replicates=run.outline.replicates, factors={"n": [30]})
    assert workspace.run_study(workspace.directory / "plain").results.equals(run.results)


def test_run_study_obeys_slurm_limits_and_counts_pairs(workspace, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert omikit.check_study(workspace.study_path).workers == 1
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1000")
    strategies = [{"name": f"s{number}", "use": "early"} for number in range(100)]
    workspace.write_study(strategies=strategies, factors={"n": list(range(20, 660))}, replicates=2)
    with pytest.raises(omikit.InputError, match=r"it may use 1\.0 GB"):
        workspace.run_study()
