from pathlib import Path

import pytest

from omikit import simulate
from omikit.core.outline import Evaluation
from omikit.utils.caching import LastValueCache

SMALL_SETTINGS = {"n": 50, "features": {"a": 12, "b": 10, "c": 9}, "informative": 8}


@pytest.fixture
def build_mechanism():
    """Return a function that builds a small built-in mechanism from settings and evaluation keys."""

    def build_mechanism(**settings):
        evaluation_settings = {key: settings.pop(key) for key in Evaluation.model_fields if key in settings}
        evaluation = Evaluation(**{"test_subjects": 40} | evaluation_settings)
        return simulate.build_mechanisms([SMALL_SETTINGS | settings], evaluation, Path())[0]

    return build_mechanism


@pytest.fixture
def draw_sample(build_mechanism):
    """Return a function that draws one replicate of a small built-in mechanism."""

    def draw_sample(seed=1, replicate=1, **settings):
        return build_mechanism(**settings).draw_sample(seed, replicate, LastValueCache())

    return draw_sample


@pytest.fixture
def get_cohort_bytes():
    """Return a function that gives the bytes of a cohort, or of its first ``row_count`` rows."""

    def get_cohort_bytes(cohort, row_count=None):
        return [array[:row_count].tobytes() for array in (*cohort.X.values(), cohort.y)]

    return get_cohort_bytes
