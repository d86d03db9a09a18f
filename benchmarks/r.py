"""Methods in R: what omikit adds to a fit, and a study beside SimDesign. It needs SimDesign and glmnet."""

import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from harness import WORKER_COUNT, Measurement, time_study

from omikit.plugins.r.session import find_rscript
from omikit.utils.processes import build_child_environment

SCRIPT = Path(__file__).with_suffix(".R")
ALLOWED_OVERHEAD_SECONDS = 0.015  # of one fit


def time_study_mapping(study: dict, directory: Path, workers: int) -> float:
    """Write ``study`` to the new ``directory``, run it into ``run/`` there, and return the seconds."""
    directory.mkdir()
    (directory / "study.yaml").write_text(json.dumps(study))
    return time_study(directory / "run", workers=workers, study=directory / "study.yaml").seconds


def compare_with_simdesign(mechanism: str, replicates: int, directory: Path) -> Measurement:
    """Time ``replicates`` of ``mechanism``, "sparse" or "latent", in omikit and in SimDesign.

    Both work in the new ``directory``. Raise ``AssertionError`` if their mean losses disagree.
    """
    study = {"replicates": replicates, "strategies": [f"{SCRIPT}:lasso", f"{SCRIPT}:ridge"]}
    if mechanism == "sparse":
        work = "R methods on a mechanism in R, 2 scenarios"
        study |= {"settings": {"mechanism": f"{SCRIPT}:sparse"}, "factors": {"n": [100, 200]}}
    else:
        work = "R methods on the built-in mechanism, 4 scenarios"
        study |= {"factors": {"n": [100, 200], "signal": ["shared", "specific"]}}
    omikit_seconds = time_study_mapping(study, directory, WORKER_COUNT)
    means = pd.read_csv(directory / "run" / "results.csv").groupby("strategy").value.mean()
    start = time.perf_counter()
    command = [find_rscript(), SCRIPT, mechanism, str(replicates), str(WORKER_COUNT)]
    stdout = subprocess.check_output(command, cwd=directory, env=build_child_environment(), text=True)
    peer_seconds = time.perf_counter() - start
    difference = np.abs(means - np.array(stdout.split()[-2:], float)).max()
    if difference > 0.5 / np.sqrt(replicates):
        raise AssertionError(f"{mechanism}: the mean losses differ by {difference:.3f}")
    return Measurement(work, "SimDesign", omikit_seconds, peer_seconds, f"means within {difference:.3f}")


def run_benchmark(quick: bool) -> Iterator[Measurement]:
    """Time an R fit that does nothing, and two studies beside SimDesign; with 20 replicates if ``quick``."""
    replicates = 20 if quick else 100
    study = {"replicates": replicates, "factors": {"n": [100]}, "strategies": [f"{SCRIPT}:fit_zero"]}
    with TemporaryDirectory() as directory:
        time_study_mapping(study, Path(directory, "overhead"), workers=1)
        seconds = pd.read_csv(Path(directory, "overhead", "run", "tables", "timing.csv")).seconds[0]
        yield Measurement("An R fit that does nothing", "the allowance", seconds, ALLOWED_OVERHEAD_SECONDS)
        for mechanism in ("latent", "sparse"):
            yield compare_with_simdesign(mechanism, replicates, Path(directory, mechanism))
