"""A Windows job object, the counterpart of a POSIX process group."""

import ctypes
import sys

# From winnt.h.
_EXTENDED_LIMIT_INFORMATION = 9
_DIE_ON_UNHANDLED_EXCEPTION = 0x400  # otherwise a crashed process waits behind a dialog
_KILL_ON_JOB_CLOSE = 0x2000


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION of 64-bit Windows, of which only the flags are set."""

    _fields_ = (("times", ctypes.c_int64 * 2), ("flags", ctypes.c_uint32), ("others", ctypes.c_uint64 * 15))


def create_job_object() -> None:
    """On Windows, make every process that this one starts end with it, and leave Ctrl-C to its parent.

    They share a job object whose only handle is this process's, which Windows closes however it ends.
    """
    if sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32")
        kernel.CreateJobObjectW.restype = kernel.GetCurrentProcess.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        process = ctypes.c_void_p(kernel.GetCurrentProcess())
        limits = _JobLimits(flags=_KILL_ON_JOB_CLOSE | _DIE_ON_UNHANDLED_EXCEPTION)
        information = _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
        has_limits = kernel.SetInformationJobObject(job, *information)
        if not (has_limits and kernel.AssignProcessToJobObject(job, process)):
            print(f"Programs that your code starts may outlive the run: {ctypes.WinError()}", file=sys.stderr)
        kernel.SetConsoleCtrlHandler(None, True)
