"""Other libraries' estimators and metrics keep their own behaviour."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression
from sksurv.linear_model import CoxPHSurvivalAnalysis, IPCRidge
from sksurv.svm import FastSurvivalSVM

import omikit
from omikit.strategies import define_strategy

SINGLE_FIT = {"factors": {"n": [60]}, "replicates": 1}


def build_tables(sample):
    train, test = sample.train.X, sample.test.X
    return [np.hstack([X.standardised(name, train) for name in X]) for X in (train, test)]


def test_run_study_time_predictor_matches_its_own_score(tmp_path):
    case = Path(__file__).parents[1] / "data" / "cases" / "survival-learner-predicts-time"
    study = shutil.copytree(case, tmp_path / "case") / "study.yaml"
    run = omikit.run_study(study, workers=1, report=False, quiet=True)
    actual = run.results.query("metric == 'c_index'").set_index(["replicate", "strategy"])["value"]
    assert actual.groupby("strategy").mean()[["aft", "svm"]].tolist() == pytest.approx([0.89, 0.85], abs=0.01)
    sample = omikit.replay(study, 1, 1)
    train, test = build_tables(sample)
    for name, model in (("aft", IPCRidge()), ("svm", FastSurvivalSVM(rank_ratio=0.0, fit_intercept=True))):
        assert actual[1, name] == pytest.approx(model.fit(train, sample.train.y).score(test, sample.test.y))


def test_run_study_uses_learner_survival_curves(workspace):
    entry = {"use": "early", "learner": "sksurv.linear_model:CoxPHSurvivalAnalysis", "alpha": 5}
    entry_without_curves = {"use": "early", "learner": "sksurv.linear_model:CoxnetSurvivalAnalysis"}
    workspace.write_study(
        **SINGLE_FIT,
        settings={"outcome": "survival", "features": {"a": 5}},
        strategies=[entry, entry_without_curves],
    )
    sample = omikit.replay(workspace.study_path, 1, 1)
    (train, test), times = build_tables(sample), sample.times
    expected = CoxPHSurvivalAnalysis(alpha=5).fit(train, sample.train.y).predict_survival_function(test)
    model = (
        define_strategy(entry, "survival", ["a"], workspace.directory)
        .build_estimator(0)
        .fit(sample.train.X, sample.train.y)
    )
    np.testing.assert_allclose(model.predict_survival(sample.test.X, times), [f(times) for f in expected])
    # Coxnet has no curves unless asked to fit its baseline, which costs it that metric and no other.
    assert workspace.run_study().results["status"].tolist() == ["ok", "ok", "ok", "failed"]


def test_run_study_uses_classifier_predict(workspace):
    workspace.write_plugin("""
        from sklearn.linear_model import LogisticRegression

        class Cautious(LogisticRegression):
            def predict(self, X):
                return (self.predict_proba(X)[:, 1] > 0.9).astype(int)
    """)
    scores = ["roc_auc_score", "average_precision_score", "log_loss", "brier_score_loss", "f1_score"]
    metrics = ["error_rate", *({"use": f"sklearn.metrics:{name}", "direction": "none"} for name in scores)]
    strategies = [{"use": "early", "learner": "method.py:Cautious"}]
    workspace.write_study(
        **SINGLE_FIT, settings={"outcome": "binary", "features": 5}, strategies=strategies, metrics=metrics
    )
    sample = omikit.replay(workspace.study_path, 1, 1)
    (train, test), y = build_tables(sample), sample.test.y
    proba = LogisticRegression().fit(train, sample.train.y).predict_proba(test)[:, 1]
    expected = [np.mean((proba > 0.9) != y), *(getattr(sk, name)(y, proba) for name in scores[:4])]
    assert workspace.run_study().results["value"].tolist() == pytest.approx(
        [*expected, sk.f1_score(y, proba > 0.9)]
    )


def test_run_study_rejects_leaking_learner(workspace):
    workspace.write_plugin("""
        class Centring:
            def fit(self, X, y): ...
            def predict(self, X):
                return X[:, 0] - X[:, 0].mean()
    """)
    workspace.write_study(
        **SINGLE_FIT,
        strategies=[{"name": "mine", "use": "late", "learner": "method.py:Centring", "combine": "mean"}],
    )
    with pytest.raises(omikit.InputError, match='"mine" leaks'):
        workspace.run_study()
