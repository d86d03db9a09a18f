import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omikit.core.outline import Evaluation
from omikit.simulate import build_mechanisms
from omikit.simulate.real import splits
from omikit.utils.caching import LastValueCache


def get_subject_ids(cohort):
    """Return the subject of each row of ``cohort``, which its first feature encodes."""
    return cohort.X["rna"][:, 0].astype(int)


def is_same_cohort(a, b):
    """Return whether the cohorts ``a`` and ``b`` have equal outcomes and features."""
    return np.array_equal(a.y, b.y) and all(np.array_equal(a.X[m], b.X[m], equal_nan=True) for m in a.X)


def test_draw_sample_is_stratified_joined_by_id_and_disjoint(build, frames):
    small, large = (build(settings={"n": n}, protein=frames["protein"][::-1]) for n in (20, 50))
    tested = set()
    for replicate in range(-2, 60):
        a, b = (mechanism.draw_sample(1, replicate, LastValueCache()) for mechanism in (small, large))
        assert is_same_cohort(a.test, b.test)
        assert sorted([*get_subject_ids(b.train), *get_subject_ids(b.test)]) == list(range(60))
        assert not set(get_subject_ids(a.train)) & set(get_subject_ids(a.test))
        assert (np.bincount(a.test.y).tolist(), np.bincount(a.train.y).tolist()) == ([5, 3, 2], [10, 6, 4])
        assert (a.train.X["protein"][:, 0].astype(int) == get_subject_ids(a.train)).all()
        assert (a.train.y == np.searchsorted([30, 48], get_subject_ids(a.train), "right")).all()
        tested |= set(get_subject_ids(a.test))
    assert len(tested) == 60


def test_draw_sample_nested_cohort_is_prefix_of_larger(build):
    nested = {"test_subjects": 10, "cohorts": "nested"}
    a, b = (
        build(settings={"n": n}, evaluation=nested).draw_sample(1, 1, LastValueCache()).train
        for n in (20, 40)
    )
    assert get_subject_ids(a).tolist() == get_subject_ids(b)[:20].tolist()


def test_draw_sample_keeps_samples_of_one_subject_together(build):
    mechanism = build(subject_pattern=r"^(S-\d\d)", settings={"n": 4}, evaluation={"test_subjects": 2})
    for replicate in range(10):
        sample = mechanism.draw_sample(1, replicate, LastValueCache())
        train, test = set(get_subject_ids(sample.train) // 10), set(get_subject_ids(sample.test) // 10)
        assert (len(train), len(test), len(train | test), len(sample.train.y)) == (4, 2, 6, 40)
        assert len(set(zip(sample.train.groups, get_subject_ids(sample.train) // 10, strict=True))) == 4


@given(st.lists(st.integers(2, 30), min_size=1, max_size=5), st.integers(0, 99))
def test_draw_test_subjects_rounds_no_stratum_away(sizes, seed):
    strata, rng = np.repeat(np.arange(len(sizes)), sizes), np.random.default_rng(seed)
    test, pool = splits.draw_test_subjects(strata, len(sizes), rng)
    train = splits.draw_training_subjects(strata, pool, len(sizes), rng)
    assert set(strata[test]) == set(strata[train]) == set(range(len(sizes)))


@pytest.mark.parametrize("target", [None, "amount", {"time": "days", "event": "died"}])
def test_draw_sample_training_ignores_test_subjects(build, frames, target):
    held_out = get_subject_ids(build(target).draw_sample(1, 1, LastValueCache()).test)
    rna, outcome = frames["rna"].copy(), frames["outcome"].copy()
    rna.iloc[held_out, 1:] *= 100
    outcome.loc[held_out, ["amount", "days"]] *= 100
    settings = {"noise": 0.5, "batch": 1, "confounding": 0.5, "missing": 0.1}
    a = build(target, settings).draw_sample(1, 1, LastValueCache())
    b = build(target, settings, rna=rna, outcome=outcome).draw_sample(1, 1, LastValueCache())
    assert is_same_cohort(a.train, b.train)
    assert np.array_equal(a.times, b.times)
    assert not is_same_cohort(a.test, b.test)


def test_build_mechanisms_shares_data_and_draws_between_scenarios(frames, tmp_path):
    data = {"modalities": {name: frames[name] for name in ("rna", "protein")}}
    variants = [{"signal": "shared"}, {"signal": "specific"}, {"noise": 1}, {"n": 30}, {"informative": 3}]
    mechanisms = build_mechanisms(
        [{"n": 20, "data": data} | v for v in variants], Evaluation(test_subjects=9), tmp_path
    )
    mechanisms, cache = pickle.loads(pickle.dumps(mechanisms)), LastValueCache()
    samples = [mechanism.draw_sample(1, 1, cache) for mechanism in mechanisms]
    assert len({id(mechanism.data) for mechanism in mechanisms}) == 1
    assert samples[0].train.X is samples[1].train.X
    for mechanism, sample in zip(mechanisms, samples, strict=True):
        alone = mechanism.draw_sample(1, 1, LastValueCache())
        assert is_same_cohort(sample.train, alone.train)
        assert is_same_cohort(sample.test, alone.test)


@pytest.mark.parametrize(
    "settings", [{}, {"outcome": "binary", "prevalence": 0.2}, {"outcome": "survival", "censoring": 0.6}]
)
def test_draw_sample_plasmode_attains_nominal_settings(build, settings):
    mechanism = build(None, {"n": 50, "r2": 0.3, "signal": "specific", "missing": {"rna": 0.2}} | settings)
    realised = [mechanism.draw_sample(1, replicate, LastValueCache()).realised for replicate in range(60)]
    for name, nominal in mechanism.nominal.items():
        assert np.mean([values[name] for values in realised]) == pytest.approx(nominal, abs=0.025)


def test_draw_sample_plasmode_is_linear_in_redrawn_features(build):
    mechanism, feature_sets = build(None, {"r2": 1, "informative": 3, "weights": {"protein": 0}}), set()
    for replicate in range(5):
        sample = mechanism.draw_sample(1, replicate, LastValueCache())
        informative = sample.informative["rna"]
        train, test = (
            np.c_[np.ones(len(c.y)), c.X["rna"][:, informative]] for c in (sample.train, sample.test)
        )
        np.testing.assert_allclose(test @ np.linalg.lstsq(train, sample.train.y)[0], sample.test.y, atol=1e-8)
        np.testing.assert_allclose(sample.oracle.point, sample.test.y)
        assert (len(informative), len(sample.informative["protein"])) == (3, 0)
        feature_sets.add(tuple(informative))
    assert len(feature_sets) > 1


def test_draw_sample_only_shared_signal_follows_joint_factor(build):
    def compute_correlation(signal):
        train = build(None, {"n": 50, "r2": 1, "signal": signal}).draw_sample(1, 1, LastValueCache()).train
        z = [(x - x.mean(axis=0)) / x.std(axis=0) for x in train.X.values()]
        kernel = sum(x @ x.T / np.linalg.eigvalsh(x @ x.T)[-1] for x in z)
        return abs(np.corrcoef(np.linalg.eigh(kernel)[1][:, -1], train.y)[0, 1])

    assert compute_correlation("shared") > 0.99
    assert compute_correlation("specific") < 1e-9


def test_draw_sample_noise_is_relative_to_feature_variance(build):
    clean, noisy = (
        build("amount", {"n": 50, "noise": v}).draw_sample(1, 1, LastValueCache()).train.X["rna"]
        for v in (0, 2)
    )
    assert ((noisy - clean).var(axis=0) / clean.var(axis=0)).mean() == pytest.approx(2, rel=0.2)
