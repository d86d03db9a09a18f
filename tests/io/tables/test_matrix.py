"""Reading labelled matrices."""

import numpy as np
import pandas as pd
import pytest

from omikit.errors import InputError
from omikit.io.tables.matrix import read_matrix

VALUES = np.array([[0.5, 1200], [np.nan, -3], [1.25, 7]], np.float32)
VARIANTS = {
    "clean": "id,a,b\n01,0.5,1200\n02,,-3\nNA,1.25,7\n",
    "write.csv": '"","a","b"\n"01",0.5,1200\n"02",NA,-3\n"NA",1.25,7\n',
    "write.table": '"a" "b"\n"01" 0.5 1200\n"02" NA -3\n"NA" 1.25 7\n',
    "write.csv2": '"";"a";"b"\n"01";0,5;1,2e3\n"02";NA;-3\n"NA";1,25;7\n',
    "row numbers, then ids": '"","Mouse no","a","b"\n1,01,0.5,1200\n2,02,NaN,-3\n3,NA,1.25,7\n',
    "ids last": "a,b,sample_id\n0.5,1200,01\nnull,-3,02\n1.25,7,NA\n",
    "typeset numbers": "id;a;b\n01;0,5;1.200\n02; n/a ;−3\nNA;1,25;7\n",
    "a total": "id,a,b\n01,0.5,1200\n02,#N/A,-3\nNA,1.25,7\nTotal,1.75,1204\n",
    "series matrix": "!title\tx\n!s\tp\tq\nID_REF\ta\tb\n01\t0.5\t1200\n02\t\t-3\nNA\t1.25\t7\n!end\n",
}


def read_text_matrix(directory, content):
    (directory / "m.csv").write_text(content, encoding="utf-8")
    return read_matrix(directory / "m.csv")


@pytest.mark.parametrize("variant", VARIANTS)
def test_read_matrix_variants_give_same_values(tmp_path, variant):
    matrix = read_text_matrix(tmp_path, VARIANTS[variant])
    assert (list(matrix.row_labels), list(matrix.column_labels), matrix.text_cells) == (
        ["01", "02", "NA"],
        ["a", "b"],
        {},
    )
    np.testing.assert_array_equal(matrix.values, VALUES)


def test_read_matrix_locates_text_and_keeps_duplicate_names(tmp_path):
    matrix = read_text_matrix(tmp_path, "id,a,a\nx,1,2\ny,3,<LOD\n")
    assert (list(matrix.column_labels), matrix.text_cells) == (["a", "a"], {1: {1: "<LOD"}})


def test_read_matrix_drops_total_despite_text_columns(tmp_path):
    matrix = read_text_matrix(tmp_path, "name,note,a,id\nx,p,1,0\ny,q,2,1\nTotal,all,3,1\n")
    assert (list(matrix.row_labels), matrix.text_cells) == (
        ["0", "1"],
        {0: {0: "x", 1: "y"}, 1: {0: "p", 1: "q"}},
    )


def test_read_matrix_keeps_numbers_of_partly_parsed_column(tmp_path):
    names = ";".join(f"f{column}" for column in range(1500))
    lines = [f"s{row};" + "1,234;" * 1499 + ("0,5" if row < 699 else "−0,5") for row in range(700)]
    lines[-1] = lines[-1].replace("1,234", "n/a ", 1)
    values = read_text_matrix(tmp_path, "\n".join([f"id;{names}", *lines])).values
    assert set(values[:-1, 0]) == {np.float32(1.234)}
    assert values[-2:, -1].tolist() == [0.5, -0.5]


def test_read_matrix_rejects_short_line(tmp_path):
    with pytest.raises(InputError, match="line 4 has 3 cells"):
        read_text_matrix(tmp_path, "id,a,b,c\nx,1,2,3\ny,1,2,\nz,1,3\nw,1,2,3\nv,1,2,3\n")


def test_read_matrix_requires_frame_ids_and_leaves_frame_unchanged():
    frame = pd.DataFrame({"a": [0.5, 1.5], "b": pd.array([1, None], "Int64")})
    with pytest.raises(InputError, match="never matched by position"):
        read_matrix(frame)
    for labelled in (frame.set_axis(["x", "y"]), frame.assign(name=["x", "y"]).set_axis([7, 3])):
        original = labelled.copy()
        matrix = read_matrix(labelled)
        assert list(matrix.row_labels) == ["x", "y"]
        np.testing.assert_array_equal(matrix.values, [[0.5, 1], [1.5, np.nan]])
        pd.testing.assert_frame_equal(labelled, original)
