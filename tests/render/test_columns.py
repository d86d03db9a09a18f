from hypothesis import given
from hypothesis import strategies as st

from omikit.render.columns import MAX_FONT_SIZE, PAGE_WIDTH, fit_columns
from omikit.report import Table


@given(st.integers(1, 30), st.integers(1, 60))
def test_fit_columns_always_fits_page(column_count, word_count):
    layout = fit_columns(
        Table(["head"] * column_count, [["word " * word_count, *["0.1234"] * (column_count - 1)]]).data
    )
    assert 0 < layout.size <= MAX_FONT_SIZE
    assert sum(layout.widths) * layout.size <= PAGE_WIDTH * 1.01
    assert not any(layout.wrapped[1:])
