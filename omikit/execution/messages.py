"""Normalises the text of an error or a warning, so that it is the same on every run and machine."""

import re

MECHANISM_FAILURE = "the mechanism failed: "  # precedes the error in the message of each affected fit
_MAX_LENGTH = 300
_ROOT = r"(?:[A-Za-z]:|~)?[/\\]+"
# Between quotation marks, a directory's name may hold any character.
_QUOTED_DIRECTORY = re.compile(rf"""(?<!\w)(['"‘“]){_ROOT}(?:(?!\1)[^’”])*[/\\](?!\1|[’”])""")
# Elsewhere it may hold spaces, but a word that ends in a file extension ends the path.
_WORD = r"[\w.@+~&()'-]+"
_DIRECTORY_NAME = rf"(?:(?!\S*\.\w+\.? ){_WORD} )*{_WORD}"
_UNQUOTED_DIRECTORY = re.compile(rf"(?<![\w)\]./\\]){_ROOT}(?:{_DIRECTORY_NAME}[/\\]+)+(?=[\w.])")


def normalize_message(text: str) -> str:
    """Return the first line of ``text``, truncated, without absolute directories or memory addresses."""
    line = next(iter(text.strip().splitlines()), "")[: 10 * _MAX_LENGTH]
    line = _UNQUOTED_DIRECTORY.sub("", _QUOTED_DIRECTORY.sub(r"\1", line))
    line = re.sub(r"0x[0-9a-fA-F]{6,}", "0x", line)
    return line[:_MAX_LENGTH].encode(errors="replace").decode()
