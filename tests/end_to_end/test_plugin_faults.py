"""Plug-ins that raise, crash, hang, write, leak or draw random numbers."""

import numpy as np
import pytest

import omikit

SOURCE = """
    import ctypes, joblib, multiprocessing, os, pathlib, random, re, signal, sys, time, warnings
    import numpy as np

    class Method:
        def __init__(self, fault="", random_state=None): self.fault, self.random_state = fault, random_state

        def fit(self, X, y):
            self.is_faulty, self.mean = len(y) == 20 and y[0] > y[1], y.mean()
            print("chatter on standard output")
            if self.fault == "random":
                self.mean += np.random.rand() + random.random()
                self.mean += np.random.default_rng(self.random_state).random()
            if self.fault == "once" and not os.path.exists("died"):
                pathlib.Path("died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            if self.fault == "overwrite":
                for x in (*X.values(), y, X.folds, X.standardised("rna")):
                    ctypes.memset(x.ctypes.data, 0, x.nbytes)
            if self.fault == "n_jobs":
                joblib.Parallel(2)(joblib.delayed(Method)() for _ in range(2))
            if not self.is_faulty: return
            if self.fault == "forks":
                multiprocessing.get_context("fork").Process(target=time.sleep, args=(999,)).start()
                os._exit(3)
            if self.fault == "raise": raise ValueError(f"bad cohort in {os.getcwd()}/file.txt {object()}")
            if self.fault == "write": X["rna"][0, 0] = 1
            if self.fault == "segfault": ctypes.string_at(0)
            if self.fault == "exit": os._exit(0)
            if self.fault == "sys.exit": sys.exit(0)
            if self.fault == "warn": warnings.warn("did not converge")
            if self.fault == "hang" and not os.path.exists("fixed"): re.match("(a+)+$", "a" * 99 + "b")
            if self.fault == "flaky" and not os.path.exists("fixed"): raise OSError("licence server is down")

        def predict(self, X):
            x = X["rna"][:, 0]
            if self.fault == "leak": return (x - x.mean()) / x.std()
            if self.fault == "noisy": return np.random.rand(len(x))
            if self.is_faulty and self.fault == "nan": return x * np.nan
            if self.is_faulty and self.fault == "shape": return x[:-1]
            return np.full(len(x), self.mean)
"""
FAULTS = {
    "raise": "ValueError: bad cohort in file.txt <object object at 0x>",
    "write": "ValueError: assignment destination is read-only",
    "segfault": "the process died (Segmentation fault)",
    "exit": "the process died (exit status 0)",
    "forks": "the process died (exit status 3)",
    "sys.exit": "SystemExit: 0",
    "nan": "predict gave values that are not finite",
    "shape": "predict gave shape (49,), not (50,)",
}


def make_entries(*faults):
    return [{"name": fault, "use": "method.py:Method", "fault": fault} for fault in faults]


@pytest.fixture
def workspace(workspace):
    workspace.write_plugin(SOURCE)
    workspace.BASE = workspace.BASE | {"factors": {"n": [20, 40]}}
    return workspace


def test_run_study_confines_fault_to_one_fit(workspace):
    workspace.write_study()
    clean = workspace.run_study(workspace.directory / "clean").results
    cohorts = [omikit.replay(workspace.study_path, {"n": 20}, replicate).train.y for replicate in range(1, 5)]
    faulty_replicates = [replicate for replicate, y in enumerate(cohorts, 1) if y[0] > y[1]]
    assert 0 < len(faulty_replicates) < 4
    workspace.write_study(
        strategies=[*make_entries(*FAULTS, "overwrite", "once", "warn", "n_jobs"), "early", "late"]
    )
    results = workspace.run_study(workers=2).results
    failed = results[results.status == "failed"]
    assert failed.value.isna().all() and set(failed.n) == {20}
    assert {
        name: (set(rows.message), list(rows.replicate))
        for name, rows in failed.groupby("strategy", observed=True)
    } == {name: ({message}, faulty_replicates) for name, message in FAULTS.items()}
    assert list(results[results.strategy.isin(["early", "late"])].value) == list(clean.value)
    problems = (workspace.run_directory / "problems.txt").read_text()
    assert all(
        part in problems for part in ("raise ValueError", "string_at", "UserWarning: did not converge")
    )


def test_run_study_retries_timeouts_and_failures_only_on_request(workspace):
    workspace.write_study(strategies=make_entries("hang", "flaky"), timeout=1)
    results = workspace.run_study().results
    timeout_count = (results.message == "timed out").sum()
    assert timeout_count == results.message.str.contains("licence").sum() > 0
    (workspace.directory / "fixed").touch()
    assert workspace.run_study().computed == 0
    assert workspace.run_study(set={"timeout": 60}).computed == timeout_count
    run = workspace.run_study(retry_failed=True)
    assert run.computed == timeout_count and set(run.results.status) == {"ok"}
    assert not (workspace.run_directory / "problems.txt").exists()


def test_run_study_logs_traceback_of_strategy_that_always_fails(workspace, capsys):
    workspace.write_plugin("class Method:\n  def fit(self, X, y): X['rnaa']\n  def predict(self, X): pass")
    workspace.write_study(strategies=[{"name": "typo", "use": "method.py:Method"}, "early"])
    summary = workspace.run_study().summary.set_index("strategy")
    output = capsys.readouterr().out
    assert 'fits of "typo" all failed' in output and "X['rnaa']" in output
    assert list(summary.failed["typo"]) == list(summary.replicates["early"]) == [4, 4]


def test_run_study_reproduces_random_plugins(workspace):
    workspace.write_study(strategies=make_entries("random", "noisy"))
    first = workspace.run_study().results
    workspace.write_study(strategies=make_entries("noisy", "random"))
    second = workspace.run_study(workspace.directory / "again", workers=2).results
    assert sorted(first.value) == sorted(second.value) and first.query("n == 20").value.is_unique


def test_run_study_rejects_leak_on_every_run(workspace):
    workspace.write_study(strategies=make_entries("leak"))
    for _ in range(2):
        with pytest.raises(omikit.InputError, match='"leak" leaks'):
            workspace.run_study()
    assert not (workspace.run_directory / "results.csv").exists()


def test_check_strategy_finds_each_fault(workspace, monkeypatch):
    class Unseeded:
        def fit(self, X, y):
            self.value = np.random.default_rng().random()

        def predict(self, X):
            return np.full(len(X["rna"]), self.value)

    class Column(Unseeded):
        def predict(self, X):
            return X["rna"][:, :2]

    monkeypatch.chdir(workspace.directory)
    assert "passes" in omikit.check_strategy("method.py:Method", fault="random")
    for strategy, options, fault in (
        (Unseeded, {}, "not deterministic"),
        (Column, {}, "shape"),
        ("method.py:Method", {"fault": "leak"}, "leaks"),
    ):
        with pytest.raises(omikit.OmikitError, match=fault):
            omikit.check_strategy(strategy, **options)


def test_run_study_logs_reason_for_rerun_with_failures(workspace, capsys):
    workspace.write_study(strategies=make_entries("raise"))
    workspace.run_study()
    workspace.run_study(set={"metrics": ["mse", "mae"]})
    assert '(metric "mae" is new).' in capsys.readouterr().out
    workspace.run_study(retry_failed=True)
    assert "(failures are tried again)." in capsys.readouterr().out
