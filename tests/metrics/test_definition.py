import pickle

import numpy as np
import pytest

from omikit import metrics
from omikit.core.cohort import Cohort, Modalities, Sample
from omikit.core.outcomes import OUTCOME_KINDS, Prediction
from omikit.errors import InputError

PLUGIN_SOURCE = '''
import numpy as np

def worst(y, prediction, power=1):
    """The largest error."""
    y -= prediction
    return np.abs(y).max() ** power

class Excess:
    direction, label = "lower", "Distance from the oracle"

    def __init__(self, table):
        self.scale = np.loadtxt(table)

    def __call__(self, y, prediction, oracle):
        return self.scale * np.abs(prediction - oracle).mean()

def broken(y, prediction):
    return y[99]
'''
COHORT = Cohort(Modalities({"a": np.zeros((2, 1))}), np.array([1.0, 4.0]))
SAMPLE, PREDICTION = Sample(COHORT, COHORT, Prediction(np.array([2.0, 3.0]))), Prediction(np.ones(2))


@pytest.fixture
def define_entry(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN_SOURCE)
    return lambda entry: pickle.loads(pickle.dumps(metrics.define_metric(entry, "continuous", tmp_path)))


def test_define_metric_function_takes_options_and_copies_outcome(define_entry):
    entry = {"use": "mine.py:worst", "direction": "lower"}
    metric = define_entry(entry | {"power": 2})
    assert [metric.score(SAMPLE, PREDICTION) for _ in range(2)] == [9, 9]
    assert (metric.name, metric.plugin_config.name) == ("worst", "worst")
    assert metric.identity != define_entry(entry).identity
    assert metric.outline.code.docstring == ["The largest error."]


def test_define_metric_class_describes_itself_and_hashes_files(define_entry, tmp_path):
    entry = {"use": "mine.py:Excess", "table": "scale.txt"}
    (tmp_path / "scale.txt").write_text("2")
    metric = define_entry(entry)
    assert metric.score(SAMPLE, PREDICTION) == 3
    assert (metric.outline.label, metric.outline.direction) == ("Distance from the oracle", "lower")
    (tmp_path / "scale.txt").write_text("3")
    assert define_entry(entry).identity != metric.identity


def test_define_metric_library_function_and_renamed_built_in(define_entry):
    assert (
        define_entry({"use": "sklearn.metrics:max_error", "direction": "lower"}).score(SAMPLE, PREDICTION)
        == 3
    )
    metric = define_entry({"use": "mse", "name": "error"})
    assert (metric.name, metric.score(SAMPLE, PREDICTION)) == ("error", 4.5)


def test_score_wraps_exception_in_value_error(define_entry):
    with pytest.raises(ValueError, match="broken raised IndexError"):
        define_entry({"use": "mine.py:broken", "direction": "none"}).score(SAMPLE, PREDICTION)


@pytest.mark.parametrize(
    ("entry", "key", "message"),
    [
        ("msee", (), 'Did you mean "mse"'),
        ("auc", (), "does not score a continuous outcome"),
        ("mine.py:worst", (), "direction: lower"),
        ("mine.py:Excess", (), "table"),
        ({"use": "mse", "direction": "higher"}, ("direction",), "only `name` and `label`"),
        ({"use": "mine.py:worst", "direction": "lower", "powr": 2}, ("powr",), 'Did you mean "power"'),
        ({"use": "mine.py:worst", "direction": "down"}, ("direction",), "lower"),
        ({"name": "mse"}, (), '"use" is required'),
    ],
)
def test_define_metric_rejects_invalid_entry(define_entry, entry, key, message):
    with pytest.raises(InputError, match=message) as error:
        define_entry(entry)
    assert error.value.key == key


@pytest.mark.parametrize("outcome", ["continuous", "binary", "multiclass", "survival"])
def test_define_metric_defaults_suit_outcome_and_have_direction(outcome, tmp_path):
    defined = [
        metrics.define_metric(name, outcome, tmp_path) for name in OUTCOME_KINDS[outcome].default_metrics
    ]
    assert defined[0].outline.direction != "none"
