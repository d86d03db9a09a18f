"""Plug-ins that are objects of a Python session."""

import pytest

import omikit
from tests.plugins.annotated_sources import ANNOTATED_PLUGINS, IMPORTS

SESSION_CLASS = """
class Mean:
    impute = True
    def fit(self, X, y):
        self.mean_ = y.mean() + 0.5
    def predict(self, X):
        return np.full(X.subjects, self.mean_)
"""
SMALL_STUDY = {"replicates": 2, "factors": {"n": [30]}}


def define_in_session(source):
    namespace = {"__name__": "__main__"}
    exec(compile(IMPORTS + source, "<cell>", "exec"), namespace)
    return namespace


def run_session_strategy(strategy, output_directory):
    study = SMALL_STUDY | {"strategies": [strategy]}
    return omikit.run_study(study, output_directory, workers=1, report=False, quiet=True)


def test_run_study_accepts_session_class_with_unresolved_annotations(tmp_path):
    runs = [run_session_strategy(define_in_session(ANNOTATED_PLUGINS)["Mean"], tmp_path) for _ in range(2)]
    assert set(runs[0].results["status"]) == {"ok"}
    assert [run.computed for run in runs] == [2, 0]


@pytest.mark.parametrize(
    ("old", "new", "expected_fit_count"),
    [
        ("class Mean:", "# A comment.\nclass Mean:", 0),
        ("impute = True", "impute: bool = True", 0),
        ("y):\n", 'y):\n        """A docstring."""\n', 0),
        ("X, y):", "X, y: NDArray):", 0),
        ("0.5", "0.25", 2),
    ],
)
def test_run_study_refits_session_class_only_when_behaviour_changes(tmp_path, old, new, expected_fit_count):
    run_session_strategy(define_in_session(SESSION_CLASS)["Mean"], tmp_path)
    edited_class = define_in_session(SESSION_CLASS.replace(old, new))["Mean"]
    assert run_session_strategy(edited_class, tmp_path).computed == expected_fit_count
