"""Fixtures for real data, which the tests of loading and of simulation share."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from omikit.core.outline import Evaluation
from omikit.simulate import build_mechanisms
from omikit.study import load_study

CASES_DIRECTORY = Path(__file__).parents[2] / "data" / "cases"


@pytest.fixture
def frames():
    """Return data frames of 60 subjects. The first feature of a modality is the subject's index plus 0.5."""
    rng = np.random.default_rng(0)
    ids = pd.Index([f"S-{number:03}" for number in range(60)])
    factor = rng.normal(size=(60, 1))

    def draw_modality(prefix, feature_count):
        values = factor * rng.normal(size=feature_count) + rng.normal(size=(60, feature_count))
        values[:, 0] = np.arange(60) + 0.5  # whole numbers would be dropped as a row counter
        return pd.DataFrame(values, ids).add_prefix(prefix)

    outcome = {
        "id": ids,
        "amount": rng.normal(size=60),
        "kind": np.repeat(["x", "y", "z"], [30, 18, 12]),
        "days": rng.integers(1, 900, 60),
        "died": np.arange(60) % 4 == 0,
    }
    return {"rna": draw_modality("g", 12), "protein": draw_modality("p", 7), "outcome": pd.DataFrame(outcome)}


@pytest.fixture
def build_mechanism(frames, tmp_path):
    """Return a function that builds a mechanism on ``frames``, with overrides of them or of ``data`` keys."""

    def build_mechanism(target="kind", settings=None, evaluation=None, **overrides):
        data = frames | overrides
        table = data.pop("outcome")
        modalities = {name: data.pop(name) for name in ("rna", "protein")}
        if target:
            data["outcome"] = {"file": table} | (target if isinstance(target, dict) else {"column": target})
        raw_settings = {"n": 20, "data": data | {"modalities": modalities}} | (settings or {})
        evaluation_spec = Evaluation(**({"test_subjects": 10} if evaluation is None else evaluation))
        return build_mechanisms([raw_settings], evaluation_spec, tmp_path)[0]

    return build_mechanism


@pytest.fixture
def load_case():
    """Return a function that loads the data set of a study in tests/data/cases, with overrides."""

    def load_case(case, overrides=None, study="study.yaml"):
        return load_study(CASES_DIRECTORY / case / study, overrides).mechanisms[0].data

    return load_case


@pytest.fixture
def rename_samples(frames):
    """Return a function that gives ``frames`` with other sample ids and further outcome columns."""

    def rename_samples(ids, **columns):
        modalities = {name: frames[name].set_axis(ids) for name in ("rna", "protein")}
        return modalities | {"outcome": frames["outcome"].assign(id=ids, **columns)}

    return rename_samples
