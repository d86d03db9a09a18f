"""Records how long fits took, and on which machine. It differs between reruns, so only the store holds it."""

import json
import platform
import re
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from omikit.utils.atomic_write import write_atomically
from omikit.utils.processes import count_cores
from omikit.utils.versions import describe_platform


def write_timing(store_directory: Path, fit_count: int, seconds: float, worker_count: int | None) -> None:
    """Record in ``store_directory`` that ``fit_count`` fits took ``seconds``.

    ``worker_count`` is None for a Dask cluster. Each call writes its own file, since shards run concurrently.
    """
    processor = platform.processor()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    memory = round(psutil.virtual_memory().total / 2**30)
    hardware = {"processor": processor, "cores": count_cores(), "memory": memory}
    machine = hardware | {"system": describe_platform(), "workers": worker_count} if worker_count else None
    content = json.dumps({"machine": machine, "fits": fit_count, "seconds": seconds}).encode()
    with suppress(OSError):  # it must not hide why a run stopped
        write_atomically({store_directory / f"effort-{uuid.uuid4().hex}.json": content}, store_directory)


def read_timings(store_directory: Path) -> list[dict[str, Any]]:
    """Total the records in ``store_directory`` for each kind of machine.

    Returns:
        Dicts with ``fits``, ``seconds`` and ``machine``. The last is None for a Dask cluster, or else has
        ``processor``, ``cores``, ``memory`` (GiB), ``system`` and ``workers``.
    """
    totals: dict[str, dict[str, Any]] = {}
    for path in sorted(store_directory.glob("effort-*.json")):
        with suppress(ValueError, KeyError, TypeError):
            entry = json.loads(path.read_bytes())
            total = totals.get(key := str(entry["machine"]), {})
            totals[key] = entry | {name: entry[name] + total.get(name, 0) for name in ("fits", "seconds")}
    return [totals[key] for key in sorted(totals)]
