"""ZIP files whose bytes depend on their content alone."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from omikit.errors import add_path_to_os_error
from omikit.execution.project_files import BUNDLE_COMMENT


def write_archive(target: Path | IO[bytes], files: Mapping[str, bytes | Path]) -> None:
    """Write ``files``, by name, to the ZIP file ``target``, with fixed times and permissions."""
    with ZipFile(target, "w") as archive:
        archive.comment = BUNDLE_COMMENT
        for name, content in sorted(files.items()):
            entry = ZipInfo(name)
            entry.compress_type, entry.create_system, entry.external_attr = ZIP_DEFLATED, 3, 0o100644 << 16
            if isinstance(content, bytes):
                archive.writestr(entry, content)
                continue
            entry.file_size = content.stat().st_size
            with content.open("rb") as source, archive.open(entry, "w") as member:
                shutil.copyfileobj(source, member)


def replace_archive(target: Path, files: Mapping[str, bytes | Path]) -> None:
    """Write ``files`` to the ZIP file ``target`` atomically.

    The staging directory has a fixed name, so that the next call removes what a killed process left there.
    """
    staging_directory = target.with_name(f".omikit-{target.name}.tmp")
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir(parents=True)
    try:
        with add_path_to_os_error(target):
            (staging_directory / ".gitignore").write_bytes(b"*\n")
            write_archive(staging_directory / "zip", files)
        (staging_directory / "zip").replace(target)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
