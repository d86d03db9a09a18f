import pytest
from hypothesis import given
from hypothesis import strategies as st

from omikit.utils.templates import Markdown, render_template, strip_markdown


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("a\n{% if false %}\nb\n{% endif %}\n{{ '' }}\nc\n\nd", "a\nc\n\nd"),
        ("a {{ '' }}. b {{ '' }} {{ '' }}\nc", "a. b\nc"),
        ("it is\n{{ 5 }}. Next", "it is\n5\\. Next"),
        ("see\n(a) this", "see (a) this"),
        ("$$x$$ {#eq-a} <!-- no -->", "$$x$$ {#eq-a}"),
        ("$\\sqrt{ {{ 2.5 }} }$ {{ -1 }}", "$\\sqrt{ 2.5 }$ −1"),
        ("{{ [name, markdown] | listed }}", r"\*a\* and *b*"),
        ("{% macro m(x) %}\n**{{ x }}**\n{% endmacro %}\n({{ m(name) }})", r"(**\*a\***)"),
    ],
)
def test_render_template_keeps_only_the_markup_and_blank_lines_of_the_source(template, expected):
    assert render_template(template, {"name": "*a*", "markdown": Markdown("*b*")}) == expected


@given(st.text(st.characters(min_codepoint=32, max_codepoint=126)))
def test_render_template_treats_no_value_as_markup_or_a_template(text):
    assert strip_markdown(render_template("{{ text }}", {"text": text})) == " ".join(text.split())
