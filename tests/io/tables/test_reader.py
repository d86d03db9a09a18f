"""Reading a user's table in any format."""

import gzip
import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omikit.errors import InputError
from omikit.io import read_table
from omikit.io.tables.cells import parse_numbers
from omikit.io.tables.labels import find_column
from omikit.io.tables.reader import read_raw_table
from omikit.io.tables.sources import Limits

CLEAN = "id,arm,loss\n007,NA,0.5\n8,no,1250.25\n9,a b,\n"
ROWS = [["007", "NA", "0.5"], ["8", "no", "1250.25"], ["9", "a b", ""]]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1250", "1.250"),
    "thousands commas": CLEAN.replace("1250.25", '"1,250.25"'),
    "separator line": "sep=;\n" + SEMICOLONS,
    "title": "Results, final\n\n" + CLEAN,
    "title of two lines": '"Results\nin full",,\n' + CLEAN,
    "wider empty row": CLEAN.replace("loss\n", "loss\n,,,,\n"),
    "padded title": "Results;;\n;;\n" + SEMICOLONS,
    "title as wide as the table": "Made by,me,today\n" + CLEAN,
    "comments": "# one, two, three\n" + CLEAN + "# end\n",
    "stray spaces": CLEAN.replace(",", " , "),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "joined files": CLEAN.replace("8,", "id,arm,loss\n8,"),
    "spaces": 'id arm loss\n007 NA 0.5\n8  no 1250.25\n9 "a b" ""\n',
}


def read_content(directory, content, name="t.csv", **options):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(directory / name, **options)


@pytest.mark.parametrize("variant", VARIANTS)
def test_read_table_text_variants_give_same_cells(tmp_path, variant):
    table = read_content(tmp_path, VARIANTS[variant], expect=["loss"])
    assert (list(table.columns), table.to_numpy().tolist()) == (["id", "arm", "loss"], ROWS)


def test_read_table_formats_give_same_cells(tmp_path):
    frame = pd.DataFrame(ROWS, columns=["id", "arm", "loss"]).assign(loss=[0.5, 1250.25, None])
    frame.set_index("id").to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as workbook:
        pd.DataFrame({"Read me": ["a note"]}).to_excel(workbook, sheet_name="Notes", index=False)
        frame.to_excel(workbook, sheet_name="Data", index=False, startrow=2, startcol=1)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(SEMICOLONS.encode()))
    for source in [frame, *(tmp_path / name for name in ("t.parquet", "t.xlsx", "t.csv.gz"))]:
        assert read_table(source).to_numpy().tolist() == ROWS


def test_read_table_several_sheets_require_name(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as workbook:
        for sheet in "AB":
            pd.DataFrame({"x": [1], "y": [sheet]}).to_excel(workbook, sheet_name=sheet, index=False)
    with pytest.raises(InputError, match=r"several tables.*t\.xlsx#A"):
        read_table(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx#B")["y"].tolist() == ["B"]


def test_read_table_single_column_is_not_split_at_spaces(tmp_path):
    table = read_content(tmp_path, "signal\nvery high\nvery low\n", expect=["signal"])
    assert table.to_dict("list") == {"signal": ["very high", "very low"]}


def test_read_table_indexes_rows_by_line(tmp_path):
    assert read_content(tmp_path, "Title\n\na,b,c\n1,2,3\n\n4,5,6\n").index.tolist() == [4, 6]


@pytest.mark.parametrize("header", ['"","arm"', '"arm"'])
def test_read_table_keeps_r_row_names(tmp_path, header):
    table = read_content(tmp_path, header + '\n"s1","x"\n"s2","y"\n"s3","x"\n')
    assert table.to_dict("list") == {"": ["s1", "s2", "s3"], "arm": ["x", "y", "x"]}


@pytest.mark.parametrize("content", ["a\tb\nx\t1,234\ny\t2,500\n", "a;b\nx;1.234\ny;2.500\n"])
def test_read_table_ambiguous_thousands_separator_stays_text(tmp_path, content):
    assert parse_numbers(read_content(tmp_path, content)["b"]).is_text.all()


def test_read_table_keeps_comma_labels_and_normalizes_unicode(tmp_path):
    table = read_content(tmp_path, 'a,b,c\n"5,10",0.5,e\u0301\n"5,20",0.7,\xe9\n')
    assert (table["a"].tolist(), set(table["c"])) == (["5,10", "5,20"], {"é"})


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "a,b\n", "no rows"),
        ("t.csv", "a,b\né,1\n".encode("cp1252"), "UTF-8"),
        ("t.csv", "a,b\nx,1\n".encode("utf-16-le"), "UTF-8"),
        ("t.csv", "a,b,c\n1,2,3\n1,2,3,4\n1,2,3\n1,2,3\n1,2,3\n", "line 3 has a value in column 4"),
        ("t.csv", "a,b\n" + "1,2\n" * 500 + "1,2,3\n", "line 502 has 3 cells"),
        ("t.csv", 'a,b\n1,2\n3,4\n5,"6\n', "opens on line 4"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
        ("t.xlsx", CLEAN, "cannot be read"),
        ("t.parquet", CLEAN, "cannot be read"),
        ("t.xls", CLEAN, "Save it as"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "bytes",
)
def test_read_table_invalid_file_error_names_file_and_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"^{name}: .*{cause}"):
        read_content(tmp_path, content, name)


def test_read_table_missing_file_suggests_similar_name(tmp_path):
    (tmp_path / "results.csv").touch()
    with pytest.raises(InputError, match=r'Did you mean "results\.csv"'):
        read_table(tmp_path / "result.csv")


@pytest.mark.parametrize(
    ("limits", "unit"),
    [(Limits(900, 10**6, 9), "bytes"), (Limits(10**6, 99, 9), "cells"), (Limits(10**6, 10**6, 1), "columns")],
)
def test_read_raw_table_limits_apply_after_decompression(tmp_path, limits, unit):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a,b\n" + b"1,2\n" * 1000))
    with pytest.raises(InputError, match=f"more than .* {unit}"):
        read_raw_table(tmp_path / "t.csv.gz", limits)


@given(st.text('ab1.,;\t "#\n\n', max_size=40))
def test_read_table_arbitrary_text_raises_only_input_error(tmp_path_factory, content):
    try:
        assert len(read_content(tmp_path_factory.mktemp("any"), content))
    except InputError as error:
        assert error.message.startswith("t.csv: ")


def test_find_column_ignores_case_and_spacing():
    assert find_column("os.time", ["OS", "OS time"]) == "OS time"
    assert find_column("n", ["N", "n"]) == "n"
    with pytest.raises(InputError, match="2 columns"):
        find_column("value", ["Value", "VALUE"])


def test_import_does_not_load_pandas():
    code = "import sys, omikit.io, omikit.simulate.real; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
