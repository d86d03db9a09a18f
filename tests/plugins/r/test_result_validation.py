"""Malformed outputs fail with a reason, in Python and R alike, and every fit is accounted for."""

import re
from functools import cache
from math import isfinite

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import omikit
from omikit.execution.evaluation import FitEvaluator
from omikit.execution.records import FitRequest
from omikit.execution.scheduling import build_job
from omikit.execution.tracking import DependencyTracker
from omikit.study import load_study

# Each strategy evaluates the expression in a file, so that one study serves many results.
PYTHON = """
import numpy as np, pandas as pd

class Mine:
    def fit(self, X, y=None):
        self.is_fitted = True
        names = globals() | {"X": X, "x": X["rna"][:, 0], "n": X.subjects}
        vars(self).update(eval(open("python.txt").read(), names))

class Predictor(Mine):
    def __getattr__(self, name):
        if name == "predict" and not vars(self):
            return print
        raise AttributeError(name)
"""
R = """
mine <- function(X, y) {
  x <- X$rna[, 1]
  n <- length(x)
  eval(parse(text = readLines("r.txt", warn = FALSE)))
}
"""
TASKS = {
    "continuous": {"metrics": ["mse", "tpr", "selection_auc"]},
    "binary": {"metrics": ["error_rate", "auc"]},
    "survival": {"metrics": ["c_index", "integrated_brier"]},
    "clustering": {"task": "clustering"},
    "factors": {"task": "factors", "metrics": ["subspace_f", "individual_f", "signal_loss"]},
    "inference": {"task": "inference"},
}
ENTRIES = {
    "continuous": ["predict", "selected", "importance", "recorded"],
    "binary": ["predict", "predict_proba"],
    "survival": ["predict", "predict_survival"],
    "clustering": ["labels", "label", "cluster"],
    "factors": ["scores", "individual", "signal", "score"],
    "inference": ["estimates", "estimate"],
}
SECRETS = ("987", "SECRET")
LEAVES = [
    ("None", "NULL"),
    ("np.nan", "NA"),
    ("987.25", "987.25"),
    ("'SECRET'", "'SECRET'"),
    ("True", "TRUE"),
    ("x", "x"),
    ("x[1:]", "x[-1]"),
    ("x > 0", "x > 0"),
    ("x * np.inf", "x * Inf"),
    ("x * 1j", "x * 1i"),
    ("np.append(x[1:], np.nan)", "c(x[-1], NA)"),
    ("np.array([])", "numeric(0)"),
    ("np.arange(n) + 987", "seq_len(n) + 987"),
    ("np.full(n, 'SECRET')", "rep('SECRET', n)"),
    ("np.array(['SECRET', None] * (n // 2))", "rep(c('SECRET', NA), n / 2)"),
    ("pd.Categorical(['987', '1'] * (n // 2))", "factor(rep(c(987, 1), n / 2))"),
    ("X['rna']", "X$rna"),
    ("X['rna'].T", "t(X$rna)"),
    ("np.zeros((n, 2, 2))", "array(0, c(n, 2, 2))"),
    ("pd.DataFrame({'a': x, 'b': 'SECRET'})", "data.frame(a = x, b = 'SECRET')"),
    ("pd.Series({'estimate': 987.0})", "c(estimate = 987)"),
    ("object()", "lm(x ~ 1)"),
    ("{}", "list()"),
]
KEYS = ["rna", "protein", "estimate", "se", "low", "high", "p", "other"]


def format_map(entries):
    """Return the Python and R expressions for a map of such pairs."""
    python = ", ".join(f"'{key}': {value[0]}" for key, value in entries.items())
    return f"{{{python}}}", f"list({', '.join(f'{key} = {value[1]}' for key, value in entries.items())})"


def format_result(entries):
    """Return the expressions for a strategy with ``entries``; a predictor gives its value."""
    python, r = {}, {}
    for name, (python_value, r_value) in entries.items():
        if name.startswith("predict"):
            python[name], r[name] = (f"lambda *_: {python_value}", ""), ("", f"function(...) {r_value}")
        else:
            python[f"{name}_"], r[name] = (python_value, ""), ("", r_value)
    return format_map(python)[0], format_map(r)[1]


def extend_values(values):
    return st.one_of(
        st.dictionaries(st.sampled_from(KEYS), values, max_size=3).map(format_map),
        st.fixed_dictionaries({"rna": values, "protein": values}).map(format_map),
        st.tuples(values, values).map(lambda v: (f"[{v[0][0]}, {v[1][0]}]", f"list({v[0][1]}, {v[1][1]})")),
    )


VALUES = st.sampled_from(LEAVES) | st.recursive(st.sampled_from(LEAVES), extend_values, max_leaves=5)


@pytest.fixture
def write_study(workspace):
    def write_task_study(task):
        workspace.write_plugin(PYTHON)
        workspace.write_plugin(R, "method.R")
        outcome = {} if "task" in TASKS[task] else {"outcome": task}
        workspace.write_study(
            replicates=2,
            settings={"features": {"rna": 6, "protein": 4}, "informative": 4, **outcome},
            factors={"n": [30]},
            evaluation={"test_subjects": 30},
            strategies=[{"name": "python", "use": "method.py:Predictor"}, "method.R:mine"],
            **TASKS[task],
        )

    return write_task_study


@pytest.fixture
def evaluate(workspace, write_study, monkeypatch):
    """Return a function that fits both strategies as a worker does, and gives each one's scores by metric."""
    monkeypatch.chdir(workspace.directory)

    @cache
    def load_job(task):
        write_study(task)
        job = build_job(load_study(workspace.study_path), [0])
        tracker = DependencyTracker(job.study_directory, install_audit_hook=False)
        for code in job.user_code:
            tracker.load_plugin(code)
        return job, tracker

    def evaluate_results(task, python, r):
        job, tracker = load_job(task)
        workspace.write_plugin(python, "python.txt")
        workspace.write_plugin(r, "r.txt")
        fits = FitEvaluator(job, tracker, lambda: None).evaluate_task(
            [FitRequest(1, 0, 0), FitRequest(1, 0, 1)]
        )
        return [dict(zip((metric.name for metric in job.metrics), fit.scores, strict=True)) for fit in fits]

    return evaluate_results


@pytest.mark.parametrize("task", TASKS)
def test_evaluate_task_accounts_for_every_malformed_result(evaluate, task):
    @settings(max_examples=100)
    @given(st.dictionaries(st.sampled_from(ENTRIES[task]), VALUES, max_size=2), st.booleans())
    def check_result(entries, has_valid_predict):
        if has_valid_predict and "task" not in TASKS[task]:
            entries |= {"predict": ("np.zeros(n)", "rep('0', n)" if task == "binary" else "rep(0, n)")}
        for scores in evaluate(task, *format_result(entries)):
            assert next(iter(scores.values())).status != "absent"
            for score in scores.values():
                assert isfinite(score.value) if score.status == "ok" else score.message
                assert not re.match(r"\w+: ", score.message), "an exception escaped the validation"
                assert not any(secret in score.message for secret in SECRETS)

    check_result()


PREDICT = ("np.zeros(n)", "rep(0, n)")
CLASSES = ("np.zeros(n)", "rep('0', n)")


def format_estimates(python, r):
    return {"estimates": (f"dict.fromkeys(X, dict({python}))", f"lapply(X, function(x) list({r}))")}


def format_selection(python, r):
    return {"predict": PREDICT, "selected": (f"{{'rna': {python}}}", f"list(rna = {r})")}


INVALID_RESULTS = [
    ("continuous", {}, "mse", "needs .*predict"),
    ("continuous", {"predict": ("None", "NULL")}, "mse", "predict gave (None|NULL)"),
    ("continuous", {"predict": ("np.full(n, '1')", "factor(rep(1, n))")}, "mse", "not real numbers"),
    ("continuous", {"predict": ("np.ma.masked_less(x, 0)", "ifelse(x < 0, NA, x)")}, "mse", "not finite"),
    ("continuous", {"predict": PREDICT, "selectd": ("{'rna': [1]}", "list(rna = 1)")}, "tpr", "selectd"),
    ("continuous", {"predict": PREDICT, "selected": ("None", "NULL")}, "tpr", "selected_? is (None|NULL)"),
    ("continuous", {"predict": PREDICT, "record": ("{'a': 1}", "c(a = 1)")}, "mse", "reads is recorded"),
    ("continuous", format_selection("[True, False]", "c(TRUE, FALSE)"), "tpr", "mask of the wrong length"),
    ("continuous", format_selection("[1, 0, 1, 1, 0, 0]", "rep(1, 6)"), "tpr", "only 0 and 1"),
    ("continuous", format_selection("[6]", "0"), "tpr", "column numbers from (0 to 5|1 to 6)"),
    ("continuous", format_selection("[1.5]", "c(TRUE, NA, rep(FALSE, 4))"), "tpr", "column numbers"),
    ("continuous", format_selection("['TP53']", "'TP53'"), "tpr", "no feature has"),
    ("binary", {"predict": ("np.full(n, 2)", "rep(1, n)")}, "error_rate", "classes from 0|levels of y"),
    (
        "binary",
        {
            "predict": CLASSES,
            "predict_proba": (
                "pd.DataFrame({1: np.zeros(n), 'other': 1})",
                "cbind(`1` = rep(0, n), other = 1)",
            ),
        },
        "auc",
        "only partly the classes",
    ),
    ("clustering", {"cluster": ("x > 0", "x > 0")}, "ari", "needs .*labels.*clustering.*cluster"),
    ("clustering", {"labels": ("x", "x")}, "nmi", "neither text nor a whole number"),
    ("factors", {"scores": ("None", "NULL")}, "subspace_f", "scores_? is (None|NULL)"),
    ("factors", {"scores": ("x", "x"), "signal": ("{'rna': x}", "X['rna']")}, "signal_loss", "names must"),
    (
        "inference",
        format_estimates("estimate=0, low=1, high=-1", "estimate = 0, low = 1, high = -1"),
        "bias.rna",
        "low above high",
    ),
    (
        "inference",
        format_estimates("estimate=0, se=1, lower=-1", "estimate = 0, se = 1, lower = -1"),
        "coverage.rna",
        "lower.*takes the names",
    ),
    (
        "inference",
        format_estimates("estimate=0, se=None", "estimate = 0, se = NULL"),
        "coverage.rna",
        "is (None|NULL)",
    ),
    (
        "inference",
        format_estimates("estimate=0, se=1, low=-1", "estimate = 0, se = 1, low = -1"),
        "coverage.rna",
        "only one of",
    ),
    ("inference", format_estimates("p=0.5", "p = 0.5"), "squared_error", 'needs "estimate"'),
]


def test_evaluate_task_names_each_invalid_entry(evaluate):
    for task, entries, metric, pattern in INVALID_RESULTS:
        for scores in evaluate(task, *format_result(entries)):
            assert scores[metric].status == "failed", (entries, scores)
            assert re.search(pattern, scores[metric].message), (entries, scores)


def test_evaluate_task_names_invalid_r_results(evaluate):
    for result, pattern in {
        "kmeans(X$rna, 2)": r"list\(labels = \.\.\.\).*clustering.*class kmeans with the entries cluster",
        "x > 0": "a logical vector of length 30",
        "NULL": "gave NULL",
        "list(labels = x > 0, labels = x > 1)": "names repeat",
        "list(labels = x > 0, predcit = identity)": "predcit is a function",
    }.items():
        assert re.search(pattern, evaluate("clustering", "{}", result)[1]["ari"].message)


EQUIVALENT_RESULTS = [
    (
        "continuous",
        format_selection("[0, 3]", "c(1, 4)"),
        format_selection("np.arange(6) % 3 == 0", "factor(c('rna_4', 'rna_1'))"),
    ),
    (
        "continuous",
        {"predict": PREDICT, "importance": ("{'rna': np.arange(6)}", "list(rna = 0:5)")},
        {
            "predict": PREDICT,
            "importance": (
                "{'rna': pd.Series(np.arange(6))[::-1]}",
                "list(rna = rev(setNames(0:5, colnames(X$rna))))",
            ),
        },
    ),
    (
        "binary",
        {
            "predict": CLASSES,
            "predict_proba": ("np.c_[np.arange(n), n - np.arange(n)] / n", "cbind(1:n - 1, n:1) / n"),
        },
        {
            "predict": ("np.zeros(n, bool)", "factor(rep(0, n), levels = 1:0)"),
            "predict_proba": (
                "pd.DataFrame({1: n - np.arange(n), 0: np.arange(n)}) / n",
                "data.frame(`1` = n:1, `0` = 1:n - 1, check.names = FALSE) / n",
            ),
        },
    ),
    (
        "clustering",
        {"labels": ("np.where(x > 0, 1, -1)", "ifelse(x > 0, 1, -1)")},
        {"labels": ("np.where(x > 0, 'a', '-1')", "factor(ifelse(x > 0, 1, -1))")},
    ),
    (
        "factors",
        {"scores": ("X['rna']", "X$rna"), "signal": ("dict(X)", "X")},
        {
            "scores": ("pd.DataFrame(X['rna'])", "as.data.frame(X$rna)"),
            "signal": (
                "{m: pd.DataFrame(X[m]).iloc[:, ::-1] for m in ('rna', 'protein')}",
                "rev(lapply(X, function(x) x[, ncol(x):1]))",
            ),
        },
    ),
]


def test_evaluate_task_scores_equivalent_results_equally(evaluate):
    for task, *variants in EQUIVALENT_RESULTS:
        fits = [scores for entries in variants for scores in evaluate(task, *format_result(entries))]
        assert not [score for scores in fits for score in scores.values() if score.status == "failed"]
        values = [[score.value for score in scores.values()] for scores in fits]
        np.testing.assert_allclose(values, [values[0]] * 4)


def test_evaluate_task_ignores_unrelated_entries(evaluate):
    entries = {"predict": PREDICT, "n_selected": ("3", "3"), "model": ("object()", "lm(x ~ 1)")}
    for scores in evaluate("continuous", *format_result(entries)):
        assert [score.status for score in scores.values()] == ["ok", "absent", "absent"]


def test_run_study_null_in_some_replicates_keeps_every_row(run_r_study, capsys):
    code = """
    mine <- function(X) {
      found <- X$rna[1, 1] > median(X$rna[, 1])
      result <- list(scores = if (found) X$rna[, 1:2], recorded = list(found = found + 0))
      result$signal <- if (found) X
      result
    }
    """
    results = run_r_study(
        code,
        task="factors",
        replicates=8,
        settings={"features": {"rna": 20, "protein": 15}, "informative": 8},
    ).results
    has_scores = results.query("metric == 'found'").value
    assert len(has_scores) == 8 and 0 < has_scores.mean() < 1
    for _, rows in results.query("metric != 'found'").groupby("metric", observed=True):
        assert (rows.status == "ok").tolist() == (has_scores == 1).tolist()
    assert results.metric.nunique() == 6 and "scores is NULL" in capsys.readouterr().out


def test_check_strategy_misspelt_r_entry(workspace):
    workspace.write_plugin("mine <- function(X) list(label = X$rna[, 1] > 0)", "method.R")
    with pytest.raises(omikit.OmikitError, match="gave label, but the entry that omikit reads is labels"):
        omikit.check_strategy(f"{workspace.directory}/method.R:mine", task="clustering")
