"""A million fits of a trivial strategy, through run and analysis, beside a tenth as many."""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import Measurement, time_study

TRIVIAL_STUDY = {
    "settings": {"features": {"rna": 2, "protein": 2}},
    "factors": {"n": [10, 20, 30, 40, 50], "r2": [0.2, 0.5]},
    "evaluation": {"test_subjects": 10},
    "strategies": [{"name": name, "use": "baseline"} for name in "ab"],
}
FITS_PER_REPLICATE = 20


def run_benchmark(quick: bool) -> Iterator[Measurement]:
    """Time a million fits, or 100,000 if ``quick``, beside ten times the time of a tenth of them."""
    fit_count = 100_000 if quick else 1_000_000
    with TemporaryDirectory() as directory:
        study = Path(directory, "study.yaml")
        study.write_text(json.dumps(TRIVIAL_STUDY))
        small, large = (
            time_study(Path(directory, str(count)), f"replicates={count // FITS_PER_REPLICATE}", study=study)
            for count in (fit_count // 10, fit_count)
        )
    work, peer = f"{fit_count:,} trivial fits", f"ten times {fit_count // 10:,}"
    memory = f"peak memory {large.peak_gigabytes:.2f} GB"
    yield Measurement(work, peer, large.seconds, 10 * small.seconds, memory)
