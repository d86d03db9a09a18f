import pytest

from omikit.utils.text import format_count, format_proportion


@pytest.mark.parametrize(
    ("count", "noun", "expected"),
    [(1, "fit", "1 fit"), (9600, "fit", "9,600 fits"), (2, "strategy", "2 strategies")],
)
def test_format_count_inflects_the_noun(count, noun, expected):
    assert format_count(count, noun) == expected


@pytest.mark.parametrize(
    ("count", "expected"), [(0, "none of the 3 curves"), (1, "1 of the 3 curves"), (3, "all 3 curves")]
)
def test_format_proportion_says_none_and_all(count, expected):
    assert format_proportion(count, 3, "curve") == expected
