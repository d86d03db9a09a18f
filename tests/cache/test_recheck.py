"""Inputs that no record shows are covered by repeating one replicate of each scenario."""

import random

import pytest

import omikit
from omikit.cache.store import Revision, Store
from omikit.execution.dependencies import Dependency
from omikit.results.labels import apply_labels

METHOD = """
    import os, subprocess, time
    import numpy as np
    def read_in_shell(name): return float(subprocess.check_output(f"cat {{name}}", shell=True))
    class Method:
        def __init__(self, offset=0): self.value = float(offset)
        def fit(self, X, y):
            with open("fits.log", "a") as log: print(len(y), y[0], file=log)
            {statement}
        def predict(self, X): return np.full(len(X["rna"]), self.value)
"""
MINE = {"name": "mine", "use": "method.py:Method"}
FROM_ENVIRONMENT = "self.value += float(os.environ['VALUE']) * (len(y) == 40)"
RUN_TIME = "self.recorded_ = {'seconds': time.perf_counter() % 1, 'level': float(os.environ['VALUE'])}"
NONDETERMINISTIC = "self.value = read_in_shell('prior.dat') + np.random.default_rng().normal()"


@pytest.fixture
def workspace(workspace, monkeypatch):
    monkeypatch.setenv("VALUE", "2")
    workspace.BASE = workspace.BASE | {"replicates": 3, "factors": {"n": [20, 40]}, "strategies": [MINE]}
    workspace.write_study()
    return workspace


def write_method(workspace, statement):
    workspace.write_plugin(METHOD.format(statement=statement))


def list_fits(workspace, **options):
    """Run the study, and return a line for each call of the plug-in's fit: n and the first outcome."""
    (workspace.directory / "fits.log").write_text("")
    workspace.run_study(**options)
    return (workspace.directory / "fits.log").read_text().splitlines()


def test_run_study_rechecks_each_fit_once_in_r_reruns(workspace):
    write_method(workspace, "pass")
    workspace.write_study(factors={"n": [20, 25, 30, 35, 40, 45]}, strategies=[MINE, "early"])
    all_fits = set(list_fits(workspace))
    reruns = [list_fits(workspace) for _ in range(3)]
    assert len(all_fits) == 18 and [len(fits) for fits in reruns] == [6, 6, 6]
    assert {fit for fits in reruns for fit in fits} == all_fits


def test_run_study_refits_every_entry_of_a_plugin_after_one_difference(workspace, monkeypatch):
    write_method(workspace, FROM_ENVIRONMENT + " * self.value")
    workspace.write_study(strategies=[MINE, MINE | {"name": "other", "offset": 1}, "early"])
    workspace.run_study()
    monkeypatch.setenv("VALUE", "86")
    assert workspace.run_study().computed == 12


def test_run_study_refits_all_strategies_after_one_difference_in_a_mechanism(workspace, monkeypatch):
    source = """
        import os
        def draw(n, rng):
            return {"rna": rng.random((n, 2))}, rng.random(n) + float(os.environ["VALUE"]) * (n == 40)
    """
    workspace.write_plugin(source, "draw.py")
    workspace.write_study(settings={"mechanism": "draw.py:draw"}, strategies=["early", "late"])
    workspace.run_study()
    monkeypatch.setenv("VALUE", "86")
    assert workspace.run_study().computed == 12


def test_run_study_without_recheck_repeats_no_fit_and_says_so(workspace, monkeypatch):
    write_method(workspace, FROM_ENVIRONMENT)
    workspace.write_study(strategies=[MINE, "early"], display={"mine": {"label": "My method"}})
    assert workspace.run_study().manifest.not_rechecked == []
    monkeypatch.setenv("VALUE", "86")
    assert list_fits(workspace, recheck=False) == []
    assert apply_labels(omikit.Run.open(workspace.run_directory)).manifest.not_rechecked == ["My method"]
    run = workspace.run_study()
    assert (run.computed, run.manifest.not_rechecked) == (6, [])


def test_run_study_rechecks_fits_from_before_a_run_without_recheck(workspace, monkeypatch):
    write_method(workspace, FROM_ENVIRONMENT)
    workspace.run_study(set={"replicates": 1})
    workspace.run_study(set={"replicates": 1})
    monkeypatch.setenv("VALUE", "86")
    workspace.run_study(recheck=False)
    assert workspace.run_study().computed == 6


def test_run_studies_passes_on_recheck(workspace):
    write_method(workspace, "pass")
    (other := workspace.directory / "other.yaml").write_text(workspace.study_path.read_text())
    arguments = ("run", workspace.study_path, other, "--out", "both", "--no-report", "--workers", 1)
    workspace.run_cli(*arguments)
    assert (
        workspace.run_cli(*arguments, "--no-recheck").stdout.count("mine were reused without a recheck") == 2
    )


def test_run_study_rechecks_recorded_values_beside_a_run_time(workspace, monkeypatch):
    write_method(workspace, RUN_TIME)
    assert [workspace.run_study().computed, workspace.run_study().computed] == [6, 0]
    monkeypatch.setenv("VALUE", "86")
    assert set(workspace.run_study().results.query("metric == 'level'").value) == {86}
    workspace.write_plugin("1", "unread.csv")
    assert workspace.run_study().computed == 6


def test_run_study_refits_once_for_a_run_time_that_no_worker_repeated(workspace):
    write_method(workspace, RUN_TIME)
    workspace.write_study(replicates=1)
    assert [workspace.run_study().computed for _ in range(3)] == [2, 2, 0]


def test_run_study_refits_a_nondeterministic_method_after_any_data_file_changes(workspace):
    write_method(workspace, NONDETERMINISTIC + "; open('scratch.txt', 'w').write(str(self.value))")
    workspace.write_plugin("2", "prior.dat")
    workspace.run_study()
    workspace.write_plugin("Notes", "notes.md")
    workspace.write_study(replicates=4)
    run = workspace.run_study()
    assert (run.computed, run.manifest.not_rechecked) == (2, ["mine"])
    workspace.write_plugin("86", "prior.dat")
    run = workspace.run_study()
    assert (run.computed, run.manifest.not_rechecked) == (8, [])


def test_run_study_retries_only_the_failures_of_the_machine(workspace, monkeypatch):
    write_method(workspace, "bytes({40: 2**60 if os.environ['VALUE'] == '2' else 1}[len(y)])")
    assert set(workspace.run_study().results.status) == {"failed"}
    monkeypatch.setenv("VALUE", "86")
    run = workspace.run_study()
    assert run.computed == 3 and set(run.results.query("n == 40").status) == {"ok"}


@pytest.mark.parametrize(("package", "computed"), [("pandas", 0), ("h5py", 6)])
def test_run_study_keeps_fits_only_over_an_upgrade_of_omikits_dependencies(workspace, package, computed):
    write_method(workspace, "pass")
    workspace.run_study()
    store = Store(workspace.run_directory / "store", print)
    store.read_rows([])
    for revision in list(store.revisions.values()):
        store.update_revision(
            Revision(revision.id, revision.series, {Dependency("package", package, "an older release")})
        )
    store.flush_buffers()
    run = workspace.run_study()
    assert (run.computed, run.manifest.kept_over) == (computed, {} if computed else {"mine": [package]})


def test_verify_samples_every_scenario(workspace, monkeypatch):
    write_method(workspace, FROM_ENVIRONMENT)
    workspace.write_study(factors={"n": list(range(29, 41))}, replicates=2)
    workspace.run_study()
    monkeypatch.setenv("VALUE", "86")
    verification = omikit.verify(workspace.run_directory, samples=1)
    assert verification.recomputed == 12 and not verification


@pytest.mark.parametrize("seed", range(3))
def test_run_study_matches_a_fresh_run_after_random_edits(workspace, monkeypatch, seed):
    rng = random.Random(seed)
    study = {"replicates": 2, "factors": {"n": [20, 40]}, "strategies": [MINE, "early"], "metrics": ["mse"]}
    study["settings"] = {"mechanism": "draw.py:draw"}
    choices = {
        "replicates": [2, 3, 4],
        "factors": [{"n": sizes} for sizes in ([20], [40], [20, 40], [40, 30, 20])],
        "strategies": [[MINE], [MINE, "early"], ["late", MINE | {"offset": 1}]],
        "metrics": [["mse"], ["mae", "mse"], ["mse", {"use": "score.py:score", "direction": "lower"}]],
    }
    # Each input reaches the results by another route, and most reach only one scenario.
    files = {
        "helper.py": "def get_shift(): return {}",
        "seen.txt": "{}",
        "unseen.txt": "{}",
        "noise.txt": "{}",
        "weight.txt": "{}",
    }
    write_method(
        workspace,
        "import helper; self.recorded_ = {'level': float(os.environ['VALUE']) * (len(y) == 20)}; "
        "self.value += helper.get_shift() + np.loadtxt('seen.txt') * (y[0] > 0.5) "
        "+ read_in_shell('unseen.txt') * (len(y) == 40)",
    )
    mechanism = """
        import subprocess
        def draw(n, rng):
            noise = float(subprocess.check_output("cat noise.txt", shell=True)) if n == 20 else 1
            return {"rna": rng.random((n, 2))}, noise * rng.random(n)
    """
    workspace.write_plugin(mechanism, "draw.py")
    workspace.write_plugin(
        "def score(y, prediction): return y.mean() * int(open('weight.txt').read())", "score.py"
    )
    for name, template in files.items():
        workspace.write_plugin(template.format(1), name)
    for step in range(6):
        for target in rng.sample([*choices, *files, "VALUE", "method.py"], 2):
            if target in choices:
                study[target] = rng.choice(choices[target])
            elif target in files:
                workspace.write_plugin(files[target].format(rng.randint(1, 3)), target)
            elif target == "VALUE":
                monkeypatch.setenv(target, str(rng.randint(1, 3)))
            else:
                with (workspace.directory / target).open("a") as file:
                    file.write(f"def unused_{step}(): pass\n")
        workspace.write_study(**study)
        if rng.random() < 0.25:
            workspace.run_study(shard="1/2")
            continue
        run, fresh = (
            workspace.run_study(),
            workspace.run_study(workspace.directory / "runs" / f"fresh-{step}"),
        )
        for name in "results.csv", "reference.csv", "tables/summary.csv":
            assert (run.folder / name).read_bytes() == (fresh.folder / name).read_bytes(), (step, name)
