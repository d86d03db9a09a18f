from math import inf, nan

import pytest
from hypothesis import given
from hypothesis import strategies as st

from omikit.utils.formatting import (
    format_exact,
    format_interval,
    format_number,
    format_p_value,
    format_percent,
)


@pytest.mark.parametrize(
    ("value", "se", "expected"),
    [
        (0.693521, 0.0071, "0.6935"),
        (0.693521, 0.0999, "0.69"),
        (-0.00001, 0.02, "0.000"),
        (-1234.5, 120, "−1230"),
        (1.23456, nan, "1.23"),
        (1.23456, 0, "1.23"),
        (3.14159e-9, 2e-11, "3.142×10⁻⁹"),
        (2.5e12, 3e10, "2.500×10¹²"),
        (nan, 1, "–"),
        (-inf, 1, "−∞"),
    ],
)
def test_format_number_uses_the_digits_of_the_se(value, se, expected):
    assert format_number(value, se) == expected


@given(st.floats(-1e6, 1e6), st.floats(1e-5, 1e4))
def test_format_number_rounds_by_a_small_fraction_of_the_se(value, se):
    assert abs(float(format_number(value, se).replace("−", "-")) - value) <= 0.051 * se


def test_format_p_value_never_rounds_across_a_threshold():
    assert [format_p_value(p) for p in (0.04999, 0.05, 0.0004, 1)] == ["0.049", "0.050", "< 0.001", "1"]


def test_format_percent_never_rounds_to_none_or_all():
    expected = ["0%", "< 0.1%", "19.1%", "> 99.9%", "100%"]
    assert [format_percent(proportion) for proportion in (0, 1e-5, 0.1913, 0.99999, 1)] == expected


def test_format_interval_uses_the_digits_of_the_se():
    assert format_interval(-1, 2, 0.5) == "[−1.00, 2.00]"


def test_format_interval_is_a_dash_for_nan():
    assert format_interval(nan, nan) == "–"


def test_format_exact_uses_minus_signs():
    assert format_exact(-1e-7) == "−1e−07"
