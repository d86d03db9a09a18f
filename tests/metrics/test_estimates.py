import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.regression.linear_model import OLS

from omikit.analysis.performance import compute_performance
from omikit.io.results.estimates import import_estimates
from omikit.io.results.roles import ColumnRoles
from omikit.metrics import estimates


@given(st.integers(0, 999), st.booleans())
@pytest.mark.filterwarnings("ignore:.*(rank|singular)")
def test_fit_least_squares_matches_statsmodels(seed, repeated):
    y, *columns = np.random.default_rng(seed).normal(size=(4, 12))
    design = np.column_stack(columns + columns[-1:] * repeated)
    fit = OLS(y, design).fit()
    expected = np.column_stack([fit.params, fit.bse, fit.conf_int(), fit.pvalues])
    np.testing.assert_allclose(pd.DataFrame(estimates.fit_least_squares(design, y)), expected, rtol=1e-8)


def test_score_estimates_does_not_reject_dropped_term():
    table = pd.DataFrame({"replicate": [1, 2, 3, 4], "strategy": "lasso", "b": [0, 0, 0, 1.0]})
    table["se"] = [0, 0, 0, 0.1]
    _, results, estimates = import_estimates(table, ColumnRoles(), "b", 1.0, "se")
    assert results.query("metric == 'rejection'")["value"].tolist() == [0, 0, 0, 1]
    measures = compute_performance(estimates.assign(scenario=0)).set_index("measure")
    assert measures.loc["rejection", ["value", "replicates"]].tolist() == [0.25, 4]
