"""Real data from the study to its tables."""

import runpy
import shutil

import numpy as np
import pandas as pd
import pytest

import omikit
from omikit.analysis import Analysis
from omikit.study import load_study
from omikit.utils import resources
from omikit.utils.caching import LastValueCache


def make_study(frames, column="amount", **overrides):
    """Return a study that resamples ``frames``, with the outcome in ``column``."""
    modalities = {name: frames[name] for name in ("rna", "protein")}
    data = {"modalities": modalities, "outcome": {"file": frames["outcome"], "column": column}}
    return {
        "settings": {"data": data},
        "factors": {"n": [40]},
        "evaluation": {"test_subjects": 20},
    } | overrides


def test_run_study_ignores_file_layout_but_recomputes_after_edit(frames, tmp_path):
    def read_results(directory, rna):
        run = omikit.run_study(
            make_study(frames | {"rna": rna}, replicates=2),
            out=tmp_path / directory,
            workers=1,
            report=False,
            quiet=True,
        )
        return (run.folder / "results.csv").read_bytes()

    file = tmp_path / "rna.tsv"
    frames["rna"][::-1].T.to_csv(file, sep="\t")
    first = read_results("a", str(file))
    assert b"failed" not in first
    assert read_results("b", frames["rna"]) == first
    frames["rna"].assign(g5=0).to_csv(file, sep="\t")
    assert read_results("a", str(file)) != first


def test_paired_seldom_favours_a_strategy_on_permuted_outcome(frames):
    """Two fixed classifiers, one for each modality, differ on any one data set by chance alone."""
    rng, replicates, errors, winner_count, naive_count = np.random.default_rng(0), 20, [], 0, 0
    entries = [{"name": name, "use": "early"} for name in ("protein", "rna")]
    for permutation in range(40):
        outcome = frames["outcome"].assign(kind=rng.permutation(np.resize(["a", "b"], 60)))
        study = load_study(
            make_study(
                frames | {"outcome": outcome},
                "kind",
                strategies=entries,
                metrics=["error_rate"],
                replicates=replicates,
            )
        )
        rows = []
        for replicate in range(1, replicates + 1):
            sample = study.mechanisms[0].draw_sample(permutation, replicate, LastValueCache())
            for name, x in sample.train.X.items():
                effects = np.linalg.lstsq(x - x.mean(axis=0), sample.train.y - 0.5)[0]
                is_misclassified = ((sample.test.X[name] - x.mean(axis=0)) @ effects > 0) != sample.test.y
                rows.append(("40", replicate, name, "error_rate", is_misclassified.mean(), "ok", ""))
        read_results = pd.DataFrame(
            rows, columns=["n", "replicate", "strategy", "metric", "value", "status", "message"]
        )
        paired = Analysis(study.outline, read_results).paired.iloc[0]
        errors.append(read_results["value"].mean())
        winner_count += paired["favours"] in ("protein", "rna")
        naive_count += abs(paired["mean"]) > 2.093 * paired["sd"] / replicates**0.5
    assert np.mean(errors) == pytest.approx(0.5, abs=0.025)
    assert winner_count <= 3
    assert naive_count > 12


def test_make_data_reproduces_example_files(tmp_path):
    example = resources.get_resource_directory("params") / "own-data"
    runpy.run_path(str(shutil.copy(example / "make_data.py", tmp_path)))
    for name in ("rna.tsv", "protein.csv", "clinical.csv"):
        assert (tmp_path / name).read_text() == (example / name).read_text()
    sources = [load_study(example / name).outline.source for name in ("study.yaml", "plasmode.yaml")]
    assert sources == ["resampled", "plasmode"]


@pytest.mark.parametrize(
    ("directory", "modalities", "outcome", "kind", "subjects"),
    [
        (
            "breast_tcga",
            ["train_mrna", "train_protein"],
            {"file": "train_outcome.csv", "column": "subtype"},
            "multiclass",
            150,
        ),
        ("nutrimouse", ["gene", "lipid"], {"file": "outcome.csv", "column": "genotype"}, "binary", 40),
        (
            "tcga_survival",
            ["gene", "mirna"],
            {"file": "clinical_outcome.csv", "time": "OS.time", "event": "OS"},
            "survival",
            289,
        ),
    ],
)
def test_load_study_reads_published_data(shared_data, directory, modalities, outcome, kind, subjects):
    data = {"modalities": {name: f"{name}.csv" for name in modalities}, "outcome": outcome}
    content = {"settings": {"data": data}, "factors": {"n": [30]}, "evaluation": {"test_subjects": 10}}
    mechanism = load_study(content, folder=shared_data / directory).mechanisms[0]
    assert (mechanism.outcome, mechanism.data.subject_count) == (kind, subjects)
    normals = {(name, "samples", "normal tissue with a tumour's outcome"): 29 for name in modalities}
    assert mechanism.data.dropped == (normals if directory == "tcga_survival" else {})
