"""The tasks' example studies through the command line, beside the scripts of ``task_peers.py``."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import task_peers
from harness import REPOSITORY, TRIAL_COUNT, WORKER_COUNT, Measurement, time_python, time_study

import omikit

PEERS = {
    "clustering": "hand-tuned scikit-learn",
    "factors-pca": "hand-tuned scikit-learn",
    "factors": "hand-tuned numpy",
    "inference": "hand-tuned numpy and statsmodels",
    "tuning": "hand-tuned scikit-learn",
}


def score_peer_on_replay(study: str, run_directory: Path, scenario: int) -> task_peers.Scores:
    """Score the peer of ``study`` on the first replicate of ``scenario`` of the run in ``run_directory``."""
    sample = omikit.replay(run_directory, scenario, 1)
    X, y, truth = list(sample.train.X.values()), sample.train.y, sample.truth
    if study == "factors":
        return task_peers.score_factors(X, truth["scores"], list(truth["signal"].values()))
    if study == "inference":
        return task_peers.score_inference(X, y)
    return task_peers.score_tuning(X, y, list(sample.test.X.values()), sample.test.y)


def check_agreement(study: str, run_directory: Path, peer_means: dict[str, float]) -> str:
    """Describe how the run of ``study`` in ``run_directory`` agrees with its peer.

    Raises:
        AssertionError: Unless its means equal ``peer_means`` within Monte Carlo error and, except for
            k-means, each value on one cohort equals the peer's.
    """
    run = omikit.Run.open(run_directory)
    primary = run.results[run.results.metric == run.outline.metrics[0].name]
    by_replicate = primary.groupby(["strategy", "replicate"], observed=True).value.mean().unstack()
    common = by_replicate.loc[by_replicate.index.isin(peer_means)]
    z = (common.mean(axis=1) - common.index.map(peer_means).astype(float)) / (np.sqrt(2) * common.sem(axis=1))
    message = f"means within {z.abs().max():.1f} SE"
    if z.abs().max() > 4:
        raise AssertionError(f"{study}: {message}")
    if study == "clustering":
        return message
    levels = run.outline.scenarios[-1].levels
    results = run.where(levels).results.query("replicate == 1")
    peer_scores = score_peer_on_replay(study, run_directory, len(run.outline.scenarios))
    largest = 0.0
    for name, values in results.groupby("strategy", observed=True).value:
        expected = peer_scores.get(name) or peer_scores[f"{name} {levels['intermediate.components']}"]
        largest = max(largest, np.abs(values.to_numpy()[: len(expected)] - expected).max())
    if largest > 1e-8:
        raise AssertionError(f"{study}: the values differ by {largest:.1e}")
    return f"{message}; values within {largest:.0e} on the same cohort"


def run_benchmark(quick: bool) -> Iterator[Measurement]:
    """Time each example study beside its peer; with 10 replicates if ``quick``."""
    overrides = ["replicates=10"] if quick else []
    for key, peer in PEERS.items():
        study = key.removesuffix("-pca")
        path = REPOSITORY / "params" / f"{study}.yaml"
        omikit_seconds, peer_seconds = [], []
        with TemporaryDirectory() as directory:
            for trial in range(TRIAL_COUNT):
                run_directory = Path(directory, str(trial))
                omikit_seconds.append(time_study(run_directory, *overrides, study=path).seconds)
                replicates = omikit.Run.open(run_directory).outline.replicates
                process = time_python(task_peers.__file__, key, replicates, WORKER_COUNT)
                peer_seconds.append(process.seconds)
            agreement = check_agreement(study, run_directory, json.loads(process.stdout))
        work = f"{path.name}, {replicates} replicates"
        yield Measurement(work, peer, median(omikit_seconds), median(peer_seconds), agreement)
