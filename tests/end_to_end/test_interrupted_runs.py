"""Killed runs, shards and clusters all end in the bytes of an uninterrupted run."""

import random
import signal
import subprocess
import sys

import psutil
import pytest

from tests.conftest import is_alive, wait_until

SLOW_METHOD = """
    import os, time
    import numpy as np
    class Method:
        def fit(self, X, y):
            with open("fits.log", "a") as log: log.write("x")
            time.sleep(float(os.environ.get("PAUSE", 0)))
            self.mean = y.mean() + np.random.rand()
        def predict(self, X): return np.full(len(X["rna"]), self.mean)
"""
RUN_ARGUMENTS = ("run", "study.yaml", "--no-report")


@pytest.fixture
def default_sigint():
    """Let child processes receive SIGINT, which they would ignore if pytest runs as a background job."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.fixture
def expected(workspace):
    workspace.write_plugin(SLOW_METHOD)
    workspace.write_study(replicates=30, strategies=["early", {"name": "slow", "use": "method.py:Method"}])
    results = (workspace.run_study(workspace.directory / "uninterrupted").folder / "results.csv").read_bytes()
    (workspace.directory / "fits.log").write_text("")
    return results


def count_fits(workspace):
    return (workspace.directory / "fits.log").stat().st_size


def test_run_resumes_after_signals_at_random_times(workspace, expected, monkeypatch, default_sigint):
    monkeypatch.setenv("PAUSE", "0.2")
    rng = random.Random(0)
    for signal_number in signal.SIGKILL, signal.SIGTERM, signal.SIGINT:
        process, target_count = (
            workspace.start_cli(*RUN_ARGUMENTS, "--workers", 2),
            count_fits(workspace) + rng.randint(10, 30),
        )
        wait_until(lambda target_count=target_count: count_fits(workspace) >= target_count)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal_number)
        stderr = process.communicate()[1]
        assert children and "Traceback" not in stderr and process.returncode in (1, -signal.SIGKILL)
        wait_until(lambda children=children: not any(map(is_alive, children)))
    monkeypatch.delenv("PAUSE")
    assert workspace.run_study().computed < 240
    assert (workspace.run_directory / "results.csv").read_bytes() == expected


def test_run_keeps_results_on_full_disk(workspace, expected):
    import resource

    workspace.run_study(set={"replicates": 2})
    previous_results = (workspace.run_directory / "results.csv").read_bytes()
    process = subprocess.run(
        [sys.executable, "-B", "-m", "omikit", *RUN_ARGUMENTS],
        cwd=workspace.directory,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert process.returncode == 1 and "Traceback" not in process.stderr
    assert (workspace.run_directory / "results.csv").read_bytes() == previous_results and not list(
        workspace.run_directory.rglob("*.tmp")
    )
    assert (workspace.run_study().folder / "results.csv").read_bytes() == expected


def test_run_computes_each_fit_once_across_concurrent_shards(workspace, expected):
    shards = [
        workspace.start_cli(*RUN_ARGUMENTS, "--shard", f"{index}/3", "--workers", 1) for index in (1, 2, 3)
    ]
    assert [shard.communicate() and shard.returncode for shard in shards] == [0, 0, 0]
    # Each repeats one fit, and rechecks the 4 scenarios if another shard has stored fits by then.
    assert 123 <= count_fits(workspace) <= 123 + 2 * 4 and workspace.run_study().computed == 0
    assert (workspace.run_directory / "results.csv").read_bytes() == expected


def test_run_serializes_concurrent_runs_in_one_directory(workspace, expected):
    runs = [workspace.start_cli(*RUN_ARGUMENTS, "--workers", 1) for _ in range(2)]
    assert [run.communicate() and run.returncode for run in runs] == [0, 0]
    assert (
        count_fits(workspace) == 120 + 1 + 4
        and (workspace.run_directory / "results.csv").read_bytes() == expected
    )


def test_run_survives_loss_of_dask_worker(workspace, expected, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setenv("PAUSE", "0.03")
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += [
            "--host",
            "127.0.0.1",
            "--nthreads",
            "1",
            "--no-nanny",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=120)
            run = workspace.start_cli(*RUN_ARGUMENTS, "--scheduler", cluster.scheduler_address)
            wait_until(lambda: count_fits(workspace) > 0 or run.poll() is not None)
            assert run.poll() is None, run.communicate()
            # From here on the workers can have the plug-in only from the run.
            (workspace.directory / "method.py").unlink()
            wait_until(lambda: count_fits(workspace) > 40)
            workers[0].kill()
            assert run.communicate(timeout=120) and run.returncode == 0
            assert not any(map(is_alive, psutil.Process(workers[1].pid).children()))
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert (workspace.run_directory / "results.csv").read_bytes() == expected
