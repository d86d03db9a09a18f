"""The memory estimate covers what a worker allocates."""

import json
import tracemalloc

import pytest

import omikit
from omikit.execution.evaluation import draw_sample
from omikit.execution.prediction import fit_model
from omikit.runner.capacity import estimate_worker_bytes
from omikit.strategies import load_solvers
from omikit.study import load_study
from omikit.utils.caching import LastValueCache

NARROW_STUDY = {"replicates": 2, "settings": {"features": {"rna": 20, "protein": 20}, "informative": 5}}


def test_run_study_refuses_pairwise_arrays_beyond_memory(workspace, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "600")
    study = NARROW_STUDY | {"task": "clustering", "factors": {"n": [100, 7000]}}
    workspace.study_path.write_text(json.dumps(study | {"strategies": [{"use": "late", "clusters": 3}]}))
    with pytest.raises(omikit.InputError, match=r"1\.7 for one worker"):
        workspace.run_study()


@pytest.mark.parametrize("use", ["single", "early", "intermediate", "late"])
@pytest.mark.parametrize(
    ("task", "options"),
    [("clustering", {}), ("clustering", {"clusters": 3}), ("factors", {}), ("factors", {"rank": 2})],
)
def test_estimate_worker_bytes_covers_measured_peak(task, options, use):
    def load_with_size(n):
        return load_study(
            NARROW_STUDY | {"task": task, "factors": {"n": [n]}, "strategies": [{"use": use, **options}]}
        )

    study = load_with_size(1000)
    load_solvers(study.strategies)
    sample = draw_sample(study.mechanisms[0], 1, 5, 1, LastValueCache())
    tracemalloc.start()
    try:
        fit_model(study.strategies[0].build_estimator(1), sample, False)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # The difference drops the interpreter's 150 MB, which would hide an 8 MB array. 1 MB covers small ones.
    assert peak_bytes <= estimate_worker_bytes(study) - estimate_worker_bytes(load_with_size(20)) + 1e6
