"""Encoding and decoding omikit's own CSV files."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omikit.io import read_table
from omikit.io.csv import decode_csv, encode_csv

LABELS = st.text("=+-@' \t\n\r,;\"aNA1.é", max_size=6)


@given(st.lists(st.tuples(LABELS, st.floats(), st.integers(-9, 2**60)), min_size=1), LABELS)
def test_decode_csv_inverts_encode_csv(rows, name):
    frame = pd.DataFrame(rows, columns=[f"{name}x", "value", "replicate"]).astype({f"{name}x": object})
    decoded = decode_csv(encode_csv(frame), text_columns=[f"{name}x"])
    pd.testing.assert_frame_equal(decoded, frame, check_exact=True, check_dtype=False)
    assert decoded["value"].dtype == float


@pytest.mark.parametrize(
    ("text", "expected"),
    [("=1+1", "'=1+1"), ("@a", "'@a"), (" -a", "' -a"), ("-0.5", "-0.5"), ("--", "--"), ("+", "+")],
)
def test_encode_csv_escapes_only_formulas(text, expected):
    content = encode_csv(pd.DataFrame({text: [text], "v": [np.nan]})).decode()
    assert list(csv.reader(io.StringIO(content))) == [[expected, "v"], [expected, ""]]


def test_read_table_strips_formula_escape(tmp_path):
    (tmp_path / "t.csv").write_bytes(encode_csv(pd.DataFrame({"a": ["=1+1"], "b": [1.0]})))
    assert read_table(tmp_path / "t.csv").to_numpy().tolist() == [["=1+1", "1.0"]]


def test_decode_csv_keeps_types_without_values():
    for content, row_count in [("a,value\n,\n", 1), ("a,value\n", 0)]:
        decoded = decode_csv(content.encode(), text_columns=["a"])
        assert (decoded["a"].tolist(), decoded["value"].dtype, len(decoded)) == (
            [""] * row_count,
            float,
            row_count,
        )


def test_encode_csv_handles_categories_missing_values_and_no_rows():
    frame = pd.DataFrame({"a": pd.Categorical(["x", None]), "b": pd.array([None, 2], "Int64")})
    assert encode_csv(frame) == b"a,b\nx,\n,2\n"
    assert encode_csv(frame[:0]) == b"a,b\n"
