"""Only the text of exceptions is redacted."""

import pytest

from omikit.runner.problems import redact_message


@pytest.mark.parametrize(
    "message", ["timed out", "RError: R ended (Aborted)", "the process died (exit status 3)"]
)
def test_redact_message_keeps_own_message(message):
    assert redact_message(message) == message
