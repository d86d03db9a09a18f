"""Which numbers a scenario draws depends on its names and settings alone."""

import itertools
import json
import pickle
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omikit import simulate
from omikit.core.outline import Evaluation
from omikit.simulate import mechanism
from omikit.utils.caching import LastValueCache

ALL_EFFECTS = {
    "marginal": {"a": "counts", "b": "beta"},
    "module_correlation": 0.3,
    "module_size": 2,
    "interaction": 0.2,
    **dict.fromkeys(["noise", "batch", "confounding", "test_shift", "outliers", "missing", "absent"], 0.2),
}
OUTCOMES = ["continuous", "binary", "multiclass", "survival"]
VARIANTS = [
    {},
    {"n": 31},
    {"features": {"a": 20, "b": 9}},
    {"informative": 3},
    {"rank": 3},
    {"dependence": 0.9},
    {"loading": 0.4},
    {"signal": "specific"},
    {"weights": {"a": 3}},
    {"r2": 0.2},
    {"batch": 1, "confounding": 1},
    {"batch": 1, "confounding": 1, "signal": "specific"},
    {"batch": 1, "confounding": 1, "outcome": "survival"},
    *({"outcome": outcome} for outcome in OUTCOMES),
    *({setting: value} for setting, value in ALL_EFFECTS.items()),
]


def build_scenarios(variants, **policy):
    """Build one small mechanism for each of the ``variants``, under the evaluation ``policy``."""
    base = {"n": 20, "features": {"a": 12, "b": 9}, "informative": 6}
    return simulate.build_mechanisms(
        [base | variant for variant in variants], Evaluation(test_subjects=20, **policy), Path()
    )


def serialize_sample(sample):
    """Return the bytes of all arrays in ``sample``, and its realised values."""
    arrays = [*sample.train.X.values(), *sample.test.X.values(), sample.train.y, sample.test.y]
    arrays += [field for field in vars(sample.oracle).values() if isinstance(field, np.ndarray)]
    return [array.tobytes() for array in arrays], sample.realised


@given(
    st.lists(st.tuples(st.sampled_from(VARIANTS), st.integers(1, 2)), min_size=10, max_size=20),
    st.sampled_from([{}, {"cohorts": "nested"}, {"test_set": "fixed"}]),
)
def test_draw_sample_ignores_cache_contents(draws, policy):
    cache = LastValueCache()
    variants = [{"batch": 1}, *(variant for variant, _ in draws)]
    for scenario, (_, replicate) in zip(build_scenarios(variants, **policy)[1:], draws, strict=True):
        assert serialize_sample(scenario.draw_sample(7, replicate, cache)) == serialize_sample(
            scenario.draw_sample(7, replicate, LastValueCache())
        )


def test_draw_sample_without_cached_normals_gives_same_bytes(draw_sample, monkeypatch):
    expected = serialize_sample(draw_sample(**ALL_EFFECTS))
    monkeypatch.setattr(mechanism, "MAX_CACHED_VALUES", 0)
    assert serialize_sample(draw_sample(**ALL_EFFECTS)) == expected


def test_draw_sample_shares_features_across_outcome_settings():
    grid = itertools.product(["shared", "specific"], [20, 30], [0, 0.5], [0.2, 0.8])
    variants = [dict(zip(["signal", "n", "noise", "dependence"], row, strict=True)) for row in grid]
    cache, ordered = (
        LastValueCache(),
        sorted(build_scenarios(variants), key=lambda scenario: scenario.draw_order_key),
    )
    samples = [scenario.draw_sample(1, 1, cache) for scenario in ordered]
    assert len({scenario.draw_order_key[0] for scenario in ordered}) == 1
    assert len({id(sample.train.X) for sample in samples}) == 8
    assert len({id(sample.test.X) for sample in samples}) == 4


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_draw_sample_nested_cohort_is_prefix_of_larger(draw_sample, get_cohort_bytes, outcome):
    large = draw_sample(n=203, cohorts="nested", outcome=outcome, **ALL_EFFECTS)
    for n in (2, 17, 64):
        small = draw_sample(n=n, cohorts="nested", outcome=outcome, **ALL_EFFECTS)
        assert get_cohort_bytes(small.train) == get_cohort_bytes(large.train, n)
        assert get_cohort_bytes(small.test) == get_cohort_bytes(large.test)


def test_draw_sample_independent_cohorts_share_only_test_set(draw_sample, get_cohort_bytes):
    small, large = draw_sample(n=40), draw_sample(n=41)
    assert get_cohort_bytes(small.test) == get_cohort_bytes(large.test)
    for other in (
        large.train,
        small.test,
        draw_sample(n=40, replicate=2).train,
        draw_sample(n=40, seed=2).train,
    ):
        assert not np.isin(small.train.X["a"], other.X["a"]).any()
        assert not np.isin(small.train.y, other.y).any()


def test_draw_sample_fixed_test_set_is_same_in_every_replicate(draw_sample, get_cohort_bytes):
    first, second = (draw_sample(replicate=r, test_set="fixed", **ALL_EFFECTS) for r in (1, 2))
    assert get_cohort_bytes(first.test) == get_cohort_bytes(second.test)
    assert get_cohort_bytes(first.train) != get_cohort_bytes(second.train)
    assert get_cohort_bytes(draw_sample(replicate=1).test) != get_cohort_bytes(draw_sample(replicate=2).test)


def test_draw_sample_ignores_modality_order(build_mechanism):
    first = build_mechanism(features={"a": 9, "b": 10, "c": 11}, weights={"a": 0.1, "c": 0.7}, **ALL_EFFECTS)
    second = build_mechanism(features={"c": 11, "a": 9, "b": 10}, weights={"c": 0.7, "a": 0.1}, **ALL_EFFECTS)
    assert json.dumps(first.identity) == json.dumps(second.identity)
    assert serialize_sample(first.draw_sample(1, 1, LastValueCache())) == serialize_sample(
        second.draw_sample(1, 1, LastValueCache())
    )


def test_identity_differs_exactly_when_data_differ(build_mechanism):
    def serialize_identity(**settings):
        return json.dumps(build_mechanism(**settings).identity)

    assert serialize_identity() == serialize_identity(
        noise=0, weights={"a": 1}, r2=0.5, loading={"default": 0.7}, inner_folds=3
    )
    changes = [
        variant for variant in VARIANTS if variant not in ({"outcome": "continuous"}, {"confounding": 0.2})
    ]
    changes += [{"test_set": "fixed"}, {"cohorts": "nested"}, {"test_subjects": 41}]
    changes += [{"outcome": "survival", "horizon": 2}]
    assert len({serialize_identity(**change) for change in changes}) == len(changes)


def test_draw_sample_after_pickling_is_same_and_read_only(build_mechanism):
    sample = pickle.loads(pickle.dumps(build_mechanism(**ALL_EFFECTS))).draw_sample(1, 1, LastValueCache())
    assert serialize_sample(sample) == serialize_sample(
        build_mechanism(**ALL_EFFECTS).draw_sample(1, 1, LastValueCache())
    )
    for array in (sample.train.X["a"], sample.train.y, sample.test.y, sample.oracle.point):
        assert not array.flags.writeable


@pytest.mark.parametrize("settings", [{}, ALL_EFFECTS, {"informative": "all", "missing": 0.1}])
def test_peak_memory_bytes_covers_measured_peak(build_mechanism, settings):
    build_mechanism(**settings).draw_sample(1, 1, LastValueCache())
    wide = build_mechanism(n=100, test_subjects=200, features={"a": 4000, "b": 1000}, **settings)
    tracemalloc.start()
    wide.draw_sample(1, 1, LastValueCache())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert wide.peak_memory_bytes / 2.5 < peak <= wide.peak_memory_bytes


def test_draw_sample_with_defaults_imports_no_heavy_library():
    code = (
        "import sys, omikit.metrics\n"
        "from omikit.core.outline import Evaluation\n"
        "from omikit.simulate import build_mechanisms\n"
        "from omikit.utils.caching import LastValueCache\n"
        "build_mechanisms([{}], Evaluation(), None)[0].draw_sample(1, 1, LastValueCache())\n"
        "print([name for name in ('scipy', 'pandas', 'sklearn') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
