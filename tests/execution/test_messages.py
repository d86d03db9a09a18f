"""Messages lose their absolute directories, and nothing else."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omikit.execution.messages import normalize_message

DIRECTORY_NAMES = st.lists(
    st.from_regex(r"[A-Za-zé]{1,6}( [A-Za-z0-9]{1,6}){0,2}", fullmatch=True), min_size=1
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("No such file: '/data/Lab Share/Trial #2, v1.0 final/w.csv'", "No such file: 'w.csv'"),
        ('No such file: "/home/O\'Neil lab/w.csv"', 'No such file: "w.csv"'),
        ("cannot open file ‘/data/Lab Share/w.csv’", "cannot open file ‘w.csv’"),
        (r"No such file: 'C:\\Users\\Ann Lee\\w.csv'", "No such file: 'w.csv'"),
        (r"cannot read C:\Program Files (x86)\St. Mary\w.csv today", "cannot read w.csv today"),
        (r"cannot read \\server\Lab Share\w.csv", "cannot read w.csv"),
        ("cannot copy /a b/c.txt to ~/d e/f.txt", "cannot copy c.txt to f.txt"),
        ("'/a b/c.txt' -> '/d e/f.txt'", "'c.txt' -> 'f.txt'"),
        ("/data/w.csv has 1/2 of the rows", "w.csv has 1/2 of the rows"),
        ("<Model at 0x7f3a9c0012d0>\nsecond line", "<Model at 0x>"),
    ],
)
def test_normalize_message_removes_machine_details(text, expected):
    assert normalize_message(text) == expected


@pytest.mark.parametrize(
    "text", ["", "n / p / 2 is 1/3", "no file data/raw/w.csv", "operand for /: 'a' and 'b'"]
)
def test_normalize_message_keeps_other_text(text):
    assert normalize_message(text) == text


@given(DIRECTORY_NAMES, st.sampled_from(["", "'", '"']), st.sampled_from(["/", "\\", "\\\\"]))
def test_normalize_message_keeps_only_file_name(names, quote, separator):
    path = separator.join(["", *names, "weights.csv"])
    assert normalize_message(f"no {quote}{path}{quote}.") == f"no {quote}weights.csv{quote}."
