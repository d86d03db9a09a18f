"""Whole studies of each task: oracles, chance, size, and the contract as a user meets it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from scipy.stats import norm

import omikit

SMALL_SETTINGS = {"features": {"a": 30, "b": 20, "c": 12}, "informative": 12}
INTEGRATIONS = ["single", "early", "intermediate", "late"]
REFERENCE_DIRECTORY = Path(__file__).parents[2] / "params" / "reference"


def run_task_study(tmp_path, task, factors, settings=SMALL_SETTINGS, report=False, **study):
    """Run a study of ``task`` with these ``factors`` and ``settings``, and further ``study`` keys."""
    study = {"task": task, "settings": settings, "factors": factors, "strategies": INTEGRATIONS, **study}
    return omikit.run_study(study, tmp_path / "out", workers=1, report=report, quiet=True)


def compute_excess(run, metric):
    """Return each strategy's mean ``metric`` in ``run`` minus the oracle's, in standard errors."""
    keys = [*run.outline.factors, "replicate", "metric"]
    joined = run.results.merge(run.reference.query("reference == 'oracle'"), on=keys).query(
        "metric == @metric"
    )
    differences = (joined.value_x - joined.value_y).groupby(
        [joined[key] for key in ("strategy", *run.outline.factors)]
    )
    return differences.mean() / differences.sem()


def test_run_study_clustering_lies_between_oracle_and_chance(tmp_path):
    strategies = [{"use": integration, "clusters": 2} for integration in INTEGRATIONS]
    factors = {"separation": [0, 3], "signal": ["shared", "specific"]}
    run = run_task_study(
        tmp_path,
        "clustering",
        factors,
        SMALL_SETTINGS | {"clusters": 2, "n": 100},
        replicates=25,
        strategies=strategies,
    )
    oracle = run.reference.query("metric == 'matched_error' and separation == 3").value
    assert oracle.mean() == pytest.approx(norm.cdf(-3 / 2), abs=4 * oracle.sem())
    assert compute_excess(run, "ari").max() < 3
    chance = run.summary.query("metric == 'ari' and separation == 0")
    assert (chance["mean"].abs() < 3.5 * chance.se).all()
    assert (run.outline.axis, len(run.analysis.blocks)) == ("separation", 2)


def test_run_study_selects_clusters_and_ranks_of_strong_signal(tmp_path):
    settings = SMALL_SETTINGS | {"n": 90, "absent": 0.02}
    run = run_task_study(
        tmp_path, "clustering", {"separation": [20]}, settings, replicates=2, strategies=["early", "late"]
    )
    assert run.summary.query("metric == 'ari'")["mean"].min() > 0.9
    settings = {"features": 60, "strength": 3, "individual_strength": 3, "partial": 1}
    run = run_task_study(
        tmp_path, "factors", {"n": [150]}, settings, replicates=2, strategies=INTEGRATIONS[1:]
    )
    assert set(run.results.query("metric == 'rank_error'").value) == {0}
    assert run.summary.query("metric == 'subspace_f' and strategy == 'late'")["mean"].item() > 0.95


def test_run_study_factors_lie_between_oracle_and_chance(tmp_path):
    strategies = [{"use": integration, "rank": 2, "individual": 2} for integration in INTEGRATIONS]
    run = run_task_study(tmp_path, "factors", {"missing": [0, 0.3]}, replicates=10, strategies=strategies)
    assert compute_excess(run, "subspace_f").max() < 0 < compute_excess(run, "signal_loss").min()
    # Orthogonal loadings give the first factor the precision 1 + 36 x 0.4, and the second 1 + 36 x 0.28.
    oracle = run.reference.query("metric == 'factor_r2' and missing == 0").value
    assert oracle.mean() == pytest.approx(1 - (1 / 15.4 + 1 / 11.08) / 2, abs=4 * oracle.sem())
    weak_signal = run_task_study(
        tmp_path, "factors", {"strength": [1e-9]}, replicates=20, strategies=strategies
    ).summary
    chance = weak_signal.query("metric == 'subspace_recall'")
    assert ((chance["mean"] - 2 / 199).abs() < 4 * chance.se).all()


def test_run_study_credits_power_only_to_tests_that_hold_size(tmp_path):
    settings = SMALL_SETTINGS | {"n": 60}
    null_run = run_task_study(
        tmp_path, "inference", {"effect": [0]}, settings, replicates=200, metrics=["rejection"]
    )
    rates = null_run.performance.query("measure == 'rejection'").groupby("strategy")["value"].mean()
    assert (np.abs(rates - 0.05) < 0.03).all() and set(null_run.paired.favours) == {""}
    settings |= {"effect": {"default": 0, "a": 0.15}}
    run = run_task_study(
        tmp_path, "inference", {"effect.a": [0.25]}, settings, replicates=200, metrics=["rejection"]
    )
    power = run.summary.query("metric == 'rejection.a'").set_index("strategy")["mean"]
    assert power["single"] > power["late"] + 0.2 and run.analysis.sizes_held["single"] == "exceeds"
    assert "single" not in set(run.paired.favours)
    assert omikit.verify(run.folder, samples=2)


def test_run_study_option_factor_fits_other_strategies_once(tmp_path):
    study = {"strategies": ["intermediate", "early", "baseline"], "replicates": 12}
    run = run_task_study(tmp_path, "prediction", {"intermediate.components": [1, 2, 6]}, report=True, **study)
    assert run.computed == (3 + 2) * 12 and run.analysis.findings.tested == 3 * 3
    by_level = run.results.pivot(
        index=["strategy", "replicate"], columns="intermediate.components", values="value"
    )
    assert (by_level.nunique(axis=1).groupby("strategy").max() == [1, 1, 3]).all()
    study["strategies"] = [{"use": "intermediate", "components": 2}]
    single_run = run_task_study(tmp_path, "prediction", {"n": [200]}, **study)
    assert single_run.computed == 0 and list(single_run.results.value) == list(by_level[2]["intermediate"])
    with pytest.raises(omikit.InputError, match=r"factors.*takes no such option"):
        run_task_study(tmp_path, "prediction", {"intermediate.compnents": [1, 2]}, **study)


PLUGIN_SOURCE = """
    import numpy as np
    def draw(n, rng, shape="round"):
        labels = rng.integers(2, size=n)
        x = rng.normal(3 * labels[:, None], size=(n, 2))
        return {"X": {"a": x}, "truth": {"labels": labels, "own": 2}}
    class Split:
        def fit(self, X):
            self.labels_, self.recorded_, self.own_ = X["a"].mean(1) > 1.5, {"cut": 1.5}, 5
    class Ranks:
        def fit(self, X, y): self.own_ = 3
    def gap(outputs, truth): return outputs["own_"] - truth["own"]
"""


def test_run_study_missing_outputs_fail_only_primary_metric(workspace):
    workspace.write_plugin(PLUGIN_SOURCE)
    study = {
        "task": "clustering",
        "settings": {"mechanism": "method.py:draw", "n": 40},
        "factors": {"shape": ["round", "flat"]},
        "axis": "shape",
        "strategies": ["method.py:Split", "method.py:Ranks", "early"],
        "metrics": ["ari", {"use": "method.py:gap", "direction": "lower"}],
    }
    workspace.write_study(**study)
    run = omikit.run_study(workspace.study_path, workers=1)
    failed = run.results.query("status == 'failed'")
    assert set(zip(failed.metric, failed.strategy, strict=True)) == {("ari", "Ranks")}
    scored = run.results.groupby(["metric", "strategy"])["value"].mean().dropna().to_dict()
    assert scored.pop(("ari", "early")) > 0.5 < scored.pop(("ari", "Split"))
    assert scored == {("cut", "Split"): 1.5, ("gap", "Split"): 3, ("gap", "Ranks"): 1}
    text = " ".join(" ".join(page.extract_text() for page in PdfReader(run.pdf).pages).split())
    assert "Box plots" in text and "test subjects" not in text
    sample = omikit.replay(workspace.study_path, 1, 1)
    assert (sample.truth["own"], sample.train.y, sample.test) == (2, None, None)


def test_check_strategy_requires_outputs_of_task(workspace, monkeypatch):
    workspace.write_plugin(PLUGIN_SOURCE.replace('X["a"]', 'X["rna"]'))
    monkeypatch.chdir(workspace.directory)
    assert "passes" in omikit.check_strategy("method.py:Split", task="clustering")
    with pytest.raises(omikit.OmikitError, match="needs scores_"):
        omikit.check_strategy("method.py:Split", task="factors")


def test_run_study_clusters_real_data_with_known_labels(tmp_path):
    rng, ids = np.random.default_rng(0), [f"S{number}" for number in range(60)]
    labels = np.repeat(["x", "y"], 30)
    rna = pd.DataFrame(rng.normal(1.0 * (labels == "x")[:, None], size=(60, 8)), ids).add_prefix("gene")
    data = {
        "modalities": {"rna": rna},
        "outcome": {"file": pd.DataFrame({"type": labels}, ids), "column": "type"},
    }
    run = run_task_study(
        tmp_path, "clustering", {"n": [30]}, {"data": data}, True, replicates=8, strategies=INTEGRATIONS[1:3]
    )
    row = run.summary.iloc[0]
    assert row["mean"] > 0.3 and row.se_interval == pytest.approx(row.sd * np.sqrt(1 / 8 + 30 / 30))
    with pytest.raises(omikit.InputError, match="48 at most"):
        run_task_study(tmp_path, "clustering", {"n": [60]}, {"data": data})


def test_replay_heavy_tailed_errors_have_unit_variance():
    study = {"settings": {"features": 2, "r2": 0, "error_df": 6}, "factors": {"n": [200_000]}}
    y = omikit.replay(study, 1, 1).train.y
    assert y.var() == pytest.approx(1, abs=0.02) and np.mean(np.abs(y) > 3) == pytest.approx(
        0.0104, abs=0.001
    )


@pytest.mark.parametrize(
    ("name", "published", "published_se"),
    [
        ("ajive", {"joint": 0.9886, "first": 0.9785, "second": 0.9863}, 0.0007),
        ("mediators", {"tpr": 0.2412, "fpr": 0.00235}, 0),
    ],
)
def test_run_study_matches_published_results(tmp_path, name, published, published_se):
    run = omikit.run_study(
        REFERENCE_DIRECTORY / f"{name}.yaml", tmp_path, set={"replicates": 200}, workers=1, report=False
    )
    for row in run.summary.query("metric in @published").itertuples():
        assert row.mean == pytest.approx(published[row.metric], abs=3.5 * np.hypot(row.se, published_se))


def test_run_study_rejects_strategy_without_predict(workspace):
    workspace.write_plugin(PLUGIN_SOURCE)
    workspace.write_study(strategies=["method.py:Ranks"])
    with pytest.raises(omikit.InputError, match='needs predict, which "Ranks" lacks'):
        workspace.run_study()
