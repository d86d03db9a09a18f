"""Values keep their meaning between R and Python, and messages for R code are in R's terms."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest

import omikit
from omikit import InputError, plugins
from omikit.core.cohort import Modalities
from omikit.execution.outputs import decode_value, encode_value
from omikit.plugins.r import RError
from omikit.study import load_study

X = Modalities({"rna": np.eye(3)})
R_VALUES = [
    "c(b = 1, a = 2)",
    "c(a = 1)",
    "c(TRUE, NA)",
    "c('x', NA)",
    "factor(c('b', NA, 'a'), levels = c('b', 'unused', 'a'))",
    "factor('10', levels = c('2', '10'), ordered = TRUE)",
    "as.Date('2020-02-29')",
    "matrix(1:4, 2, dimnames = list(c('u', 'v'), NULL))",
    "list(1, 2)",
    "list(a = 1, a = 'x')",
    "list(a = NULL, b = list(c(x = 1), 2))",
    "data.frame(u = c(1.5, NA), v = c('x', NA), w = factor(c('b', 'a'), c('b', 'a')), z = c(TRUE, NA))",
    "data.frame(u = 1.5, v = factor('a'), row.names = 'first')",
    "data.frame(u = numeric(0))",
]


@pytest.fixture
def fit_strategy(workspace):
    def fit(code, **options):
        workspace.write_plugin(code, "method.R")
        plugin = plugins.capture_plugin("method.R:mine", workspace.directory)
        return plugin.load()(**options).fit(X)

    return fit


@pytest.fixture
def write_mechanism(workspace):
    def write_study(code, **changes):
        workspace.write_plugin(code, "method.R")
        workspace.write_study(
            **{"settings": {"mechanism": "method.R:generate"}, "factors": {"n": [30]}} | changes
        )
        return workspace.study_path

    return write_study


def test_fit_round_trip_preserves_r_values(fit_strategy):
    code = """
    mine <- function(X, text, actual = NULL) {
      expected <- eval(parse(text = text))
      list(value = expected, is_identical = identical(actual, expected))
    }
    """
    for text in R_VALUES:
        value = deepcopy(fit_strategy(code, text=text).value_)
        assert fit_strategy(code, text=text, actual=value).is_identical_, text
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            assert fit_strategy(code, text=text, actual=decode_value(encode_value(value))).is_identical_, text


def test_fit_converts_pandas_values(fit_strategy):
    code = """
    mine <- function(X, frame, series) {
      expected <- data.frame(u = c(1, 2), v = c("x", "y"), w = factor(c("b", "a"), c("b", "a")))
      list(is_identical = identical(frame, expected) && identical(series, c(b = 1, a = 2)))
    }
    """
    frame = pd.DataFrame({"u": [1, 2], "v": ["x", "y"], "w": pd.Categorical(["b", "a"], ["b", "a"])})
    assert fit_strategy(code, frame=frame, series=pd.Series({"b": 1, "a": 2})).is_identical_


def test_run_study_has_one_modality_order(run_r_study):
    code = """
    generate <- function() function(n) {
      S <- list(rna = matrix(5, n, 3), meth = matrix(1, n, 3))
      X <- lapply(S, function(s) `colnames<-`(s + rnorm(n * 3, sd = 0.01), c("TP53", "EGFR", "MYC")))
      list(X = X, truth = list(signal = S, means = sapply(S, mean)))
    }
    mine <- function(X) {
      stopifnot(identical(colnames(X$rna), c("TP53", "EGFR", "MYC")))
      list(signal = rev(X), means = unname(sapply(X, mean)))
    }
    loss <- function(outputs, truth) {
      stopifnot(abs(outputs$means - truth$means) < 0.1)
      sum(mapply(function(a, b) mean((a - b)^2), outputs$signal, truth$signal))
    }
    two <- function(outputs) outputs$means
    """
    metrics = [{"use": f"method.R:{name}", "direction": "lower"} for name in ("loss", "two")]
    results = run_r_study(
        code, task="denoising", settings={"mechanism": "method.R:generate"}, metrics=metrics
    ).results
    assert results.query("metric == 'loss'").value.tolist() == pytest.approx([0.0002] * 2, rel=0.3)
    assert results.query("metric == 'two'").message.str.contains("one number.*of length 2").sum() == 2


@pytest.mark.parametrize("levels", ["c('tumour', 'normal')", "c('1', '0')", "c('2', '10', '1')"])
def test_run_study_keeps_class_labels(run_r_study, levels):
    code = f"""
    labels <- {levels}
    outcome <- if (length(labels) > 2) "multiclass" else "binary"
    generate <- function() structure(outcome = outcome, classes = length(labels) + 0, function(n) {{
      code <- sample(length(labels), n, TRUE)
      oracle <- `colnames<-`(outer(code, seq_along(labels), "==") + 0, labels)[, rev(labels)]
      list(X = list(rna = cbind(code, rnorm(n))), y = factor(labels[code], labels), oracle = oracle)
    }})
    mine <- function(X, y) {{
      stopifnot(identical(levels(y), labels), y == labels[X$rna[, 1]])
      list(predict = function(X) factor(labels[X$rna[, 1]]),
           predict_proba = function(X) sapply(sort(labels), function(label) labels[X$rna[, 1]] == label))
    }}
    mismatch <- function(y, prediction) mean(y != prediction) + !identical(levels(y), labels)
    """
    metrics = ["error_rate", "brier", {"use": "method.R:mismatch", "direction": "lower"}]
    run = run_r_study(code, settings={"mechanism": "method.R:generate"}, metrics=metrics)
    assert run.results.value.tolist() == [0] * 6, set(run.results.message)
    assert run.reference.query("reference == 'oracle'").value.tolist() == [0] * 6


@pytest.mark.parametrize(
    ("body", "pattern"),
    [
        ("helper(); list(X = list(rna = x), y = rnorm(n))", "resets the seed with set.seed at method.R:1"),
        (
            "list(X = list(rna = data.frame(x, g = factor(1:n))), y = x[, 1])",
            r"X\$rna is a data.*model.matrix",
        ),
        ("list(X = x, y = x[, 1])", r"list\(X = X, y = y\).*X is a 30 x 2 numeric matrix"),
        ("list(X = list(rna = x), truth = list(informative = list(rna = 3)))", "from 1 to 2"),
        ("list(X = list(rna = x, meth = x), truth = list(signal = list(x, x)))", "Name the entries"),
        ("list(X = list(rna = `colnames<-`(x, sample(letters, 2))), y = x[, 1])", "feature names"),
        ("\nx[, 3]", "method.R:3: subscript out of bounds"),
    ],
)
def test_load_study_invalid_mechanism(write_mechanism, body, pattern):
    code = f"""helper <- function() set.seed(123)
    generate <- function() function(n) {{ x <- matrix(rnorm(2 * n), n); {body} }}"""
    with pytest.raises(InputError, match=pattern):
        load_study(write_mechanism(code))


def test_load_study_seed_reset_in_population(write_mechanism):
    code = "generate <- function() { set.seed(1); function(n) list(X = list(rna = cbind(rnorm(n)))) }"
    with pytest.raises(InputError, match="resets the seed"):
        load_study(write_mechanism(code))


def test_replay_accepts_random_seed(write_mechanism):
    code = """
    set.seed(1)
    generate <- function() function(n) {
      set.seed(sample.int(1e9, 1))
      list(X = list(rna = cbind(rnorm(n))), y = rnorm(n))
    }
    """
    first, second = (omikit.replay(write_mechanism(code), 1, replicate) for replicate in (1, 2))
    assert not np.isin(first.train.y, second.train.y).any()


def test_run_study_seed_reset_in_later_scenario(run_r_study):
    code = """
    generate <- function() function(n) {
      x <- cbind(rnorm(n))
      if (n == 40) set.seed(1)
      list(X = list(rna = x), y = rnorm(n))
    }
    """
    with pytest.raises(InputError, match=r"n = 40.*resets the seed"):
        run_r_study(
            code, settings={"mechanism": "method.R:generate"}, factors={"n": [30, 40]}, strategies=["early"]
        )


def test_fit_warn_option_as_in_plain_r(fit_strategy):
    code = """
    mine <- function(X, level = NULL) {
      if (!is.null(level)) options(warn = level)
      list(fell_back = inherits(try(warning("did not converge"), silent = TRUE), "try-error"))
    }
    """
    assert fit_strategy(code, level=2).fell_back_
    with pytest.warns(UserWarning, match="did not converge"):
        assert not fit_strategy(code).fell_back_
    assert fit_strategy(f"options(warn = 2)\n{code}").fell_back_


@pytest.mark.parametrize(("level", "edition"), [(2, 2), (-1, 1)])
def test_load_study_warn_option_sets_edition(workspace, level, edition):
    workspace.write_plugin(f"helper <- function() options(warn={level})", "helper.R")
    workspace.write_plugin('source("helper.R"); mine <- function(X, y) helper()', "method.R")
    workspace.write_study(strategies=["method.R:mine"])
    assert load_study(workspace.study_path).strategies[0].plugin_config.edition == edition


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("diag(2)[25, ]", "method.R:4: diag(2)[25, ]"),
        ("stop('no convergence')", 'method.R:4: stop("no convergence")'),
        ("solve(matrix(0, 2, 2))", "method.R:4: solve(matrix(0, 2, 2))"),
        ("helper()", 'helper.R:2: log("a")'),
        ("undefined + 1", "Error at method.R:4"),
        ("mine(X)", "Error"),
    ],
)
def test_fit_error_names_file_and_line(fit_strategy, workspace, statement, expected):
    workspace.write_plugin("helper <- function() {\n  log('a')\n}", "helper.R")
    with pytest.raises(RError) as error:
        fit_strategy(f"source('helper.R')\nmine <- function(X) {{\n  x <- 1\n  {statement}\n}}")
    assert expected in error.value.format_traceback()


def test_run_study_r_error_has_no_python_frames(run_r_study, workspace):
    run_r_study("mine <- function(X, y) {\n  diag(2)[25, ]\n}")
    problems = (workspace.run_directory / "problems.txt").read_text()
    assert "method.R:2: diag(2)[25, ]" in problems and ".py" not in problems


def test_check_strategy_advice_for_mclapply_works(workspace):
    code = """
    mine <- function(X, y, seeded = FALSE) {
      if (seeded) RNGkind("L'Ecuyer-CMRG")
      value <- sum(unlist(parallel::mclapply(1:2, function(index) runif(1), mc.cores = 2)))
      list(predict = function(X) rep(value, nrow(X$rna)))
    }
    """
    workspace.write_plugin(code, "method.R")
    with pytest.raises(omikit.OmikitError, match=r"not deterministic.*RNGkind"):
        omikit.check_strategy(f"{workspace.directory}/method.R:mine")
    assert "passes" in omikit.check_strategy(f"{workspace.directory}/method.R:mine", seeded=True)
