"""Whatever a plug-in depends on, editing it gives the right numbers; and what changes none costs no fit."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import omikit

METHOD = """
    import importlib, os, pathlib, subprocess, sys, time
    import numpy as np
    {preamble}
    class Method:
        '''Predicts one number.'''
        def __init__(self, source="value.txt"): self.source = source
        def fit(self, X, y):
            with open("fits.log", "a") as log: log.write("x")
            self.value = float({value}) if {condition} else 1.0
        def predict(self, X): return np.full(len(X["rna"]), self.value)
"""
MEAN_METRIC = "def mean(y, prediction): return prediction.mean()"
# Only the larger cohorts depend on the input.
LARGE_COHORT = "len(y) > 20"


@pytest.fixture
def workspace(workspace):
    workspace.BASE = workspace.BASE | {
        "replicates": 2,
        "factors": {"n": [20, 40]},
        "strategies": [{"name": "mine", "use": "method.py:Method"}],
        "metrics": [{"use": "score.py:mean", "direction": "lower"}],
    }
    workspace.write_study()
    workspace.write_plugin(MEAN_METRIC, "score.py")
    return workspace


def write_method(workspace, value, preamble="", condition="True"):
    workspace.write_plugin(METHOD.format(value=value, preamble=preamble, condition=condition))


def get_values(run):
    return set(run.results.query("n == 40").value)


def run_and_count_fits(workspace, **options):
    (workspace.directory / "fits.log").write_text("")
    run = workspace.run_study(**options)
    return run, len((workspace.directory / "fits.log").read_text())


@pytest.mark.parametrize(
    ("value", "preamble", "file", "text"),
    [
        ("open('value.txt').read()", "", "value.txt", "{}"),
        ("np.loadtxt(self.source)", "", "value.txt", "{}"),
        ("VALUE", "VALUE = pathlib.Path('value.txt').read_text()", "value.txt", "{}"),
        ("sum(float(p.read_text()) for p in pathlib.Path('priors').iterdir())", "", "priors/a.txt", "{}"),
        ("max(map(int, os.listdir('priors')))", "", "priors/{}", ""),
        ("pathlib.Path('~/value.txt').expanduser().read_text()", "", "home/value.txt", "{}"),
        ("importlib.import_module('hel' + 'per').V", "sys.path.append(os.getcwd())", "helper.py", "V = {}"),
        ("subprocess.check_output([sys.executable, '-S', 'tool.py'])", "", "tool.py", "print({})"),
        ("own.V", "import own", "site-packages/own/__init__.py", "V = {}"),
        ("space.part.V", "import space.part", "site-packages/space/part.py", "V = {}"),
        ("importlib.import_module('o' + 'wn').V", "", "site-packages/own/__init__.py", "V = {}"),
        ("open(own.__path__[0] + '/v.txt').read()", "import own", "site-packages/own/v.txt", "{}"),
    ],
)
def test_run_study_refits_after_edit_of_file_read_by_fit(workspace, monkeypatch, value, preamble, file, text):
    write_method(workspace, value, preamble, LARGE_COHORT)
    (workspace.directory / "site-packages").mkdir()
    monkeypatch.syspath_prepend(workspace.directory / "site-packages")
    monkeypatch.setenv("HOME", str(workspace.directory / "home"))
    for number in (2, 86):
        path = workspace.directory / file.format(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.format(number))
        assert get_values(workspace.run_study(recheck=False)) == {number}
    for name in ("own", "space", "space.part"):
        sys.modules.pop(name, None)


def test_run_study_refits_after_shared_library_is_rebuilt(workspace):
    write_method(workspace, "ctypes.CDLL('./own.so').value()", "import ctypes", LARGE_COHORT)
    for number in (2, 86):
        workspace.write_plugin(f"int value(void) {{ return {number}; }}", "own.c")
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-o", "own.so", "own.c"], cwd=workspace.directory, check=True
        )
        assert get_values(workspace.run_study(recheck=False)) == {number}


def test_run_study_refits_after_a_link_is_retargeted(workspace):
    write_method(workspace, "np.loadtxt('current.txt')")
    for number in (2, 86):
        workspace.write_plugin(str(number), f"{number}.txt")
        (workspace.directory / "current.txt").unlink(missing_ok=True)
        (workspace.directory / "current.txt").symlink_to(f"{number}.txt")
        assert get_values(workspace.run_study(recheck=False)) == {number}


def test_run_study_refits_after_an_edit_of_a_file_dated_in_the_future(workspace):
    write_method(workspace, "np.loadtxt('future.txt')")
    for number in (2, 86):
        workspace.write_plugin(str(number), "future.txt")
        os.utime(workspace.directory / "future.txt", (time.time() + 3600,) * 2)
        assert get_values(workspace.run_study(recheck=False)) == {number}


def test_run_study_compares_the_files_of_a_copied_project(workspace, tmp_path):
    write_method(workspace, "np.loadtxt('../prior.txt')")
    (original := tmp_path / "original" / "study").mkdir(parents=True)
    for name in "study.yaml", "method.py", "score.py":
        shutil.copy(workspace.directory / name, original)
    (original.parent / "prior.txt").write_text("2")
    options = {"workers": 1, "report": False, "recheck": False}
    omikit.run_study(original / "study.yaml", **options)
    copy = shutil.copytree(original.parent, tmp_path / "copy")
    (copy / "prior.txt").write_text("86")
    assert get_values(omikit.run_study(copy / "study" / "study.yaml", **options)) == {86}


def test_run_study_refits_every_entry_that_shares_a_cached_loader(workspace):
    write_method(
        workspace, "load()", "import functools; load = functools.cache(lambda: np.loadtxt('prior.txt'))"
    )
    workspace.write_study(strategies=[{"name": name, "use": "method.py:Method"} for name in "ab"])
    for number in (2, 86):
        workspace.write_plugin(str(number), "prior.txt")
        assert get_values(workspace.run_study(recheck=False)) == {number}


def test_run_study_keeps_a_rival_after_a_change_of_the_users_package(workspace, monkeypatch):
    write_method(workspace, "own_package.V", "import own_package")
    workspace.write_plugin(METHOD.format(value=1, preamble="", condition=True), "rival.py")
    workspace.write_study(
        strategies=[*workspace.BASE["strategies"], {"name": "rival", "use": "rival.py:Method"}]
    )
    (workspace.directory / "site-packages").mkdir()
    monkeypatch.syspath_prepend(workspace.directory / "site-packages")
    for number, computed in (2, 8), (86, 4):
        workspace.write_plugin(f"V = {number}", "site-packages/own_package.py")
        assert workspace.run_study().computed == computed
    sys.modules.pop("own_package")


def test_run_study_refits_after_a_change_under_depends_on(workspace):
    write_method(workspace, "subprocess.check_output('cat prior/*/*', shell=True)")
    workspace.write_study(strategies=[{"name": "mine", "use": "method.py:Method", "depends_on": ["prior/"]}])
    (workspace.directory / "prior" / "deep").mkdir(parents=True)
    for name, text, expected in ("a", "2", 2), ("a", "8", 8), ("b", "6", 86):
        workspace.write_plugin(text, f"prior/deep/{name}")
        run = workspace.run_study(recheck=False)
        assert get_values(run) == {expected}
    assert list(run.manifest.hashes["data"]) == ["prior/deep/a", "prior/deep/b"]


@pytest.mark.parametrize(
    ("use", "message"),
    [("method.py:Method", r'depends_on.*no file or directory "absent"'), ("early", "reads no files")],
)
def test_run_study_rejects_invalid_depends_on(workspace, use, message):
    write_method(workspace, 1)
    workspace.write_study(strategies=[{"use": use, "depends_on": "absent"}])
    with pytest.raises(omikit.InputError, match=message):
        workspace.run_study()


def test_run_study_rechecks_scenarios_from_different_runs(workspace, monkeypatch):
    write_method(workspace, "os.environ['VALUE']")
    for number, sizes in ((2, [40]), (86, [20]), (86, [20, 40])):
        monkeypatch.setenv("VALUE", str(number))
        assert set(workspace.run_study(set={"factors.n": sizes}).results.value) == {number}


def test_run_study_tracks_inputs_of_mechanism_and_metric(workspace, monkeypatch):
    write_method(workspace, "y.mean()")
    source = "import os\ndef draw(n, rng): return {'rna': rng.random((n, 2))}, [float(os.environ['Y'])] * n"
    workspace.write_plugin(source, "draw.py")
    workspace.write_plugin(
        "def mean(y, prediction): return prediction.mean() * int(open('weight').read())", "score.py"
    )
    workspace.write_study(settings={"mechanism": "draw.py:draw"})
    for y, weight in ((2, 1), (3, 1), (3, 5)):
        monkeypatch.setenv("Y", str(y))
        workspace.write_plugin(str(weight), "weight")
        assert get_values(workspace.run_study()) == {y * weight}


def test_run_study_handles_file_edited_and_restored_during_run(workspace):
    editor = """
    def value():
        text, fit_count = open("value.txt").read(), len(open("fits.log").read())
        if fit_count in (2, 3): subprocess.run(f"echo {86 if fit_count == 2 else 2} > value.txt", shell=True)
        return text
    """
    write_method(workspace, "value()", editor)
    workspace.write_plugin("2\n", "value.txt")
    workspace.write_study(replicates=1, factors={"n": [20, 30, 40, 50]})
    assert set(workspace.run_study().results.value) == {2}


def test_run_study_keeps_fits_over_scratch_files_and_comments(workspace):
    scratch = "(subprocess.run(f'echo {y[0]} > out.txt', shell=True), open('out.txt').read())[1]"
    write_method(workspace, scratch)
    workspace.run_study()
    source = workspace.directory / "method.py"
    source.write_text("# A comment\n" + source.read_text().replace("one number", "a constant"))
    run, call_count = run_and_count_fits(workspace)
    assert (run.computed, call_count) == (0, 2)
    assert run.outline.strategies[0].code.docstring == ["Predicts a constant."]
    assert workspace.run_study(recompute="mine").computed == 4
    with pytest.raises(omikit.InputError, match='Did you mean "mine"'):
        workspace.run_study(recompute=["mien"])


def test_run_study_rescores_slow_fits_for_new_or_edited_metric(workspace):
    write_method(workspace, "time.sleep(0.12) or y.mean() + 1 / int(y[0] > y[1])")
    workspace.write_study(replicates=4)
    assert set(workspace.run_study().results.status) == {"ok", "failed"}
    workspace.write_plugin(MEAN_METRIC + " + 1", "score.py")
    workspace.write_study(replicates=4, metrics=["mae", *workspace.BASE["metrics"]])
    run, call_count = run_and_count_fits(workspace)
    assert (run.computed, call_count) == (0, 2)
    assert (run.folder / "results.csv").read_bytes() == workspace.run_study(
        workspace.directory / "new"
    ).files["results.csv"]


def test_run_study_keeps_fits_after_upgrade_if_recheck_agrees(workspace):
    write_method(workspace, "y.mean()")
    workspace.write_study(
        strategies=[*workspace.BASE["strategies"], "early", "late"], replicates=5, metrics=["mse"]
    )
    previous = workspace.run_study().results
    # The working directory comes first on the path, so this copy is the omikit that the command runs.
    copy = shutil.copytree(Path(omikit.__file__).parent, workspace.directory / "omikit")
    with (copy / "strategies" / "prediction" / "late.py").open("a") as file:
        file.write("\nLate.fit = lambda *arguments: FittedModel(lambda new: np.zeros(new.subjects), None)")
    output = workspace.run_cli("run", "study.yaml", "--no-report").stdout
    assert '20 reused, 10 to compute ("late" gives other numbers after a change of omikit)' in output
    assert "repeated 6 fits" in output
    run = omikit.Run.open(workspace.run_directory)
    assert ((run.results.value != previous.value) == (previous.strategy == "late")).all()
    kept_over = json.loads((workspace.run_directory / "manifest.json").read_text())["kept_over"]
    assert kept_over == {"mine": ["omikit"], "early": ["omikit"]}
    assert "repeated 2 fits." in workspace.run_cli("run", "study.yaml", "--no-report").stdout


def test_run_study_recomputes_after_store_is_deleted(workspace):
    write_method(workspace, "y.mean()")
    workspace.run_study()
    shutil.rmtree(workspace.run_directory / "store")
    run = workspace.run_study(set={"replicates": 3})
    assert (
        run.computed == 6
        and np.isfinite(run.results.value).all()
        and not list(workspace.run_directory.rglob("*edited*"))
    )


def test_run_study_rejects_dask_worker_with_other_package_version(workspace, monkeypatch):
    from distributed import LocalCluster

    write_method(workspace, "versioned.V", "import versioned")
    for number in (1, 2):
        (site := workspace.directory / str(number) / "site-packages").mkdir(parents=True)
        (site / "versioned.py").write_text(f"V = {number}")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    monkeypatch.syspath_prepend(workspace.directory / "1" / "site-packages")
    with LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        cluster.wait_for_workers(1, timeout=120)
        monkeypatch.syspath_prepend(workspace.directory / "2" / "site-packages")
        with pytest.raises(omikit.OmikitError, match="workers have another versioned"):
            workspace.run_study(scheduler=cluster.scheduler_address)
    sys.modules.pop("versioned")
