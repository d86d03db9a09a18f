from itertools import product

import numpy as np
import pandas as pd
import pytest

from omikit import analyze


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    columns = ["n", "noise", "signal", "replicate", "strategy"]
    table = pd.DataFrame(product([50, 100], [0, 1], ["x", "y"], range(30), "abc"), columns=columns)
    error = np.random.default_rng(0).normal(0, 0.1, len(table))
    table["value"] = table.noise + 50 / table.n + (table.strategy == "c") + error
    return analyze(table, tmp_path_factory.mktemp("run"), lower_is_better=["value"], report=False, quiet=True)
