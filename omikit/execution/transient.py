"""Distinguishes the machine's failures from a method's: a full disk, exhausted memory, or a killed process.

Libraries, child processes and R report these only as text, so the text decides.
"""

import errno
import os
import re
import signal
from collections.abc import Iterator

# The signals by which the system or a scheduler ends a process. Windows has few of them.
EXTERNAL_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGKILL", "SIGTERM", "SIGHUP", "SIGXCPU", "SIGXFSZ")
    if hasattr(signal, name)
]
_ERROR_NUMBERS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOMEM, errno.EAGAIN, errno.ENFILE)
_PHRASES = (
    *map(os.strerror, _ERROR_NUMBERS),
    *(f"R ended ({signal.strsignal(number)})" for number in EXTERNAL_SIGNALS),
    *(f"died with {number!r}" for number in EXTERNAL_SIGNALS),  # subprocess.CalledProcessError
    # Python and compiled libraries
    "MemoryError",
    "bad_alloc",
    "out of memory",
    "No usable temporary directory",
    "BrokenProcessPool",
    "TerminatedWorkerError",
    # R, whose wording varies with its version
    "cannot allocate",
    "could not allocate",
    "memory exhausted",
    "vector memory limit",
    "writing to connection",
    "Problem closing connection",
    "did not deliver",
    "R could not start",
    "R could not write",
)
_PATTERN = re.compile("|".join(map(re.escape, _PHRASES)), re.IGNORECASE)


def is_transient_message(message: str) -> bool:
    """Return whether ``message`` reports a failure of the machine, which the next run is to try again."""
    return _PATTERN.search(message) is not None


def is_transient_error(error: BaseException) -> bool:
    """Return whether ``error``, or any error that caused it, is a failure of the machine."""
    return any(is_transient_message(f"{type(cause).__name__}: {cause}") for cause in iter_causes(error))


def iter_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield ``error``, and the errors that it groups, was raised from, or interrupted the handling of."""
    pending, visited = [error], set()
    while pending:
        if (cause := pending.pop()) is not None and id(cause) not in visited:
            visited.add(id(cause))
            yield cause
            pending.append(cause.__cause__ or cause.__context__)
            pending.extend(cause.exceptions if isinstance(cause, BaseExceptionGroup) else ())
