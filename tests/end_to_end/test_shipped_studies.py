"""The shipped studies, run as a user runs them but with few replicates."""

import numpy as np
import pandas as pd
import pytest

import omikit
from omikit.metrics import BUILT_IN_METRICS
from omikit.utils import resources

# Singh et al. (2019), Figure 1A, by fold change (1, 2) and then noise (0.2, 0.5, 1).
PUBLISHED = {
    "concatenation": [0.2125, 0.215, 0.315, 0.045, 0.06, 0.105],
    "DIABLO null": [0.22, 0.2325, 0.33, 0.045, 0.07, 0.13],
    "DIABLO full": [0.3025, 0.29, 0.3225, 0.085, 0.1075, 0.1425],
    "ensemble": [0.2475, 0.25, 0.3425, 0.055, 0.0875, 0.165],
}


@pytest.fixture
def compute_losses(tmp_path):
    """Return a function that runs a shipped study."""

    def compute_losses(name, overrides):
        """Return the primary metric as a loss, by scenario and replicate, of each strategy and reference."""
        study = resources.get_resource_directory("params") / f"{name}.yaml"
        run = omikit.run_study(study, out=tmp_path / name, workers=1, set=overrides, report=False, quiet=True)
        metric, keys = run.results.metric[0], list(run.results.loc[:, :"replicate"])
        rows = pd.concat([run.results, run.reference.rename(columns={"reference": "strategy"})])
        table = rows[rows.metric == metric].pivot(index=keys, columns="strategy", values="value")
        assert table.notna().all(axis=None)
        sign = 1 if BUILT_IN_METRICS[metric].outline.direction == "lower" else -1
        return sign * table.rename(columns={"bound": "oracle"})

    return compute_losses


def group_by_scenario(table):
    """Group the rows of ``table`` by every index level but the replicate."""
    return table.groupby(table.index.names[:-1], observed=True)


@pytest.mark.parametrize("name", ["quickstart", "supplement", "binary", "survival"])
def test_run_study_smallest_n_lies_between_oracle_and_baseline(compute_losses, name):
    loss = group_by_scenario(compute_losses(name, {"replicates": 4, "factors.n": [100]})).mean()
    strategies = loss.drop(columns=["oracle", "baseline"])
    relative_excess = strategies.sub(loss.oracle, axis=0).div(loss.baseline - loss.oracle, axis=0)
    assert (relative_excess < 0.98).mean(axis=None) > 0.75
    assert relative_excess.min(axis=None) > 0.1


def test_run_study_seed_changes_only_monte_carlo_error(compute_losses):
    overrides = {
        "factors.n": [400],
        "settings.features": dict.fromkeys(["rna", "methylation", "protein"], 12),
    }
    first, second = (
        compute_losses("quickstart", overrides | {"replicates": 60, "seed": seed}) for seed in (1, 2)
    )
    for a, b in (("early", "intermediate"), ("early", "late"), ("intermediate", "late")):
        first_differences, second_differences = (
            group_by_scenario(first[a] - first[b]),
            group_by_scenario(second[a] - second[b]),
        )
        assert (
            (first_differences.mean() - second_differences.mean()).abs()
            < 3.3 * np.hypot(first_differences.sem(), second_differences.sem())
        ).all()
    excess = group_by_scenario(first.drop(columns="oracle").sub(first.oracle, axis=0))
    assert (excess.mean() > 3 * excess.sem()).all(axis=None)


def test_run_study_diablo_matches_published_medians(compute_losses):
    medians = group_by_scenario(
        compute_losses("diablo", {"replicates": 20, "factors.fold_change": [1, 2]})
    ).median()
    assert pytest.approx(np.array([*PUBLISHED.values()]), abs=0.04) == medians[list(PUBLISHED)].to_numpy().T
