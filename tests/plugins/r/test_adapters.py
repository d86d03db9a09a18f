"""The arguments that an R strategy receives, and the results that it may return."""

import subprocess

import numpy as np
import pandas as pd
import pytest

import omikit
from omikit import InputError, OmikitError, plugins
from omikit.core.cohort import Modalities
from omikit.plugins.r.session import find_rscript
from omikit.study import load_study

X = Modalities({"rna": [[1, np.nan, 3], [4, 5, 6], [7, 8, 9]], "prötein": [[1], [2], [3]]})


@pytest.fixture
def make_strategy(workspace):
    def build_strategy(code, **options):
        workspace.write_plugin(code, "method.R")
        return plugins.configure_plugin(
            plugins.capture_plugin("method.R:mine", workspace.directory),
            options,
            workspace.directory,
            supplied_names=["random_state"],
        )(random_state=1)

    return build_strategy


def test_fit_passes_cohort_as_native_r_values(make_strategy):
    code = """
    mine <- function(X, y) {
      rna <- matrix(c(1, 4, 7, NA, 5, 8, 3, 6, 9), 3, dimnames = list(NULL, c("rna_1", "rna_2", "rna_3")))
      stopifnot(identical(X$rna, rna), identical(names(X), c("pr\\u00f6tein", "rna")))
      stopifnot(identical(attr(X, "folds"), 1:3), identical(y, factor(c(10, 2, 10))))
      list(echo = X, missing = c(1L, NA), model = lm(1 ~ 1), selected = list(rna = 3),
           predict = function(X) rev(y), predict_proba = function(X) cbind(`10` = 1:3, `2` = 0))
    }
    """
    model = make_strategy(code).fit(X, np.array([10, 2, 10]))
    np.testing.assert_equal(model.echo_, dict(X))
    np.testing.assert_equal(model.missing_, [1, np.nan])
    assert model.model_.class_name == "lm" and model.selected_ == {"rna": 3}
    assert model.predict(X).tolist() == ["10", "2", "10"]
    assert model.predict_proba(X).tolist() == [[1, 0], [2, 0], [3, 0]]
    assert not hasattr(model, "predict_survival")


def test_fit_passes_options_without_evaluating_them(make_strategy):
    text = '"); stop("ran"); ("\n`'
    code = """
    mine <- function(X, lambda, num.trees = 1, flag = TRUE, grid = 1:2, text, ...) {
      stopifnot(identical(lambda, 2), identical(num.trees, 0.5), identical(flag, FALSE))
      stopifnot(identical(grid, c(1, 2.5)))
      stopifnot(identical(list(...), list(`stop()` = list(a = NULL, b = c("x", "y")))))
      list(text = text)
    }
    """
    options = {"lambda": 2, "num.trees": 0.5, "flag": "no", "grid": [1, 2.5], "text": text}
    assert make_strategy(code, **options, **{"stop()": {"a": None, "b": ["x", "y"]}}).fit(X).text_ == text


@pytest.mark.parametrize(
    ("code", "entry", "message"),
    [
        ("mine <- function(X, y) {\n)", {}, "method.R:2:1: unexpected"),
        ("f <- function() absentpkg::g(); mine <- function(X, y) f()", {}, "no package called .absentpkg"),
        ("mines <- function(X, y) 1", {}, 'Did you mean "mines"'),
        ("mine <- function(X, y, weight = 1) 1", {"wieght": 2}, 'Did you mean "weight"'),
        ("mine <- function(X, y) 1", {"use": "early", "learner": "method.R:mine"}, "Make it a strategy"),
    ],
)
def test_run_study_rejects_invalid_r_plugin(run_r_study, code, entry, message):
    with pytest.raises(InputError, match=message):
        run_r_study(code, strategies=[{"use": "method.R:mine", **entry}])


def test_run_study_reports_missing_rscript(run_r_study, monkeypatch, tmp_path):
    monkeypatch.setenv("OMIKIT_RSCRIPT", str(tmp_path / "Rscript"))
    with pytest.raises(InputError, match="Install R"):
        run_r_study("mine <- function(X, y) 1")


def test_init_r_example_passes_checks_and_has_docstring(workspace):
    assert workspace.run_cli("init", "--r", "new").returncode == 0
    assert "passes" in omikit.check_strategy(f"{workspace.directory}/new/my_method.R:my_method")
    code = load_study(workspace.directory / "new" / "study.yaml").outline.strategies[0].code
    assert code.docstring[0].startswith("Keeps the features") and code.source == "my_method.R"


def test_check_strategy_detects_leak(workspace):
    workspace.write_plugin("mine <- function(X, y) list(predict = function(X) scale(X$rna)[, 1])", "method.R")
    with pytest.raises(OmikitError, match="leaks"):
        omikit.check_strategy(f"{workspace.directory}/method.R:mine")


def test_run_study_matches_glmnet_on_replayed_cohort(run_r_study, workspace, require_package):
    require_package("glmnet")
    fit = 'glmnet::cv.glmnet(do.call(cbind, X), y, foldid = attr(X, "folds"))'
    run = run_r_study(
        f"""mine <- function(X, y) {{
          fit <- {fit}
          list(predict = function(X) predict(fit, do.call(cbind, X), s = 0.1))
        }}"""
    )
    assert workspace.run_cli("replay", workspace.study_path, "cohort.rds", "--replicate", 2).returncode == 0
    direct_script = f"""
    d <- readRDS("cohort.rds"); X <- d$train$X; y <- d$train$y
    cat(sprintf("%.17g", mean((predict({fit}, do.call(cbind, d$test$X), s = 0.1) - d$test$y)^2)))
    """
    workspace.write_plugin(direct_script, "direct.R")
    stdout = subprocess.check_output([find_rscript(), "direct.R"], cwd=workspace.directory)
    assert run.results.value.iloc[1] == pytest.approx(float(stdout), abs=1e-12)
    assert {"R", "glmnet (R)"} <= run.manifest.versions.keys()


def test_run_study_refits_after_real_features_are_renamed(workspace):
    source = (
        'm <- function(X, y) list(predict = function(X) rep(match("TP53", colnames(X$rna)), nrow(X$rna)))'
    )
    workspace.write_plugin(source, "named.R")
    workspace.write_plugin("def mean(y, prediction): return prediction.mean()", "score.py")
    ids, values = [f"S{number}" for number in range(30)], np.random.default_rng(0).random((30, 3))
    pd.DataFrame({"score": values[:, 0]}, ids).to_csv(workspace.directory / "y.csv")
    data = {"modalities": {"rna": "rna.csv"}, "outcome": {"file": "y.csv", "column": "score"}}
    workspace.write_study(
        settings={"data": data},
        factors={"n": [15]},
        evaluation={"test_subjects": 10},
        strategies=["named.R:m"],
        metrics=[{"use": "score.py:mean", "direction": "none"}],
    )
    for position, names in ((1, ["TP53", "MYC"]), (2, ["MYC", "TP53"])):
        pd.DataFrame(values[:, 1:], ids, names).to_csv(workspace.directory / "rna.csv")
        assert set(workspace.run_study().results.value) == {position}
