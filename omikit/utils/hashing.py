"""Content hashes that agree between machines. Each is a SHA-256 in hexadecimal."""

import hashlib
import json
from pathlib import Path
from typing import Any

_CHUNK_BYTES = 2**20


def hash_content(content: Any) -> str:
    """Hash ``content``, which is bytes or any JSON value. The order of a mapping's keys has no effect."""
    if not isinstance(content, bytes):
        content = json.dumps(content, sort_keys=True, allow_nan=False).encode()
    return hashlib.sha256(content).hexdigest()


def hash_file(path: Path) -> str:
    """Hash the bytes of the file at ``path``, reading it in chunks."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_file_portably(path: Path) -> str:
    """Hash the file at ``path`` with each CRLF read as LF, since git converts line endings.

    A file that contains a zero byte is binary, and is hashed unchanged.
    """
    hasher = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            if b"\0" in chunk:
                return hash_file(path)
            ends_inside_crlf = chunk.endswith(b"\r") and file.peek(1).startswith(b"\n")
            hasher.update(normalize_newlines(chunk + file.read(1) if ends_inside_crlf else chunk))
    return hasher.hexdigest()


def normalize_newlines(text: bytes) -> bytes:
    """Replace each CRLF in ``text`` by LF."""
    return text.replace(b"\r\n", b"\n") if b"\r" in text else text  # one byte is found far faster than two


def has_digest(path: Path, *expected: str) -> bool:
    """Return whether the hex SHA-256 of ``path``, as it is or with LF line ends, is in ``expected``."""
    return path.is_file() and (hash_file(path) in expected or hash_file_portably(path) in expected)
