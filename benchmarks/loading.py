"""Loading a large modality: omikit, from the file to joined arrays, against its library reading it alone."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from harness import Measurement

from omikit.io.omics.dataset import load_dataset
from omikit.io.omics.spec import DataSpec
from omikit.utils.hashing import hash_file


def write_h5mu(table: pd.DataFrame, file: Path) -> None:
    """Write ``table`` to ``file`` as the modality "rna" of a MuData object."""
    import anndata
    import mudata

    mudata.MuData({"rna": anndata.AnnData(table)}).write(file)


def read_h5mu(file: Path) -> pd.DataFrame:
    """Read the modality "rna" of the MuData ``file``."""
    import mudata

    return mudata.read_h5mu(file)["rna"].to_df()


class Format(NamedTuple):
    """A file format: its usual reader, named ``peer``, and the size of the table to load."""

    peer: str
    write: Callable[[pd.DataFrame, Path], Any]
    read: Callable[[Path], pd.DataFrame]
    subjects: int = 1_000
    features: int = 20_000


write_csv = partial(pd.DataFrame.to_csv, float_format="%.6f")
read_csv = partial(pd.read_csv, index_col=0)
FORMATS = {
    "csv": Format("pandas.read_csv", write_csv, read_csv),
    "csv.gz": Format("pandas.read_csv", write_csv, read_csv, 500, 10_000),
    "parquet": Format("pandas.read_parquet", pd.DataFrame.to_parquet, pd.read_parquet),
    "xlsx": Format(
        "pandas.read_excel", pd.DataFrame.to_excel, partial(pd.read_excel, index_col=0), 200, 2_000
    ),
    "h5mu": Format("mudata.read_h5mu", write_h5mu, read_h5mu),
}
METHYLATION = {"subjects": 100, "features": 450_000}  # an array's size, where the labels cost most


def measure_min_seconds(*functions: Callable[[], Any]) -> list[float]:
    """Return the minimum seconds of each of ``functions``, which are called in rotation.

    There are at least three rounds, and as many as begin within five seconds.
    """
    trials: list[list[float]] = []
    while len(trials) < 3 or np.sum(trials) < 5:
        trials.append([timeit(function, "gc.enable()", number=1) for function in functions])
    return np.min(trials, axis=0).tolist()


def compare_loading(suffix: str, kind: Format, features_in: str, directory: Path) -> Measurement:
    """Time loading a file of ``kind`` in omikit and in its library, and check that they read the same.

    The file is written to ``directory`` with ``suffix``. ``features_in`` is "columns" or "rows".
    """
    rng = np.random.default_rng(0)
    file = directory / f"rna.{suffix}"
    ids = pd.Index([f"S{i:04}" for i in range(kind.subjects)], name="id")
    table = pd.DataFrame(rng.normal(8, 2, (kind.subjects, kind.features)).round(6), ids).add_prefix("gene")
    outcome = {"file": pd.DataFrame({"y": rng.normal(size=kind.subjects)}, ids), "column": "y"}
    spec = DataSpec.model_validate({"modalities": {"rna": file.name}, "outcome": outcome})
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        kind.write(table if features_in == "columns" else table.T.rename_axis("gene"), file)
        read, load = partial(kind.read, file), partial(load_dataset, spec, None, directory)
        frame, data = read(), load()
        peer_seconds, omikit_seconds, hashing_seconds = measure_min_seconds(
            read, load, partial(hash_file, file)
        )
    if not np.array_equal(data.x["rna"], (frame if features_in == "columns" else frame.T).to_numpy("f4")):
        raise AssertionError(f"{file.name} was read differently")
    work = f"Load {suffix}, {kind.subjects:,} subjects by {kind.features:,} features in {features_in}"
    agreement = f"equal in single precision; the SHA-256 alone takes {hashing_seconds:.2f} s"
    return Measurement(work, f"{kind.peer} alone", omikit_seconds, peer_seconds, agreement)


def run_benchmark(quick: bool) -> list[Measurement]:
    """Time loading each format in both orientations; with 100 subjects if ``quick``."""
    cases = [
        (suffix, kind._replace(subjects=100) if quick else kind, features_in)
        for suffix, kind in FORMATS.items()
        for features_in in ("columns", "rows")
    ]
    for suffix, features_in in [] if quick else [("parquet", "rows"), ("h5mu", "columns")]:
        cases.append((suffix, FORMATS[suffix]._replace(**METHYLATION), features_in))
    with TemporaryDirectory() as directory:
        return [compare_loading(*case, Path(directory)) for case in cases]
