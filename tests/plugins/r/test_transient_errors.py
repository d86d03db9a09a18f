"""A fit that fails for lack of memory, disk space or its process is retried by the next run."""

import resource
import subprocess
import sys

import numpy as np
import psutil
import pytest

from omikit import plugins
from omikit.core.cohort import Modalities
from omikit.execution.transient import is_transient_error
from omikit.plugins.r.session import active_sessions
from tests.conftest import is_alive, wait_until

R = """
mine <- function(X, y, fault) {
  parent <- Sys.getpid()
  kill <- function(process) function(index) {
    cat(Sys.getpid(), "\\n", file = "children", append = TRUE)
    if (index == 1) tools::pskill(if (process == "parent") parent else Sys.getpid(), 9L)
    1
  }
  if (Sys.getenv("MACHINE") != "repaired" && length(y) > 30) switch(fault,
    parent = , child = parallel::mclapply(1:2, kill(fault), mc.cores = 2),
    terminated = tools::pskill(parent, 15L),
    memory = numeric(2^50),
    disk = writeLines("text", "/dev/full")
  )
  list(predict = function(X) X$rna[, 1])
}
"""
PYTHON = """
import os, numpy as np

def is_broken(y):
    return os.environ.get("MACHINE") != "repaired" and len(y) > 30

class Mine:
    def __init__(self, fault): self.fault = fault
    def fit(self, X, y):
        if is_broken(y) and self.fault == "disk":
            with open("/dev/full", "w") as file: file.write("text")
        if is_broken(y) and self.fault == "wrapped":
            try: np.ones(2**50)
            except MemoryError as error: raise RuntimeError("the solver failed") from error
    def predict(self, X): return X["rna"][:, 0]

def error(y, prediction, y_train):
    return np.ones(2**50 if is_broken(y_train) else 1).sum()
"""


def test_run_study_retries_machine_failures(run_r_study, workspace, monkeypatch):
    workspace.write_plugin(PYTHON)
    faults = {
        "method.R:mine": ["parent", "child", "terminated", "memory", "disk"],
        "method.py:Mine": ["disk", "wrapped"],
    }
    strategies = [
        {"name": f"{use} {fault}", "use": use, "fault": fault} for use in faults for fault in faults[use]
    ]
    results = run_r_study(R, strategies=strategies, factors={"n": [20, 40]}, timeout=60).results
    assert (results.status == "failed").tolist() == (results.n == 40).tolist()
    assert set(results.query("n == 40 and strategy == 'method.R:mine parent'").message) == {
        "RError: R ended (Killed)"
    }
    wait_until(
        lambda: not any(is_alive(int(pid)) for pid in (workspace.directory / "children").read_text().split())
    )
    monkeypatch.setenv("MACHINE", "repaired")
    run = workspace.run_study()
    assert run.computed == 2 * len(strategies) and set(run.results.status) == {"ok"}


def test_run_study_retries_metric_out_of_memory(run_r_study, workspace, monkeypatch):
    workspace.write_plugin(PYTHON)
    metrics = ["mse", {"use": "method.py:error", "direction": "lower"}]
    results = run_r_study(strategies=["early"], factors={"n": [20, 40]}, metrics=metrics).results
    assert results.query("status == 'failed'")[["n", "metric"]].to_numpy().tolist() == [[40, "error"]] * 2
    monkeypatch.setenv("MACHINE", "repaired")
    run = workspace.run_study()
    assert set(run.results.status) == {"ok"}
    assert len(run.reference.query("metric == 'error'")) == 2 * 4


def test_run_study_retries_request_over_file_size_limit(workspace):
    workspace.write_plugin("mine <- function(X, y) list(predict = function(X) X$rna[, 1])", "method.R")
    workspace.write_study(
        replicates=2,
        settings={"features": {"rna": 500}},
        factors={"n": [20, 400]},
        strategies=["method.R:mine"],
    )
    launcher_code = (
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20)); import omikit.__main__"
    )
    command = [
        sys.executable,
        "-c",
        launcher_code,
        "run",
        workspace.study_path,
        "--no-report",
        "--workers",
        "1",
    ]
    assert "File too large" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    run = workspace.run_study()
    assert run.computed == 2 and set(run.results.status) == {"ok"}


def test_fit_unwritable_response_is_transient(workspace):
    workspace.write_plugin("mine <- function(X) list(value = 1)", "method.R")
    strategy = plugins.capture_plugin("method.R:mine", workspace.directory).load()
    (session,) = active_sessions.values()
    session._response_path.unlink()
    session._response_path.symlink_to("/dev/full")
    with pytest.raises(OSError, match="R could not write its response") as error:
        strategy().fit(Modalities({"rna": np.eye(2)}))
    assert is_transient_error(error.value) and error.value.filename == str(session._response_path)


def test_fit_response_over_file_size_limit_is_transient(workspace):
    workspace.write_plugin(
        "mine <- function(X) list(pid = Sys.getpid(), value = numeric(nrow(X$rna)^3))", "method.R"
    )
    strategy = plugins.capture_plugin("method.R:mine", workspace.directory).load()
    process = psutil.Process(strategy().fit(Modalities({"rna": np.eye(2)})).pid_)
    process.rlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
    with pytest.raises(Exception, match=r"R ended|R could not write") as error:
        strategy().fit(Modalities({"rna": np.eye(100)}))
    assert is_transient_error(error.value)
