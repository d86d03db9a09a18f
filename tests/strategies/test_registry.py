import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

from omikit.core.cohort import Modalities
from omikit.errors import InputError
from omikit.strategies import define_strategy

PLUGIN_SOURCE = '''
class Mine:
    """Shrinks *hard*."""
    def __init__(self, shrink, table=None, random_state=None):
        if shrink < 0:
            raise ValueError("shrink is negative")
        self.random_state = random_state
    def fit(self, X, y): ...
    def predict(self, X): ...
class Half:
    def fit(self, X, y): ...
'''
FOREST = "sklearn.ensemble:RandomForestRegressor"


@pytest.fixture
def define_entry(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN_SOURCE)
    return lambda entry, outcome="continuous": define_strategy(entry, outcome, ["rna", "protein"], tmp_path)


@pytest.mark.parametrize(
    ("entry", "outcome", "key", "message"),
    [
        ("erly", "binary", (), 'Did you mean "early"'),
        (3, "binary", (), "a name such as early"),
        ({"learner": "lasso"}, "binary", (), '"use" is required'),
        ({"use": "early", "learner": "laso"}, "binary", ("learner",), 'Did you mean "lasso"'),
        ({"use": "early", "unpenalized": ["rna"]}, "binary", ("unpenalized",), 'Did you mean "unpenalised"'),
        ({"use": "early", "unpenalised": ["RNA"]}, "binary", ("unpenalised", 0), 'Did you mean "rna"'),
        ({"use": "early", "penalty": -1}, "binary", ("penalty",), "greater than 0"),
        ({"use": "early", "learner": "sparse_pls"}, "survival", ("learner",), "this one is survival"),
        ({"use": "early", "learner": FOREST}, "binary", ("learner",), "needs a classifier"),
        ({"use": "early", "learner": FOREST}, "survival", ("learner",), "needs a survival model"),
        (
            {"use": "early", "learner": FOREST, "n_estimator": 5},
            "continuous",
            ("n_estimator",),
            "n_estimators",
        ),
        ({"use": "early", "learner": FOREST, "max_depth": -1}, "continuous", ("max_depth",), "must be"),
        (
            {"use": "early", "learner": FOREST, "unpenalised": ["rna"]},
            "continuous",
            ("unpenalised",),
            "no penalty",
        ),
        ({"use": "multi_penalty", "learner": FOREST}, "continuous", ("learner",), "cannot use"),
        ({"use": "multi_penalty", "penalty": {"rna": 1}}, "binary", ("penalty",), "no value for protein"),
        ({"use": "late", "combine": "vote"}, "continuous", ("combine",), "needs classes"),
        ({"use": "cooperative"}, "binary", ("use",), "needs a continuous outcome"),
        ({"use": "diablo", "learner": "ridge"}, "binary", ("learner",), "takes no learner"),
        ({"use": "single", "modality": "dna"}, "binary", ("modality",), 'no modality "dna"'),
        ({"use": FOREST}, "continuous", ("use",), "use: early, learner:"),
        ({"use": "early", "learner": "mine.py:Half"}, "continuous", ("learner",), "no method predict"),
        ({"use": "mine.py:Mine"}, "continuous", (), 'needs the option "shrink"'),
        ({"use": "mine.py:Mine", "shrnk": 1}, "continuous", ("shrnk",), 'Did you mean "shrink"'),
        ({"use": "mine.py:Mine", "shrink": -1}, "continuous", (), "shrink is negative"),
    ],
)
def test_define_strategy_invalid_entry_reports_key_and_hint(define_entry, entry, outcome, key, message):
    with pytest.raises(InputError, match=message) as caught:
        define_entry(entry, outcome)
    assert caught.value.key == key


def test_define_strategy_user_class_gets_seed_and_hashes_files(define_entry, tmp_path):
    entry = {"use": "mine.py:Mine", "shrink": 0.3, "table": "genes.txt"}
    (tmp_path / "genes.txt").write_text("A")
    definition = pickle.loads(pickle.dumps(define_entry(entry)))
    assert (
        definition.name,
        definition.is_user_defined,
        bool(definition.plugin_config),
        definition.build_estimator(7).random_state,
    ) == (
        "Mine",
        True,
        True,
        7,
    )
    assert define_entry(entry | {"random_state": 1}).build_estimator(7).random_state == 1
    assert set(definition.inputs) == {"mine.py:Mine", "genes.txt"}
    assert definition.outline.code.docstring == ["Shrinks *hard*."]
    assert str(tmp_path) not in json.dumps(definition.plugin_config.identity)
    (tmp_path / "genes.txt").write_text("B")
    assert define_entry(entry).key != definition.key


def test_key_depends_on_resolved_options(define_entry):
    assert define_entry("early").key == define_entry({"use": "early", "learner": "ridge"}).key
    once, twice = ({"use": "early", "unpenalised": names} for names in ("rna", ["rna", "rna"]))
    assert define_entry(once).key == define_entry(twice).key
    assert define_entry("early").key != define_entry({"use": "early", "penalty": 1}).key


def test_copy_for_plugin_protects_standardised_data(draw_cohort):
    X = Modalities(draw_cohort(20)[0])
    plugin_copy = X.copy_for_plugin(np.zeros(1)).standardised("a")
    np.testing.assert_allclose(X.copy_for_plugin(np.zeros(1)).gram("a"), plugin_copy @ plugin_copy.T)
    plugin_copy[:] = 0
    np.testing.assert_allclose(X.standardised("a").std(axis=0), 1)


def test_fit_defaults_import_no_slow_library():
    code = """
import sys, numpy as np
from omikit.core.cohort import Modalities
from omikit.strategies import define_strategy
assert not {"scipy", "numba"} & set(sys.modules)
for use in ("early", "intermediate", "late"):
    estimator = define_strategy(use, "continuous", ["a"], None).build_estimator(0)
    estimator.fit(Modalities({"a": np.eye(9)}), np.arange(9.0))
assert not {"pandas", "sklearn", "scipy.stats"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
