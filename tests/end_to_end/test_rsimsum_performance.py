import numpy as np
import pandas as pd
import pytest

import omikit
from omikit.report import tables


@pytest.mark.parametrize(
    ("name", "method", "estimate", "truth", "factors"),
    [("MIsim", "method", "b", 0.5, []), ("relhaz", "model", "theta", -0.5, ["n", "baseline"])],
)
def test_analyze_performance_matches_rsimsum(shared_data, tmp_path, name, method, estimate, truth, factors):
    table = shared_data / "rsimsum" / f"{name}.csv"
    columns = {"replicate": "dataset", "strategy": method, "factors": factors}
    run = omikit.analyze(table, tmp_path, estimate=estimate, se="se", truth=truth, report=False, **columns)
    names = {
        "empse": "empirical_se",
        "modelse": "model_se",
        "relerror": "relative_error",
        "cover": "coverage",
    }
    expected = pd.read_csv(table.with_suffix(".simsum.csv")).rename(columns={method: "strategy"})
    expected["measure"] = expected["stat"].replace(names | {"power": "rejection"})
    merged = run.performance.merge(expected, on=[*factors, "strategy", "measure"])
    assert len(merged) == len(run.performance) == 7 * 3 * len(run.outline.scenarios)
    np.testing.assert_allclose(merged[["value", "mcse_x"]], merged[["est", "mcse_y"]], rtol=1e-9)
    rates = run.summary.query("metric in ('coverage', 'rejection')")
    assert ((rates.ci_low >= 0) & (rates.ci_low < rates.ci_high) & (rates.ci_high <= 1)).all()
    printed = tables.format_performance(run.overall.performance).set_index(["scenario", "strategy"])
    for row in run.overall.performance.itertuples():
        cell = printed.loc[(row.scenario, row.strategy), row.measure].split()[0].replace("−", "-")
        assert float(cell) == pytest.approx(row.value, abs=row.mcse + 1e-12)
