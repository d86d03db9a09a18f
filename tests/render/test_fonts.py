import pytest

from omikit import OmikitError
from omikit.render.fonts import find_fonts


def test_find_fonts_rejects_character_without_font():
    assert len(find_fonts("Müller αβγ Ж − ≤ †")) == 4
    with pytest.raises(OmikitError, match=r"U\+10FFF0"):
        find_fonts("a \U0010fff0")
