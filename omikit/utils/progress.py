"""Progress output: a bar on a terminal, a counter in a notebook, and plain lines in logs."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

_LOG_INTERVAL_SECONDS = 10


def format_duration(seconds: float) -> str:
    """Format ``seconds`` approximately, as ``45 s``, ``12 min`` or ``2.5 h``."""
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


class Progress:
    """Prints messages and progress to standard output, unless it is ``quiet``."""

    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(quiet=quiet, force_jupyter=False, markup=False, highlight=False, emoji=False)

    def log(self, message: str) -> None:
        """Print ``message`` without wrapping it."""
        self._console.print(message, soft_wrap=True)

    @contextmanager
    def track_stage(self, name: str) -> Iterator[Callable[[int, int], None]]:
        """Show the progress of the stage ``name``. Yield a callback for the completed and total steps."""
        if type(sys.stdout).__module__.startswith("ipykernel") and not self._console.quiet:
            try:
                yield lambda done, total: print(f"\r{name}: {done:,} of {total:,}", end="", flush=True)
            finally:
                print()
        elif self._console.is_terminal and self._console.file.isatty():
            from rich import progress

            columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
            with progress.Progress(
                name, *columns, "left", console=self._console, transient=True, refresh_per_second=4
            ) as bar:
                task = bar.add_task(name, total=None)
                yield lambda completed, total: bar.update(task, completed=completed, total=total)
        else:
            yield self._make_line_logger(name)

    def _make_line_logger(self, name: str) -> Callable[[int, int], None]:
        """Return a callback that periodically logs the progress of the stage ``name`` and the time left."""
        # The rate is measured from the first completed step, since start-up time does not predict it.
        start_time = 0.0
        start_count = 0
        next_log_time = time.monotonic() + _LOG_INTERVAL_SECONDS / 2

        def log_progress(completed: int, total: int) -> None:
            """Log that ``completed`` of ``total`` steps are done, if a line is due."""
            nonlocal start_time, start_count, next_log_time
            current_time = time.monotonic()
            if not start_count:
                start_time, start_count = current_time, completed
            elapsed = current_time - start_time
            if start_count < completed < total and current_time > next_log_time and elapsed > 2:
                remaining = elapsed / (completed - start_count) * (total - completed)
                self.log(f"{name}: {completed:,} of {total:,}, about {format_duration(remaining)} left")
                next_log_time = current_time + max(_LOG_INTERVAL_SECONDS, elapsed / 10)

        return log_progress
