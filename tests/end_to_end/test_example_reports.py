"""The text that a reader sees in the report of each shipped study."""

import re
import subprocess
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from pypdf import PdfReader

import omikit

PARAMS = Path(__file__).parents[2] / "params"
STUDY_PATHS = sorted([*PARAMS.glob("*.yaml"), *PARAMS.glob("*/*.yaml")])
# Enough replicates for claims, which bring bold cells.
REPLICATE_COUNT = 14
MARKUP = re.compile(
    r"""
    \*\* | (?<![\w*])\*\w[^*\n]*\w\*(?![\w*])  # emphasis
    | \$[^$\n]+\$ | \\[a-z]{2,}  # TeX
    | \\[-.,:()%_=+]  # escapes
    | \{\{ | \{% | \{\#  # Jinja and labels
    | \]\(\# | \[-?@  # links and citations
    | Markdown\( | \sobject\sat\s0x  # Python objects
    """,
    re.VERBOSE,
)


def find_markup(text):
    """Find unrendered markup in ``text``, and return each match with its context."""
    return [text[max(0, match.start() - 30) : match.end() + 30] for match in MARKUP.finditer(text)]


def read_pdf_text(path):
    """Read the text of the PDF at ``path``."""
    return "\n".join(page.extract_text() for page in PdfReader(path).pages)


@pytest.fixture(scope="module", params=STUDY_PATHS, ids=lambda path: path.relative_to(PARAMS).as_posix())
def run(request, tmp_path_factory):
    overrides = {"replicates": REPLICATE_COUNT}
    return omikit.run_study(request.param, tmp_path_factory.mktemp("run"), set=overrides, quiet=True)


@pytest.mark.parametrize("text", ["*early* at", "at $n$ = 100", r"**0\.682**", r"0\.682 \(0\.020\)"])
def test_find_markup_detects_unrendered_cells(text):
    assert find_markup(text)


def test_pdf_has_no_markup(run):
    text = read_pdf_text(run.pdf)
    assert "Table S1" in " ".join(text.split())
    assert find_markup(text) == []


def test_html_has_no_markup(run):
    page = BeautifulSoup(run.html.read_text("utf-8"), "html.parser")
    assert page.select("td")
    # Source listings and the TeX that MathML keeps for copying are not rendered text.
    for element in page.select("style, script, pre, annotation"):
        element.decompose()
    assert find_markup(page.get_text()) == []


def test_compiled_tex_tables_have_no_markup(run, tmp_path):
    table_paths = sorted(set(run.folder.glob("tables/*.tex")) - {run.folder / "tables" / "numbers.tex"})
    lines = [
        r"\documentclass{article}\usepackage{booktabs,longtable,graphicx,amsmath,amssymb}\begin{document}",
        *(rf"\input{{{path.as_posix()}}}\clearpage" for path in table_paths),
        r"\end{document}",
    ]
    (tmp_path / "tables.tex").write_text("\n".join(lines))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "tables.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout[-2000:]
    text = read_pdf_text(tmp_path / "tables.pdf")
    assert f"Table {len(table_paths)}:" in text
    # Computer Modern has no plain backslash or asterisk, so pypdf reads their mathematical forms.
    assert find_markup(text.replace("∗", "*")) == []
