import numpy as np

from omikit.execution.outputs import compute_fingerprint


def test_compute_fingerprint_keeps_the_formula_of_stored_runs():
    values = np.sin(np.arange(1000.0))
    weights = np.arange(1, 1001) % 7 + 1
    expected = (np.abs(values) + values / 2) @ weights
    assert np.isclose(compute_fingerprint({"b": [np.nan], "a": values}), expected)
