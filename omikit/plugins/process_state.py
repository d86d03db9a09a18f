"""The settings that belong to a whole process, which one plug-in must not change for another."""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class ProcessState(NamedTuple):
    """A snapshot of the process-wide settings."""

    working_directory: Path
    environment: dict[str, str]
    numpy_errors: Any
    sklearn_config: dict[str, Any] | None  # None before scikit-learn is imported

    @classmethod
    def take_snapshot(cls) -> ProcessState:
        """Return the current settings of this process."""
        sklearn = sys.modules.get("sklearn")
        return cls(Path.cwd(), dict(os.environ), np.geterr(), sklearn.get_config() if sklearn else None)

    def restore_settings(self) -> None:
        """Make these the current settings of this process."""
        os.chdir(self.working_directory)
        if (current := dict(os.environ)) != self.environment:
            for name in current.keys() - self.environment.keys():
                del os.environ[name]
            os.environ.update(self.environment)
        np.seterr(**self.numpy_errors)
        if sklearn := sys.modules.get("sklearn"):
            sklearn.set_config(**self.sklearn_config or _get_sklearn_defaults())


@cache
def _get_sklearn_defaults() -> dict[str, Any]:
    """Return scikit-learn's default configuration. It is thread-local, so a new thread has the defaults."""
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(sys.modules["sklearn"].get_config).result()


@contextmanager
def restore_process_state() -> Iterator[None]:
    """Restore, on leaving the context, the process-wide settings that held on entering it."""
    previous = ProcessState.take_snapshot()
    try:
        yield
    finally:
        previous.restore_settings()
