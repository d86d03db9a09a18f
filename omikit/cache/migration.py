"""Reads the tables of older store formats under the current schema and keys."""

import json
import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from omikit.cache.keys import BASELINE_KEY, REFERENCES

# The hash of the source with which release 0.1 computed.
FIRST_RELEASE_HASH = "6cdbfef1767bcbb69e9280fed67a54ae8438968cc250ad9578e950b96af57e5b"
_KEY_COLUMNS = ("scenario", "strategy", "metric")


def rename_keys(table: pa.Table, renames: Mapping[str, str]) -> pa.Table:
    """Apply ``renames`` to the key columns of ``table``, and to the revisions in its metadata."""
    if not renames:
        return table
    for name in _KEY_COLUMNS:
        column = table[name].combine_chunks()
        keys = pa.array([renames.get(key, key) for key in column.dictionary.to_pylist()], pa.string())
        column = pa.DictionaryArray.from_arrays(column.indices, keys)
        table = table.set_column(table.column_names.index(name), name, column)
    revisions = table.schema.metadata[b"revisions"].decode()
    revisions = re.sub(r'(?<=")\w+(?=")', lambda match: renames.get(match[0], match[0]), revisions)
    return table.replace_schema_metadata({"revisions": revisions})


def convert_format_1(table: pa.Table, renames: Mapping[str, str], schema: pa.Schema) -> pa.Table:
    """Convert ``table`` from format 1 to ``schema``, applying ``renames``. Each series gets one revision."""
    rows = table.to_pandas()
    for column in _KEY_COLUMNS:
        rows[column] = rows[column].map(lambda key: renames.get(key, key)).astype("category")
    series = rows["strategy"].map(lambda key: BASELINE_KEY if key in REFERENCES else key).astype(str)
    rows = rows.assign(
        transient=rows["message"].str.contains(r"^MemoryError|^the process died \(Killed", na=False),
        fingerprint=np.nan,
        kept="",
        revision="1:" + series,
    )
    dependencies = [["environment", "omikit", FIRST_RELEASE_HASH]]
    revisions = [{"id": f"1:{key}", "series": key, "evidence": dependencies} for key in series.unique()]
    table = pa.Table.from_pandas(rows, schema, preserve_index=False)
    return table.replace_schema_metadata({"revisions": json.dumps(revisions)})
