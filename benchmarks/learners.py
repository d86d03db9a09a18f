"""Tuned ridge, lasso and cooperative learning beside cv.glmnet, in CPU seconds on one thread.

    python benchmarks/learners.py [--quick]

Each side tunes on its own default grid, with the same data and 5 folds.

It needs R with glmnet, survival and jsonlite; set RSCRIPT if Rscript is not on the PATH.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import combinations, product
from pathlib import Path
from time import process_time
from typing import NamedTuple

import numpy as np
from harness import Measurement
from threadpoolctl import threadpool_limits

from omikit.core.cohort import Modalities
from omikit.core.outcomes import make_survival_outcome
from omikit.strategies import define_strategy
from omikit.strategies.families import create_family
from omikit.strategies.learners.base import FittedModel
from omikit.strategies.prediction.multiview import Cooperative
from omikit.utils.typing import Array

SHAPES = [(100, 350), (400, 350), (100, 3200), (400, 3200), (1000, 100)]
MODALITIES = [(300, 150, 50), (200,) * 8]
FAMILIES = {"continuous": "gaussian", "binary": "binomial", "multiclass": "multinomial", "survival": "cox"}
TEST_SUBJECTS = 2000
# The minimum of the timings counts. None begins once they have used up the budget.
MAX_TRIALS = 5
TIME_BUDGET_SECONDS = 1.0


class Case(NamedTuple):
    """One learner on one outcome and shape of data."""

    method: str  # ridge, lasso or cooperative
    outcome: str
    n: int
    sizes: tuple[int, ...]  # of the modalities

    def split_modalities(self, x: Array) -> list[Array]:
        """Split the columns of ``x`` into the modalities."""
        return np.split(x, np.cumsum(self.sizes)[:-1], axis=-1)


class Fit(NamedTuple):
    """A fitted linear model and the tuning parameters that were selected."""

    coefficients: Array  # (outputs, features), after any intercept
    penalty: float
    rho: float


def draw_data(case: Case) -> tuple[Array, Array]:
    """Draw the features and outcome of ``case``: the training subjects first, then the test subjects.

    The outcome and some features of each modality follow three factors.
    """
    rng, rows = np.random.default_rng([case.n, *case.sizes]), case.n + TEST_SUBJECTS
    factors, x = rng.normal(size=(rows, 3)), rng.normal(size=(rows, sum(case.sizes)))
    for modality in case.split_modalities(x):
        shared = factors.repeat(20 // len(case.sizes), axis=1)
        modality[:, : shared.shape[1]] += 0.7 * shared
    signal = factors.sum(axis=1) / np.sqrt(3)
    y, time, end = signal + rng.normal(size=rows), rng.exponential(np.exp(-signal)), rng.exponential(3, rows)
    outcomes = {
        "continuous": (y - y[: case.n].mean()) / y[: case.n].std(),
        "binary": (y > 0).astype(int),
        "multiclass": np.digitize(y, [-0.6, 0.6]),
        "survival": make_survival_outcome(time <= end, np.minimum(time, end)),
    }
    return (x - x[: case.n].mean(axis=0)) / x[: case.n].std(axis=0), outcomes[case.outcome]


def fit_omikit(case: Case, x: Array, y: Array, **options: float) -> Fit:
    """Fit omikit's learner of ``case`` to ``x`` and ``y``, tuning what ``options`` do not fix."""
    X = Modalities({f"x{i}": part for i, part in enumerate(case.split_modalities(x))})
    entry = (
        {"use": "cooperative"} if case.method == "cooperative" else {"use": "early", "learner": case.method}
    )
    model: FittedModel = (
        define_strategy(entry | options, case.outcome, list(X), Path()).build_estimator(0).fit(X, y).model_
    )
    intercept = [] if case.outcome == "survival" else [model.linear.intercept]
    return Fit(
        np.column_stack([*intercept, *model.linear.coefficients.values()]), model.penalty, model.rho or 0
    )


def time_omikit(case: Case, x: Array, y: Array) -> tuple[float, Fit]:
    """Return the minimum CPU seconds of ``fit_omikit`` on ``case``, ``x`` and ``y``, and the fit."""
    seconds: list[float] = []
    while len(seconds) < MAX_TRIALS and sum(seconds) < TIME_BUDGET_SECONDS:
        start = process_time()
        fit = fit_omikit(case, x, y)
        seconds.append(process_time() - start)
    return min(seconds), fit


def time_glmnet(cases: list[Case]) -> list[tuple[float, Fit]]:
    """Return the minimum CPU seconds and the fit of cv.glmnet for each of ``cases``, from one R process."""
    with tempfile.TemporaryDirectory() as directory:
        entries = []
        for case in cases:
            x, y = (part[: case.n] for part in draw_data(case))
            x.tofile(file := Path(directory, f"{case.n}-{case.sizes}"))
            entry = {"file": file.name, "sizes": case.sizes, "family": FAMILIES[case.outcome]}
            entry |= {"y": y["time"], "event": y["event"]} if y.dtype.names else {"y": y}
            entry |= {"alpha": int(case.method != "ridge"), "rho": Cooperative().get_rho_candidates()}
            entries.append(
                entry
                | {
                    "folds": np.arange(case.n) % 5 + 1,
                    "max_trials": MAX_TRIALS,
                    "time_budget": TIME_BUDGET_SECONDS,
                }
            )
        Path(directory, "cases.json").write_text(json.dumps(entries, default=np.ndarray.tolist))
        command = [os.environ.get("RSCRIPT", "Rscript"), str(Path(__file__).with_suffix(".R")), directory]
        subprocess.run(command, check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
        answers = json.loads(Path(directory, "answers.json").read_text())
    return [(a["seconds"], Fit(np.array(a["coefficients"]), a["penalty"], a["rho"])) for a in answers]


def compute_loss(fit: Fit, x: Array, y: Array) -> float:
    """Return the mean loss of ``fit`` on ``x`` and ``y``, in the family of the outcome."""
    family = create_family(y)
    eta = fit.coefficients[:, -x.shape[1] :] @ x.T + family.has_intercept * fit.coefficients[:, :1]
    return family.compute_loss(eta[None, :, family.order], np.ones((1, 1, len(y))))[0] / len(y)


def compute_objective(case: Case, fit: Fit, x: Array, y: Array) -> float:
    """Return the penalised objective of the method of ``case`` at ``fit``, on ``x`` and ``y``."""
    beta = fit.coefficients[:, -x.shape[1] :]
    size = (beta**2).sum() / 2 if case.method == "ridge" else np.abs(beta).sum()
    parts = [part.sum(axis=1) for part in case.split_modalities(x * beta[0])]
    disagreement = sum(np.mean((a - b) ** 2) / 2 for a, b in combinations(parts, 2))
    return compute_loss(fit, x, y) + fit.penalty * size + fit.rho * disagreement


def check_agreement(case: Case, x: Array, y: Array, omikit_fit: Fit, peer: Fit) -> str:
    """Describe how ``omikit_fit`` agrees with glmnet's fit ``peer`` on the data ``x`` and ``y`` of ``case``.

    Raises:
        AssertionError: Unless omikit solves the problem that glmnet selected as well, and predicts as well.
    """
    train, test = (x[: case.n], y[: case.n]), (x[case.n :], y[case.n :])
    refit = fit_omikit(
        case, *train, penalty=peer.penalty, **({"rho": peer.rho} if len(case.sizes) > 1 else {})
    )
    gain = 1 - compute_objective(case, refit, *train) / compute_objective(case, peer, *train)
    ratio = compute_loss(omikit_fit, *test) / compute_loss(peer, *test)
    if not -1e-9 < gain < 1e-3 or ratio > 1.05:
        raise AssertionError(f"{case} disagrees with glmnet: {gain=}, {ratio=}")
    return f"test loss {ratio:.3f} of glmnet's; objective at its penalty lower by {gain:.0e}"


def compare_cases(cases: list[Case]) -> list[Measurement]:
    """Time each of ``cases`` in omikit and in glmnet, and check that they agree."""
    rows = []
    for case, (peer_seconds, peer_fit) in zip(cases, time_glmnet(cases), strict=True):
        x, y = draw_data(case)
        fit_omikit(case, x[:20], y[:20], penalty=0.1)  # loads the libraries, so their threads can be limited
        with threadpool_limits(1):
            seconds, omikit_fit = time_omikit(case, x[: case.n], y[: case.n])
            agreement = check_agreement(case, x, y, omikit_fit, peer_fit)
        variant = f"{len(case.sizes)} modalities" if case.method == "cooperative" else case.outcome
        work = f"Tuned {case.method}, {variant}, {case.n} x {sum(case.sizes)}"
        rows.append(Measurement(work, "cv.glmnet", seconds, peer_seconds, agreement))
    return rows


def run_benchmark(quick: bool) -> Iterator[Measurement]:
    """Time each learner, outcome and shape, with the shapes' geometric mean; only one shape if ``quick``."""
    shapes = SHAPES[:1] if quick else SHAPES
    for method, outcome in product(("ridge", "lasso"), FAMILIES):
        rows = compare_cases([Case(method, outcome, n, (p,)) for n, p in shapes])
        yield from rows
        if not quick:
            means = np.exp(np.log([[row.omikit_seconds, row.peer_seconds] for row in rows]).mean(axis=0))
            yield Measurement(f"Tuned {method}, {outcome}, geometric mean", "cv.glmnet", *means, "as above")
    modalities = MODALITIES[:1] if quick else MODALITIES
    yield from compare_cases([Case("cooperative", "continuous", 100, sizes) for sizes in modalities])


if __name__ == "__main__":
    for work, _, seconds, peer_seconds, agreement in run_benchmark("--quick" in sys.argv):
        print(f"{work:46}{seconds:7.3f} s{peer_seconds:7.3f} s{peer_seconds / seconds:6.1f}x  {agreement}")
