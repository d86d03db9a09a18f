"""Messages about a plug-in's values, in the terms of its language. None of them quotes a value."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from numbers import Number
from typing import Any

import numpy as np

from omikit.plugins.labelled import LabelledList, OpaqueObject, is_pandas

_MAX_NAMES = 6
_R_TYPES = {"b": "logical", "i": "numeric", "f": "numeric"}


def format_names(names: Iterable[Any]) -> str:
    """Return the first few ``names``, separated by commas."""
    texts = [str(name) or '""' for name in names]
    return ", ".join(texts[:_MAX_NAMES] + ["..."] * (len(texts) > _MAX_NAMES))


class Language(StrEnum):
    """The language that a plug-in is written in."""

    PYTHON = "Python"
    R = "R"

    @property
    def first_index(self) -> int:
        return int(self is Language.R)

    def choose_wording(self, python: str, r: str) -> str:
        """Return the text ``python`` or the text ``r``, according to this language."""
        return r if self is Language.R else python

    def format_entry(self, attribute: str) -> str:
        """Return the name under which a strategy gives ``attribute``: ``labels_`` is ``labels`` in R."""
        return self.choose_wording(attribute, attribute.removesuffix("_"))

    def format_item(self, container: str, key: Any) -> str:
        """Return the expression for the item ``key`` of ``container``."""
        return self.choose_wording(f'{container}["{key}"]', f"{container}${key}")

    def describe_value(self, value: Any) -> str:
        """Return a phrase that gives the type of ``value``, and its shape or the names of its entries."""
        if value is None:
            return self.choose_wording("None", "NULL")
        if isinstance(value, OpaqueObject):
            entries = f" with the entries {format_names(value.names)}" if value.names else ""
            return f"an object of class {value.class_name}{entries}"
        if isinstance(value, Mapping):
            names = format_names(value)
            return self.choose_wording(f"a dict of {names}" if value else "an empty dict", f"list({names})")
        if isinstance(value, LabelledList) and value.names:
            return f"list({format_names(value.names)}), whose names repeat"
        if isinstance(value, list | tuple | set):
            container = self.choose_wording(f"a {type(value).__name__}", "an unnamed list")
            return f"{container} of length {len(value)}"
        if is_pandas(value) and value.ndim == 2:
            return f"a data frame of {value.shape[0]} rows and {value.shape[1]} columns"
        if self is Language.R and isinstance(value, np.ndarray | Number | str):
            return _describe_r_array(value)
        if hasattr(value, "shape") and hasattr(value, "dtype") and value.shape:
            return f"{type(value).__name__} of {value.dtype.name} with shape {value.shape}"
        return f"an object of type {type(value).__name__}"


def _describe_r_array(value: Any) -> str:
    """Return the type and the dimensions of the R vector or array ``value``."""
    array, labels = np.asarray(value), getattr(value, "labels", {})
    mode = "logical" if "logical" in labels else _R_TYPES.get(array.dtype.kind, "character")
    if array.ndim > 1:
        return f"a {' x '.join(map(str, array.shape))} {mode} {'matrix' if array.ndim == 2 else 'array'}"
    return f"a {'factor' if 'levels' in labels else f'{mode} vector'} of length {array.size}"
