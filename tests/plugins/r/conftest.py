import pytest

from omikit.plugins import isolate_plugins
from omikit.plugins.r import find_rscript, list_installed_packages


@pytest.fixture(autouse=True)
def isolated_r_sessions():
    """Skip the test if R is not installed, and otherwise close its R processes afterwards."""
    if not find_rscript():
        pytest.skip("R is absent: put Rscript on the PATH, or its path in OMIKIT_RSCRIPT")
    with isolate_plugins():
        yield


@pytest.fixture
def require_package(tmp_path):
    """Return a function that skips the test unless an R package is installed."""

    def skip_if_missing(package):
        if package not in list_installed_packages(tmp_path):
            pytest.skip(f"the R package {package} is absent")

    return skip_if_missing


@pytest.fixture
def run_r_study(workspace):
    """Return a function that writes `code` to method.R, and runs a small study with `changes` applied."""

    def run_study(code=None, **changes):
        if code:
            workspace.write_plugin(code, "method.R")
        defaults = {"replicates": 2, "factors": {"n": [30]}, "strategies": ["method.R:mine"]}
        workspace.write_study(**defaults | changes)
        return workspace.run_study()

    return run_study
