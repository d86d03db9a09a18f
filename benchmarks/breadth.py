"""All that has no outside peer, at a usual size and at ten times it: does cost grow with the job?"""

import json
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from harness import REPOSITORY, WORKER_COUNT, Measurement, time_python

import omikit

BASE_STUDY = {
    "replicates": 10,
    "settings": {"features": {"rna": 300, "methylation": 150, "protein": 50}},
    "factors": {"n": [100], "dependence": [0.2, 0.8]},
    "strategies": ["early", "intermediate", "late"],
}
TENFOLD_CHANGES = {
    "subjects": {"factors": {"n": [1000], "dependence": [0.2, 0.8]}},
    "features": {"settings": {"features": {"rna": 3000, "methylation": 1500, "protein": 500}}},
    "replicates": {"replicates": 100},
    "scenarios": {"factors": {"n": [100], "dependence": [k / 20 for k in range(20)]}},
    "strategies": {
        "strategies": [
            {"name": f"{use} {k}", "use": use} for use in BASE_STUDY["strategies"] for k in range(10)
        ]
    },
}
SHAPES = {
    "usual": (100, BASE_STUDY["settings"]["features"]),
    "10x subjects": (1000, BASE_STUDY["settings"]["features"]),
    "10x features": (100, TENFOLD_CHANGES["features"]["settings"]["features"]),
    "5,000 x 50": (5000, {"rna": 30, "protein": 20}),
    "8 modalities": (100, {f"m{k}": 200 for k in range(8)}),
}
COMMON_STRATEGIES = [
    "single",
    "early",
    "intermediate",
    "late",
    "multi_penalty",
    {"use": "early", "learner": "lasso"},
]
STRATEGIES_BY_OUTCOME = {
    "continuous": [*COMMON_STRATEGIES, "cooperative"],
    "binary": [*COMMON_STRATEGIES, "diablo"],
    "multiclass": [*COMMON_STRATEGIES, "diablo"],
    "survival": COMMON_STRATEGIES,
}


def time_commands(directory: Path, study: dict) -> dict[str, float]:
    """Return the seconds of each way to use ``study``, by name, working in the new ``directory``."""
    directory.mkdir()
    path, run_directory = directory / "study.yaml", directory / "run"
    path.write_text(json.dumps(study))
    commands = {
        "check": [path],
        "run": [path, "--out", run_directory, "--no-report", "--workers", WORKER_COUNT],
        "verify": [run_directory],
        "analyze": [run_directory / "results.csv", "--out", directory / "analysis", "--no-report"],
    }
    seconds = {
        f"omikit {name}": time_python("-m", "omikit", name, *arguments).seconds
        for name, arguments in commands.items()
    }
    start = time.perf_counter()
    omikit.run_study(path, directory / "python", workers=WORKER_COUNT, report=False, quiet=True)
    seconds["run_study"] = time.perf_counter() - start
    notebooks = REPOSITORY / "notebooks" / "block.ipynb", directory / "block.ipynb"
    flags = "-p", "study", path, "--log-level", "ERROR", "--no-progress-bar"
    return seconds | {"block notebook": time_python("-m", "papermill", *notebooks, *flags).seconds}


def tabulate_fit_times(directory: Path) -> Iterator[str]:
    """Yield the lines of a table of milliseconds per fit, shared work included, running in ``directory``."""
    yield f"\n| Outcome | Strategy | {' | '.join(SHAPES)} |\n|---|---|{'--:|' * len(SHAPES)}"
    for outcome, strategies in STRATEGIES_BY_OUTCOME.items():
        levels = {name: {"n": n, "features": features} for name, (n, features) in SHAPES.items()}
        study = {
            "replicates": 2,
            "settings": {"outcome": outcome},
            "factors": {"shape": levels},
            "strategies": strategies,
        }
        # Warms the compiled kernels' cache on disk, which a user's first run does once.
        omikit.run_study(study | {"factors": {"n": [40]}}, directory / "warm", report=False, quiet=True)
        run = omikit.run_study(study, directory / outcome, workers=WORKER_COUNT, report=False, quiet=True)
        for name, rows in pd.read_csv(run.folder / "tables" / "timing.csv").groupby("strategy", sort=False):
            yield f"| {outcome} | {name} | {' | '.join(f'{1000 * mean:,.0f}' for mean in rows.seconds)} |"


def run_benchmark(quick: bool) -> Iterator[Measurement]:
    """Time each command at ten times the base study in each dimension; only in subjects if ``quick``."""
    help_seconds = time_python("-m", "omikit", "--help").seconds
    yield Measurement("omikit --help", "python alone", help_seconds, time_python("-c", "pass").seconds)
    with TemporaryDirectory() as directory:
        base_seconds = time_commands(Path(directory, "base"), BASE_STUDY)
        for dimension in ["subjects"] if quick else TENFOLD_CHANGES:
            study = BASE_STUDY | TENFOLD_CHANGES[dimension]
            for name, seconds in time_commands(Path(directory, dimension), study).items():
                yield Measurement(f"{name}, 10x {dimension}", "the usual size", seconds, base_seconds[name])


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        for line in tabulate_fit_times(Path(temporary_directory)):
            print(line, flush=True)
