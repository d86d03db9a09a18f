"""These tests pass on every system, with nothing skipped. `make test-wine` runs them on Windows' Python."""

import pytest


@pytest.fixture
def workspace(workspace):
    workspace.BASE = workspace.BASE | {"replicates": 3, "factors": {"n": [20]}}
    workspace.write_study()
    return workspace
