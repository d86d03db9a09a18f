"""A crash or a hang costs one fit, and nothing that a plug-in starts outlives its worker."""

import subprocess
import sys
from contextlib import suppress

import psutil

from tests.conftest import wait_until

METHOD = """
    import faulthandler, pathlib, subprocess, sys, time
    import numpy as np
    class Method:
        def __init__(self, way): self.way = way
        def fit(self, X, y):
            if len(y) == 20: return
            sleep = [sys.executable, "-S", "-c", "import time; time.sleep(600)"]
            child = subprocess.Popen(sleep, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            pathlib.Path(f"{self.way}.{child.pid}.pid").touch()
            if self.way == "crashes": faulthandler._sigsegv()
            if self.way == "hangs": time.sleep(600)
        def predict(self, X): return np.zeros(len(X["rna"]))
"""


def write_study(workspace, *ways, **study):
    workspace.write_plugin(METHOD)
    strategies = [{"name": way, "use": "method.py:Method", "way": way} for way in ways]
    workspace.write_study(strategies=strategies, replicates=2, factors={"n": [20, 30]}, **study)


def read_started_processes(workspace):
    return {
        int(file.suffixes[0][1:]): file.name.partition(".")[0] for file in workspace.directory.glob("*.pid")
    }


def is_sleeping(pid):
    with suppress(psutil.Error):  # its number may have gone to another process
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE and "time.sleep(600)" in str(process.cmdline())
    return False


def test_run_terminates_children_on_crash_timeout_and_exit(workspace):
    write_study(workspace, "crashes", "hangs", "returns", timeout=5)
    results = workspace.run_study(workers=2).results
    assert set(results.query("n == 20").status) == {"ok"}
    messages = results.query("n == 30").groupby("strategy").message.agg(set)
    assert (messages["hangs"], messages["returns"]) == ({"timed out"}, {""})
    assert all(message.startswith("the process died") for message in messages["crashes"])
    assert set(read_started_processes(workspace).values()) == {"crashes", "hangs", "returns"}
    wait_until(lambda: not any(map(is_sleeping, read_started_processes(workspace))))


def test_run_terminates_children_when_killed(workspace):
    write_study(workspace, "hangs")
    command = [sys.executable, "-m", "omikit", "run", "study.yaml", "--no-report", "--workers", "1"]
    with subprocess.Popen(command, cwd=workspace.directory) as run:
        try:
            wait_until(lambda: any(map(is_sleeping, read_started_processes(workspace))))
        finally:
            run.kill()
    wait_until(lambda: not any(map(is_sleeping, read_started_processes(workspace))))


def test_run_tracks_script_started_by_fit(workspace):
    workspace.write_plugin("""
        import subprocess, sys
        import numpy as np
        class Method:
            def fit(self, X, y): subprocess.run([sys.executable, "-S", "my tool.py"], check=True)
            def predict(self, X): return np.zeros(len(X["rna"]))
    """)
    workspace.write_study(strategies=[{"name": "mine", "use": "method.py:Method"}], replicates=2)
    for number in (1, 2):
        workspace.write_plugin(f"unused = {number}", "my tool.py")
        assert workspace.run_study().computed == 2
