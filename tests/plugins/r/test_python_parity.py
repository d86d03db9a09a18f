"""A method or metric that is written in both languages gives the same values."""

import numpy as np
import pytest

import omikit
from omikit import InputError
from omikit.study import load_study

R = """
mine <- function(X, y) {
  x <- X$rna[, 1]
  outputs <- list(
    labels = 1 + (x > 0), scores = X$rna[, 1:2], selected = list(rna = c("rna_1", "rna_4")),
    importance = lapply(X, function(x) abs(colMeans(x))), recorded = c(fold = attr(X, "folds")[1] - 1),
    estimates = list(mean = c(estimate = mean(x), se = sd(x) / sqrt(length(x))))
  )
  if (is.factor(y)) {
    proba <- function(X) proportions(exp(X$rna[, 1] %o% tapply(x, y, mean)), 1)
    return(c(outputs, predict_proba = proba, predict = function(X) levels(y)[max.col(proba(X), "first")]))
  }
  slope <- mean(x * if (is.matrix(y)) y[, "status"] / (1 + y[, "time"]) else if (is.null(y)) 1 else y)
  risk <- function(X) slope * X$rna[, 1]
  c(outputs, predict = risk, predict_survival = function(X, times) exp(-exp(risk(X)) %o% times))
}
misclassification <- function(y, prediction) mean(y != prediction)
hits <- function(y, prediction, informative) sum(prediction$rna) + min(informative$rna) / 100
agreement <- function(truth, outputs) mean((dist(truth$labels) > 0) == (dist(outputs$labels) > 0))
other <- function(outputs) outputs$other
attr(other, "direction") <- "none"

groups <- function(gap = 1, centre = rnorm(1, sd = 100)) function(n) {
  y <- factor(sample(c("low", "high"), n, TRUE), c("low", "high"))
  x <- cbind(gap * (y == "high"), centre, rnorm(n))
  list(X = list(rna = x), y = y, truth = list(informative = list(rna = 1)))
}
survival_times <- function() structure(outcome = "survival", horizon = 1, function(n) {
  x <- matrix(rexp(2 * n), n)
  list(X = list(rna = x), y = data.frame(status = x[, 2] > 1, time = x[, 1]))
})
means <- function(mu = -1) function(n) {
  list(X = list(rna = matrix(rnorm(4 * n, mu), n)), truth = list(estimands = c(mean = mu)))
}
"""
PYTHON = """
import numpy as np

class Mine:
    def fit(self, X, y=None):
        x = X["rna"][:, 0]
        self.labels_, self.scores_, self.selected_ = x > 0, X["rna"][:, :2], {"rna": [0, 3]}
        self.importance_ = {name: np.abs(matrix.mean(0)) for name, matrix in X.items()}
        self.recorded_ = {"fold": X.folds[0]}
        self.estimates_ = {"mean": {"estimate": x.mean(), "se": x.std(ddof=1) / len(x) ** 0.5}}
        self.classes = np.unique(y) if y is not None and y.dtype.kind == "i" else None
        if self.classes is not None:
            self.means = [x[y == label].mean() for label in self.classes]
        elif y is not None:
            self.slope = np.mean(x * (y["event"] / (1 + y["time"]) if y.dtype.names else y))

    def predict_proba(self, X):
        odds = np.exp(np.outer(X["rna"][:, 0], self.means))
        return odds / odds.sum(1, keepdims=True)

    def predict(self, X):
        if self.classes is None:
            return self.slope * X["rna"][:, 0]
        return self.classes[self.predict_proba(X).argmax(1)]

    def predict_survival(self, X, times):
        return np.exp(-np.outer(np.exp(self.predict(X)), times))
"""
FEATURES = {"features": {"rna": 30, "protein": 12}}


@pytest.fixture
def compare_languages(run_r_study, workspace):
    def run_both(**changes):
        workspace.write_plugin(PYTHON)
        results = run_r_study(R, strategies=["method.R:mine", "method.py:Mine"], **changes).results
        assert set(results.status[results.metric != "other"]) == {"ok"}, set(results.message)
        values = results.pivot(index=["metric", "replicate"], columns="strategy", values="value")
        np.testing.assert_allclose(values["mine"], values["Mine"], rtol=0, atol=1e-9)
        return results

    return run_both


@pytest.mark.parametrize("outcome", ["continuous", "binary", "survival"])
def test_run_study_prediction_matches_python(compare_languages, outcome):
    compare_languages(settings=FEATURES | {"outcome": outcome})


def test_run_study_multiclass_selection_matches_python(compare_languages):
    error_rate = {"use": "method.R:misclassification", "direction": "lower"}
    hits = {"use": "method.R:hits", "direction": "none", "needs": "selected"}
    metrics = ["error_rate", "brier", "selection_auc", "fpr", error_rate, hits]
    values = compare_languages(settings={"outcome": "multiclass"}, metrics=metrics).groupby("metric").value
    np.testing.assert_allclose(values.get_group("misclassification"), values.get_group("error_rate"))
    assert values.get_group("hits").between(5.01, 5.3).all()


def test_run_study_clustering_matches_python(compare_languages):
    metrics = ["ari", {"use": "method.R:agreement", "direction": "higher"}, "method.R:other"]
    results = compare_languages(task="clustering", settings={}, metrics=metrics)
    assert "ok" not in set(results.status[results.metric == "other"])
    assert "failed" not in set(results.status)


def test_run_study_factors_match_python(compare_languages):
    compare_languages(task="factors", settings={}, metrics=["subspace_f", "factor_r2"])


def test_run_study_inference_on_r_mechanism_matches_python(compare_languages):
    compare_languages(task="inference", settings={"mechanism": "method.R:means"})


def replay_replicates(workspace, **settings):
    workspace.write_plugin(R, "method.R")
    workspace.write_study(settings=settings, factors={"n": [40]})
    return [omikit.replay(workspace.study_path, 1, replicate) for replicate in (1, 2)]


def test_replay_r_mechanism_keeps_population_and_level_order(workspace):
    first, second = replay_replicates(workspace, mechanism="method.R:groups", outcome="binary", gap=3)
    train, test = first.train.X["rna"], first.test.X["rna"]
    assert train[0, 1] == test[0, 1] != second.train.X["rna"][0, 1]
    assert not np.isin(train[:, 2], test[:, 2]).any()
    assert (train[:, 0] == 3 * first.train.y).all() and first.informative["rna"].tolist() == [0]


def test_replay_r_mechanism_with_survival_outcome(workspace):
    train = replay_replicates(workspace, mechanism="method.R:survival_times")[0].train
    assert (train.y["time"] == train.X["rna"][:, 0]).all()
    assert (train.y["event"] == (train.X["rna"][:, 1] > 1)).all()


def test_load_study_rejects_factor_as_continuous_outcome(workspace):
    workspace.write_plugin(R, "method.R")
    workspace.write_study(settings={"mechanism": "method.R:groups"}, factors={"n": [40]})
    with pytest.raises(InputError, match="y is not continuous"):
        load_study(workspace.study_path)
