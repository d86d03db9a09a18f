"""Fits on one cohort that are scored on another, and several data sets in one study."""

import numpy as np
import pandas as pd
import pytest

import omikit
from omikit.analysis import Analysis, append_jackknife_reference
from omikit.errors import InputError
from omikit.study import load_study
from omikit.utils.caching import LastValueCache


def make_data_spec(frames, rows, column="kind"):
    """Return the ``data`` setting for these ``rows`` of ``frames``, with the outcome in ``column``."""
    modalities = {name: frames[name].iloc[rows] for name in ("rna", "protein")}
    return {"modalities": modalities, "outcome": {"file": frames["outcome"].iloc[rows], "column": column}}


@pytest.fixture
def data(frames):
    return make_data_spec(frames, np.arange(60) % 3 > 0) | {
        "test": make_data_spec(frames, np.arange(60) % 3 == 0)
    }


def make_study(data, sizes=(40,), **overrides):
    """Return a study on ``data`` with these sample ``sizes``."""
    return {"settings": {"data": data}, "factors": {"n": list(sizes)}} | overrides


def test_draw_sample_uses_both_whole_cohorts(data, frames):
    test_modalities = data["test"]["modalities"]
    test_modalities["rna"] = (
        test_modalities["rna"].iloc[:, ::-1].drop(columns="g5").assign(extra=1).rename(columns=str.upper)
    )
    data["test"]["outcome"]["file"] = data["test"]["outcome"]["file"].query("kind != 'x'")
    study = load_study(make_study(data))
    sample = study.mechanisms[0].draw_sample(1, 1, LastValueCache())
    for cohort, expected_ids in (
        (sample.train, [i for i in range(60) if i % 3]),
        (sample.test, range(30, 60, 3)),
    ):
        rows = cohort.X["rna"][:, 0].astype(int)
        assert sorted(rows) == list(expected_ids)
        np.testing.assert_allclose(cohort.X["rna"], frames["rna"].drop(columns="g5").iloc[rows], 1e-6)
        assert cohort.y.tolist() == np.searchsorted([30, 48], rows, "right").tolist()
    assert ("rna", "features", "not named once in each cohort", 1) in study.outline.data[0].dropped


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d, f: d.update(test=make_data_spec(f, slice(25, 35))), 'in both cohorts, such as "s-025"'),
        (lambda d, f: d["test"]["modalities"].pop("rna"), 'only one of the two cohorts has "rna"'),
        (lambda d, f: d["test"]["modalities"].update(rna=f["protein"][::3]), "shares no feature"),
        (
            lambda d, f: d["test"]["outcome"].update(file=f["outcome"][::3].replace("x", "w")),
            "training class",
        ),
        (lambda d, f: d.pop("outcome"), "`outcome` in both"),
        (lambda d, f: d.update(test_subjects=5), "Remove `test_subjects`"),
        (lambda d, f: d.update(make_data_spec(f, [1, 2, 31, 50])), "training data have 4 subjects"),
    ],
)
def test_load_study_rejects_invalid_external_cohort(data, frames, change, message):
    change(data, frames)
    with pytest.raises(InputError, match=message):
        load_study(make_study(data))


def test_run_study_has_intervals_with_identical_replicates(frames, tmp_path):
    data = make_data_spec(frames, slice(40), "amount") | {
        "test": make_data_spec(frames, slice(40, 60), "amount")
    }
    content = make_study(data, strategies=["baseline", "early"], replicates=200)
    run = omikit.run_study(content, tmp_path, workers=1, report=False, quiet=True)
    y = frames["outcome"]["amount"]
    losses = (y[40:] - y[:40].mean()) ** 2
    row = omikit.Run.open(run.folder).summary.iloc[0]
    assert (row["mean"], row["sd"]) == (pytest.approx(losses.mean(), 1e-6), 0)
    # The delta method: the test subjects' losses, and the training mean's error times the loss's slope.
    variance = losses.sem() ** 2 + (2 * (y[40:].mean() - y[:40].mean()) * y[:40].sem()) ** 2
    assert row["se_interval"] == pytest.approx(variance**0.5, rel=0.15)


def test_run_study_with_sizes_and_outcome_files_by_dataset(frames, tmp_path):
    small = make_data_spec(frames, slice(20, 50)) | {"test_subjects": 8}
    small["outcome"] = {"file": frames["outcome"].rename(columns={"kind": "type"}), "column": "type"}
    small["modalities"] = {"mirna": frames["rna"][20:50]}
    content = {
        "factors": {
            "set": {"large": {"data": make_data_spec(frames, slice(60))}, "small": {"data": small}},
            "n": [20, 40],
        },
        "exclude": [{"when": {"set": "small", "n": 40}, "reason": "too few subjects"}],
        "evaluation": {"test_subjects": 20},
        "replicates": 4,
    }
    run = omikit.run_study(content, tmp_path, workers=1, report=False, quiet=True)
    summaries = [(d.name, d.subjects, d.sizes, d.test_subjects) for d in run.outline.data]
    assert summaries == [("set = large", 60, [20, 40], 20), ("set = small", 30, [20], 8)]
    rows = run.summary.query("strategy == 'early' and metric == 'brier'")
    np.testing.assert_allclose(rows["se_interval"], rows["sd"] * np.sqrt(1 / 4 + np.array([1, 0.5, 0.4])))
    with pytest.raises(InputError, match="`exclude` a size"):
        load_study(content | {"exclude": []})


def simulate_analysis(
    seed, train_size, test_size, sizes, effects=(0.7, 0.7), features=5, replicates=30, penalty=0
):
    """Analyse two ridge fits, each on one modality. With equal ``effects`` they are equally good."""
    rng = np.random.default_rng(seed)
    ids = [f"S{i}" for i in range(train_size + test_size)]
    frames = {
        m: pd.DataFrame(rng.normal(size=(len(ids), features)), ids).add_prefix(m) for m in ("rna", "protein")
    }
    y = (
        effects[0] * frames["rna"]["rna0"]
        + effects[1] * frames["protein"]["protein0"]
        + rng.normal(size=len(ids))
    )
    frames["outcome"] = y.to_frame("y").rename_axis("id")
    data = make_data_spec(frames, slice(train_size), "y") | {
        "test": make_data_spec(frames, slice(train_size, None), "y")
    }
    entries = [{"name": name, "use": "early"} for name in ("rna", "protein")]
    study = load_study(make_study(data, sizes, strategies=entries, replicates=replicates))

    def compute_results(mechanisms):
        rows = []
        for mechanism in mechanisms:
            for replicate in range(1, replicates + 1):
                sample = mechanism.draw_sample(seed, replicate, LastValueCache())
                for name, x in sample.train.X.items():
                    effect = np.linalg.solve(x.T @ x + penalty * np.eye(features), x.T @ sample.train.y)
                    errors = sample.test.y - sample.test.X[name] @ effect
                    rows.append((str(mechanism.n), replicate, name, "mse", np.mean(errors**2), "ok"))
        return pd.DataFrame(rows, columns=["n", "replicate", "strategy", "metric", "value", "status"])

    results = compute_results(study.mechanisms)
    jackknife_results = compute_results(study.to_jackknife_study().mechanisms)
    empty_reference = results[:0].drop(columns=["strategy", "status"]).assign(reference="")
    return Analysis(study.outline, results, append_jackknife_reference(empty_reference, jackknife_results))


@pytest.mark.parametrize(
    ("train_size", "test_size", "model"),
    [(200, 40, {}), (40, 1000, {}), (40, 300, {"features": 100, "effects": (3, 3), "penalty": 100})],
    ids=["small test set", "small training set", "more features than subjects"],
)
def test_paired_seldom_favours_one_of_equal_strategies(train_size, test_size, model):
    paired_tables = [
        simulate_analysis(seed, train_size, test_size, [train_size // 2, train_size], **model).paired
        for seed in range(100)
    ]
    rows = pd.concat(paired_tables)
    winner_rate = np.mean([paired["favours"].ne("").any() for paired in paired_tables])
    coverage = (rows["ci_low"] * rows["ci_high"] < 0).groupby(rows["n"], observed=True).mean()
    naive_rate = (rows["mean"].abs() > 2.05 * rows["se"]).mean()
    rates = f"winners {winner_rate:.0%}, plain t {naive_rate:.0%}, coverage {coverage.to_dict()}"
    print(f"\n{train_size}/{test_size}: {rates}")
    assert winner_rate <= 0.05
    assert coverage.min() >= 0.9
    assert naive_rate > 0.7


def test_paired_detects_real_difference_at_full_n():
    favoured = [
        simulate_analysis(seed, 100, 100, [100], effects=(1.2, 0.4)).paired["favours"][0]
        for seed in range(40)
    ]
    print(f"\nfound in {favoured.count('rna')} of 40")
    assert favoured.count("rna") >= 32
    assert "protein" not in favoured
