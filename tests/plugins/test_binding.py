"""Validation of a plug-in's options."""

import pytest

from omikit import InputError
from omikit.plugins import capture_plugin, configure_plugin, isolate_plugins

SOURCE = "def f(on=True, word='no', typed: bool | None = None, open=None, by={'a': True}, genes=()): ..."


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"on": "no"}, False),
        ({"on": "Yes"}, True),
        ({"typed": "off"}, False),
        ({"word": "yes"}, "yes"),
        ({"by": {"a": "no"}}, {"a": False}),
        ({"genes": ["NO", "TP53"]}, ["NO", "TP53"]),
    ],
)
def test_configure_plugin_coerces_boolean_words_by_parameter_type(tmp_path, options, expected):
    (tmp_path / "method.py").write_text(SOURCE)
    with isolate_plugins():
        plugin = capture_plugin("method.py:f", tmp_path)
        assert list(configure_plugin(plugin, options, tmp_path).options.values()) == [expected]
        with pytest.raises(InputError, match="Write false"):
            configure_plugin(plugin, {"open": "no"}, tmp_path)
