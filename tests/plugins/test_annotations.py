"""Plug-ins in files whose annotations cannot be evaluated."""

import pytest

from tests.plugins.annotated_sources import ANNOTATED_PLUGINS, IMPORTS

SMALL_STUDY = {"replicates": 2, "factors": {"n": [30]}}


@pytest.mark.parametrize(
    "changes",
    [
        {"strategies": ["method.py:Mean"]},
        {"metrics": [{"use": "method.py:worst", "direction": "lower"}]},
        {"task": "clustering", "evaluation": {}, "strategies": ["method.py:Halves"]},
    ],
    ids=["strategy", "metric", "clustering"],
)
def test_run_study_accepts_unresolved_annotations(workspace, changes):
    workspace.write_plugin(IMPORTS + ANNOTATED_PLUGINS)
    workspace.write_study(**SMALL_STUDY | changes)
    assert set(workspace.run_study().results["status"]) == {"ok"}


def test_run_study_reads_boolean_option_from_partly_resolved_annotation(workspace):
    workspace.write_plugin(IMPORTS + ANNOTATED_PLUGINS)
    workspace.write_study(**SMALL_STUDY, strategies=[{"use": "method.py:Mean", "is_centred": "yes"}])
    assert set(workspace.run_study().results.query("metric == 'centred'")["value"]) == {1}
