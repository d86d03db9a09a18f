import json
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

import omikit

settings.register_profile(
    "omikit",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("omikit")


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def shared_data():
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the outside data in ../shared/data is absent")
    return directory


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_alive(process):
    """Return whether ``process``, a psutil process or its id, is running."""
    try:
        return psutil.Process(getattr(process, "pid", process)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Workspace:
    """A directory with a small study in it, and the command line."""

    BASE = {
        "seed": 3,
        "replicates": 4,
        "settings": {"features": {"rna": 30, "protein": 12}},
        "factors": {"n": [20, 40], "dependence": [0.2, 0.8]},
        "evaluation": {"test_subjects": 50},
        "strategies": ["early", "late"],
    }

    def __init__(self, directory):
        self.directory, self.study_path, self.run_directory = (
            directory,
            directory / "study.yaml",
            directory / "runs" / "study",
        )
        self.write_study()

    def write_study(self, **changes):
        self.study_path.write_text(json.dumps(self.BASE | changes, indent=1))

    def write_plugin(self, source, name="method.py"):
        (self.directory / name).write_text(textwrap.dedent(source))

    def run_study(self, out=None, workers=1, **options):
        return omikit.run_study(self.study_path, out, workers=workers, report=False, **options)

    def start_cli(self, *arguments):
        command = [sys.executable, "-m", "omikit", *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=self.directory, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )

    def run_cli(self, *arguments):
        process = self.start_cli(*arguments)
        stdout, stderr = process.communicate(timeout=300)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)
