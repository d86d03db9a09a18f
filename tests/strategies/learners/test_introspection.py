"""scikit-survival's models keep their direction and their selection inside searches and pipelines."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.ensemble import ComponentwiseGradientBoostingSurvivalAnalysis
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis, IPCRidge
from sksurv.meta import Stacking
from sksurv.metrics import as_concordance_index_ipcw_scorer
from sksurv.svm import FastKernelSurvivalSVM, FastSurvivalSVM

import omikit
from omikit.plugins import register_object
from omikit.strategies import define_strategy

SVM = FastSurvivalSVM(rank_ratio=0.0, fit_intercept=True, alpha=0.01, max_iter=20, random_state=0)
COXNET = CoxnetSurvivalAnalysis(l1_ratio=1.0, alpha_min_ratio=0.3)


class SignedWrapper(BaseEstimator):
    def __init__(self, estimator, sign):
        self.estimator, self.sign = estimator, sign

    def fit(self, X, y):
        self.estimator_ = clone(self.estimator).fit(X, y)
        return self

    def predict(self, X):
        return self.sign * self.estimator_.predict(X)


@pytest.fixture(scope="module")
def sample():
    settings = {"outcome": "survival", "features": {"rna": 40}}
    return omikit.replay(
        {"factors": {"n": [40]}, "settings": settings, "evaluation": {"test_subjects": 30}}, 1, 1
    )


def define_learner(learner):
    return define_strategy({"use": "early", "learner": register_object(learner)}, "survival", ["rna"], Path())


def fit_learner(learner, sample):
    return define_learner(learner).build_estimator(0).fit(sample.train.X, sample.train.y)


def wrap_in_search(estimator):
    return GridSearchCV(estimator, {}, cv=2)


def score_last_columns(X, y):
    return np.arange(X.shape[1])


@pytest.mark.parametrize(
    "wrap",
    [
        wrap_in_search,
        make_pipeline,
        lambda model: RandomizedSearchCV(make_pipeline(StandardScaler(), model), {}, n_iter=1, cv=2),
        lambda model: make_pipeline(StandardScaler(), wrap_in_search(make_pipeline(wrap_in_search(model)))),
        as_concordance_index_ipcw_scorer,
        lambda model: SignedWrapper(model, 1),
    ],
)
@pytest.mark.parametrize("model", [SVM, IPCRidge(), CoxPHSurvivalAnalysis(alpha=5)], ids=type)
def test_predict_wrapped_model_keeps_direction(sample, model, wrap):
    fitted = clone(model).fit(sample.train.X.standardised("rna"), sample.train.y)
    prediction = fitted.predict(sample.test.X.standardised("rna", sample.train.X))
    expected = prediction if isinstance(model, CoxPHSurvivalAnalysis) else -prediction
    np.testing.assert_allclose(fit_learner(wrap(model), sample).predict(sample.test.X), expected, rtol=1e-3)


def test_predict_wrapper_that_gives_risks_is_not_negated(sample):
    expected = fit_learner(SVM, sample).predict(sample.test.X)
    np.testing.assert_allclose(fit_learner(SignedWrapper(SVM, -1), sample).predict(sample.test.X), expected)


@pytest.mark.parametrize(
    "learner",
    [
        COXNET,
        CoxnetSurvivalAnalysis(l1_ratio=1.0, alphas=[0.1]),
        CoxnetSurvivalAnalysis(l1_ratio=1.0, alphas=np.geomspace(0.5, 0.1, 40)),
        ComponentwiseGradientBoostingSurvivalAnalysis(n_estimators=20),
        wrap_in_search(make_pipeline(StandardScaler(), COXNET)),
        make_pipeline(SelectKBest(score_last_columns, k=10), COXNET),
    ],
)
def test_fit_selects_features_that_move_prediction(sample, learner):
    fitted = clone(learner).fit(sample.train.X.standardised("rna"), sample.train.y)
    risks = fitted.predict(np.vstack([np.zeros(40), np.eye(40)]))
    expected = np.flatnonzero(np.abs(risks[1:] - risks[0]) > 1e-12)
    assert 0 < len(expected) < 40
    assert fit_learner(learner, sample).selected_["rna"].tolist() == expected.tolist()


@pytest.mark.parametrize(
    "learner",
    [
        make_pipeline(PCA(5), COXNET),
        FastKernelSurvivalSVM(random_state=0),
        Stacking(CoxPHSurvivalAnalysis(), [("cox", CoxPHSurvivalAnalysis(alpha=5))], probabilities=False),
    ],
)
def test_fit_without_feature_coefficients_selects_nothing(sample, learner):
    assert not hasattr(fit_learner(learner, sample), "selected_")


def test_define_raises_edition_only_where_reading_changed():
    learners = [SVM, CoxPHSurvivalAnalysis(), wrap_in_search(SVM), COXNET]
    assert [define_learner(learner).parts[1].edition for learner in learners] == [1, 1, 2, 2]
