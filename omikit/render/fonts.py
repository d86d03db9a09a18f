"""The fonts of the PDF. They are fixed, so that it is the same everywhere and has no missing glyph."""

import unicodedata
from functools import cache
from pathlib import Path

import matplotlib
import typst
from matplotlib.ft2font import FT2Font

from omikit.errors import OmikitError

# matplotlib's fonts, in which the figures are drawn. They are also the fallback for Typst's embedded fonts.
_STANDARD_FONTS = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "STIXGeneral")
_INVISIBLE = ("Cc", "Cf", "Zs", "Zl", "Zp")  # Unicode categories that need no glyph


def find_fonts(text: str) -> list[Path]:
    """Find font files that cover ``text``: the standard ones, and installed ones for any other character."""
    paths = [Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf") for name in _STANDARD_FONTS]
    missing = {ord(character) for character in set(text) if unicodedata.category(character) not in _INVISIBLE}
    missing -= _read_code_points(paths[0]) | _read_code_points(paths[-1])
    missing -= set(range(0xFE00, 0xFE10))  # variation selectors
    fonts = typst.Fonts(include_embedded_fonts=False).fonts() if missing else []
    # Upright fonts of regular weight are preferred.
    candidates = {(font.style != "normal", abs(font.weight - 400), font.path) for font in fonts if font.path}
    for *_, path in sorted(candidates):
        if missing and "LastResort" not in path and (covered := missing & _read_code_points(Path(path))):
            paths.append(Path(path))
            missing -= covered
    if missing:
        characters = ", ".join(f"{chr(code)} (U+{code:04X})" for code in sorted(missing)[:8])
        raise OmikitError(
            f"No installed font has {characters}, so the PDF would show boxes. "
            "Install one that does, such as Noto Sans CJK, or change the text. The results are kept."
        )
    return paths


@cache
def _read_code_points(path: Path) -> frozenset[int]:
    """Read the code points that the font at ``path`` covers. A bitmap font covers none."""
    try:
        return frozenset(FT2Font(str(path)).get_charmap())
    except RuntimeError, OSError:
        return frozenset()
