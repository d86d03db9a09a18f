"""Plug-ins that start process pools of their own."""

import subprocess
import sys

import pytest

POOLED_PLUGIN = """
import multiprocessing, random
from concurrent.futures import ProcessPoolExecutor

import numpy as np


def draw_numbers():
    return np.random.random() + random.random()


class Pooled:
    def __init__(self, start_method=None):
        self.start_method = start_method

    def draw_in_pool(self):
        with ProcessPoolExecutor(1, multiprocessing.get_context(self.start_method)) as pool:
            return pool.submit(draw_numbers).result()

    def fit(self, X, y):
        self.recorded_ = {"first": self.draw_in_pool(), "second": self.draw_in_pool()}

    def predict(self, X):
        return np.full(X.subjects, self.recorded_["first"])
"""
SMALL_STUDY = {"replicates": 2, "factors": {"n": [30]}}


@pytest.mark.parametrize("start_method", ["forkserver", "spawn"])
def test_run_study_seeds_each_pool_process_differently_and_reproducibly(workspace, start_method):
    workspace.write_plugin(POOLED_PLUGIN)
    workspace.write_study(
        **SMALL_STUDY, strategies=[{"use": "method.py:Pooled", "start_method": start_method}]
    )
    first, second = (workspace.run_study(workspace.directory / name).results for name in ("a", "b"))
    assert set(first["status"]) == {"ok"}
    assert first.equals(second)
    assert first.query("metric in ('first', 'second')")["value"].nunique() == 4


def test_run_study_records_no_warning_for_a_forked_pool(workspace):
    workspace.write_plugin(POOLED_PLUGIN)
    workspace.write_study(**SMALL_STUDY, strategies=[{"use": "method.py:Pooled", "start_method": "fork"}])
    assert set(workspace.run_study().results["status"]) == {"ok"}
    assert not (workspace.run_directory / "problems.txt").exists()


def test_run_study_sends_script_functions_to_a_process_pool(tmp_path):
    entry_point = f"""
if __name__ == "__main__":
    import omikit
    run = omikit.run_study({SMALL_STUDY} | {{"strategies": [Pooled]}}, "out", workers=1, report=False)
    print("statuses:", *set(run.results["status"]))
"""
    (tmp_path / "script.py").write_text(POOLED_PLUGIN + entry_point)
    process = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert process.stdout.endswith("statuses: ok\n"), process.stderr
