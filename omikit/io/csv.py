"""Lossless encoding and decoding of the CSV files that omikit writes."""

import csv
import io
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from omikit.utils.hashing import normalize_newlines

if TYPE_CHECKING:
    import pandas as pd

_CHUNK_ROWS = 100_000
# Leading apostrophes count as part of a formula, so that a text that starts with one survives the round trip.
_FORMULA_START = re.compile(r"['\s]*[=+\-@]")
_SIGNS_OR_NUMBER = re.compile(r"[+-]+|[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def _is_formula(text: str) -> bool:
    """Return whether a spreadsheet would evaluate ``text`` as a formula."""
    return bool(_FORMULA_START.match(text)) and not _SIGNS_OR_NUMBER.fullmatch(text)


def strip_formula_escape(text: str) -> str:
    """Return ``text`` without the leading apostrophe that stops a spreadsheet from evaluating it."""
    return text[1:] if text.startswith("'") and _is_formula(text[1:]) else text


def _format_field(value: object) -> str:
    """Return ``value`` as a CSV field, with a formula escaped and any separator quoted."""
    text = str(value)
    if isinstance(value, str) and _is_formula(text):
        text = "'" + text
    # Some spreadsheets split at semicolons and tabs too, which would start a new cell inside this one.
    return '"' + text.replace('"', '""') + '"' if re.search('[",;\t\r\n]', text) else text


def _format_column(column: pd.Series) -> Any:
    """Return the CSV fields of ``column`` as an Arrow array of strings, empty where a value is missing."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if column.dtype.kind == "f":
        values = column.to_numpy(float, na_value=np.nan)
        fields = pa.array(values, from_pandas=True).cast(pa.large_string())
        # Arrow prints the shortest digits that round-trip, but 1.0 as "1", which would be read as an integer.
        is_integer = values == np.floor(values)
        integer_fields = pa.array(map(repr, values[is_integer].tolist()), pa.large_string())
        return pc.replace_with_mask(fields, pa.array(is_integer), integer_fields).fill_null("")
    codes, distinct = column.factorize()
    # A missing value has the code -1, which the modulo maps to the final, empty field.
    return pa.array([*map(_format_field, distinct), ""], pa.large_string()).take(codes % (len(distinct) + 1))


def iter_csv_chunks(frame: pd.DataFrame) -> Iterator[bytes]:
    """Yield the bytes of ``encode_csv(frame)``: first the header, then the rows in chunks."""
    import pyarrow as pa
    import pyarrow.compute as pc

    yield ",".join(map(_format_field, frame.columns)).encode() + b"\n"
    for start in range(0, len(frame) if frame.size else 0, _CHUNK_ROWS):
        fields = [_format_column(column) for _, column in frame[start : start + _CHUNK_ROWS].items()]
        lines = pc.binary_join_element_wise(*fields, pa.scalar(",", pa.large_string())).to_pylist()
        yield "\n".join(lines).encode() + b"\n"


def encode_csv(frame: pd.DataFrame) -> bytes:
    """Encode ``frame``, without its index, as UTF-8 CSV.

    Floats keep their full precision, missing cells are empty, and text that a spreadsheet would evaluate as
    a formula gets a leading apostrophe.
    """
    return b"".join(iter_csv_chunks(frame))


def decode_csv(content: bytes, text_columns: list[str]) -> pd.DataFrame:
    """Decode the frame that ``encode_csv`` encoded.

    Args:
        content: The bytes of the file, with LF or CRLF line endings.
        text_columns: The columns to read as strings, empty where missing. Other types are inferred, and a
            column without any value is float.
    """
    import pyarrow as pa
    import pyarrow.csv

    if re.match(rb'(?:[^"\n]|"[^"]*")*\r\n', content):  # git converted the line endings, inside cells too
        content = normalize_newlines(content)
    header = next(csv.reader(io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")))
    text_type = pa.dictionary(pa.int32(), pa.string())
    column_types = {name: text_type for name in header if strip_formula_escape(name) in text_columns}
    table = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
        convert_options=pyarrow.csv.ConvertOptions(column_types=column_types, null_values=[""]),
    )
    types = [(field.name, pa.float64() if field.type == pa.null() else field.type) for field in table.schema]
    frame = table.cast(pa.schema(types)).to_pandas().rename(columns=strip_formula_escape)
    for name in frame.columns.intersection(text_columns):
        column = frame[name].cat
        frame[name] = np.array([*map(strip_formula_escape, column.categories)], object)[column.codes]
    return frame
