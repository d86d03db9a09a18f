"""Metrics that score one estimand, and the level of tests."""

import numpy as np
import pytest

import omikit
from omikit.analysis import Analysis
from omikit.metrics import BUILT_IN_METRICS
from omikit.study import load_study

SOURCE = """
def draw(n, rng, count=2):
    estimands = dict.fromkeys("abcdefghi"[:count], 0)
    return {"X": {"x": rng.normal(size=(n, count))}, "truth": {"estimands": estimands}}

class Means:
    def __init__(self, shifts=(0, 0)):
        self.shifts = shifts

    def fit(self, X):
        means = X["x"].mean(0) + self.shifts
        self.estimates_ = {name: {"estimate": mean, "se": 0.1} for name, mean in zip("ab", means)}

class OnlyP:
    def fit(self, X):
        self.estimates_ = {name: {"p": 0.03} for name in "ab"}
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    """Return an inference study with two estimands, whose plug-ins are in the working directory."""
    (tmp_path / "mine.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    return {
        "task": "inference",
        "replicates": 20,
        "settings": {"mechanism": "mine.py:draw"},
        "factors": {"n": [100]},
        "strategies": [
            {"name": "gross", "use": "mine.py:Means", "shifts": [1, -1]},
            {"name": "slight", "use": "mine.py:Means", "shifts": [0.05, 0.05]},
        ],
        "metrics": ["bias", "coverage"],
    }


def run_study(study):
    """Run ``study`` without a report."""
    return omikit.run_study(study, "out", workers=1, report=False, quiet=True)


def test_run_study_gives_bias_by_estimand(study):
    run = run_study(study)
    means = run.summary.query("strategy == 'gross'").set_index("metric")["mean"].to_dict()
    assert means == pytest.approx({"bias.a": 1, "bias.b": -1, "coverage.a": 0, "coverage.b": 0}, abs=0.1)
    assert "gross" not in set(run.paired["favours"])


def test_analysis_makes_no_claim_on_stored_average_over_estimands(study):
    run = run_study(study)
    outline = run.outline.model_copy(update={"metrics": [BUILT_IN_METRICS["bias"].outline]})
    results = run.analysis.results.query("metric == 'bias.a'").assign(metric="bias")
    assert Analysis(outline, results, None, run.analysis.estimates).paired["favours"].tolist() == [""]


def test_load_study_uses_named_estimand_and_shared_display(study):
    study |= {"metrics": [{"use": "bias", "estimand": "b"}], "display": {"bias": {"label": "Error"}}}
    (metric,) = load_study(study).outline.metrics
    assert (metric.name, metric.display.label) == ("bias.b", "Error for b")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"metrics": [{"use": "bias", "estimand": "c"}]}, 'no estimand "c"'),
        ({"metrics": [{"use": "bias", "alpha": 0.01}]}, "takes only"),
        ({"metrics": [{"use": "rejection", "alpha": 5}]}, "alpha"),
        ({"settings.count": 9}, "not averaged over the mechanism's 9 estimands"),
    ],
)
def test_load_study_rejects_invalid_metric(study, overrides, message):
    with pytest.raises(omikit.InputError, match=message):
        load_study(study, overrides)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_run_study_rescores_when_alpha_changes(study):
    study["strategies"] = ["mine.py:OnlyP"]
    for alpha, expected in ((0.05, 1), (0.01, 0)):
        run = run_study(study | {"metrics": [{"use": "rejection", "alpha": alpha}]})
        np.testing.assert_array_equal([run.summary["mean"], run.performance["value"]], expected)
