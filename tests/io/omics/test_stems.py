"""Sample ids that share a stem."""

import re
import string

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import omikit
from omikit.errors import InputError
from omikit.io.omics.stems import check_id_stems

PAIRED_IDS = [f"P{subject:03}_T{visit}" for subject in range(30) for visit in (1, 2)]


def get_suggested_pattern(error):
    return re.search(r"subject_pattern: '(.+?)' under", str(error.value))[1]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("P{:03}_T1", "P{:03}_T2"),
        ("K{}-pre", "K{}-post"),
        ("K{}.1", "K{}.2"),
        ("K{} left", "K{} right"),
        ("10{:02}/1", "10{:02}/2"),
        ("K{}a", "K{}b"),
        ("K{:02}V1", "K{:02}V2"),
        ("K{}", "K{}_rep"),
        ("K{}", "K{}b"),
        ("AB-{:03}-01", "AB-{:03}-02"),
        ("AB1-{:03}a", "AB1-{:03}b"),
        ("K{0}_S1{0}", "K{0}_S2{0}"),
        ("T1_K{}", "T2_K{}"),
        ("pre_{}", "post_{}"),
        ("pre{}", "post{}"),
        ("liver_mouse{}", "spleen_mouse{}"),
        ("S1{0}_P{0}_x", "S2{0}_P{0}_y"),
    ],
)
def test_load_dataset_shared_stems_suggests_working_pattern(build_mechanism, rename_samples, first, second):
    files = rename_samples([form.format(subject) for subject in range(30) for form in (first, second)])
    with pytest.raises(InputError, match="share a stem") as error:
        build_mechanism("amount", **files)
    data = build_mechanism("amount", **files, subject_pattern=get_suggested_pattern(error)).data
    original_rows = data.x["rna"][:, 0].astype(int)
    assert data.subject_count == len(set(zip(data.subject_indices, original_rows // 2, strict=True))) == 30


def test_load_dataset_one_repeated_stem_is_rejected(build_mechanism, rename_samples):
    with pytest.raises(InputError, match="may come from 59 subjects"):
        build_mechanism(**rename_samples([*(f"K{subject}" for subject in range(59)), "K7.1"]))


def test_load_dataset_trailing_stems_that_agree_on_outcome_are_rejected(build_mechanism, rename_samples):
    with pytest.raises(InputError, match="share a stem"):
        build_mechanism(
            **rename_samples([f"{site}_{subject}" for subject in range(30) for site in ("arm", "leg")])
        )


def test_load_dataset_long_series_of_few_subjects_is_rejected(build_mechanism, rename_samples):
    with pytest.raises(InputError, match="may come from 4 subjects"):
        build_mechanism(
            **rename_samples([f"K{subject}_day{day}" for subject in range(4) for day in range(15)])
        )


def test_load_dataset_stems_that_name_many_classes_are_accepted(build_mechanism, rename_samples):
    classes = np.repeat(list("ABCDEFGHIJ"), 6)
    ids = [f"{label}_{index % 6}" for index, label in enumerate(classes)]
    assert build_mechanism(**rename_samples(ids, kind=classes)).data.subject_count == 60


def test_load_dataset_plasmode_with_shared_stems_is_rejected(build_mechanism, rename_samples):
    with pytest.raises(InputError, match="share a stem"):
        build_mechanism(None, **rename_samples(PAIRED_IDS))


def test_load_dataset_null_subject_keeps_samples_separate(build_mechanism, rename_samples):
    files = rename_samples(PAIRED_IDS)
    assert build_mechanism(**files, subject_pattern=None).data.subject_count == 60
    assert build_mechanism({"column": "kind", "subject": None}, **files).data.subject_count == 60


def test_load_dataset_stems_shared_with_external_cohort_are_rejected(build_mechanism, rename_samples):
    train, test = (rename_samples([f"K{subject}_T{visit}" for subject in range(60)]) for visit in (1, 2))
    outcome = {"file": test.pop("outcome"), "column": "kind"}
    with pytest.raises(InputError, match="share a stem"):
        build_mechanism(**train, test={"modalities": test, "outcome": outcome}, evaluation={})


@pytest.mark.parametrize(
    "ids",
    [
        [f"{group}_{number}" for group in ("case", "control") for number in range(30)],
        [f"{group}{number}" for group in ("WT", "KO") for number in range(30)],
        [f"site{site}-{number:03}" for site in range(3) for number in range(20)],
        [f"{row}{column:02}" for row in "ABCDE" for column in range(1, 13)],
        [f"GSM{1200 + number}" for number in range(60)],
        [f"K{number}_{'MF'[number % 2]}" for number in range(60)],
        [f"2021-{number:03}-RNA" for number in range(60)],
    ],
    ids=lambda ids: ids[0],
)
def test_load_dataset_distinct_subjects_are_accepted(build_mechanism, rename_samples, ids):
    assert build_mechanism(**rename_samples(ids)).data.subject_count == 60


@given(st.integers(0, 1000))
def test_check_id_stems_random_codes_are_accepted(seed):
    characters = np.random.default_rng(seed).choice(list(string.ascii_uppercase + string.digits), (80, 3))
    assert check_id_stems(sorted({"A" + "".join(code) for code in characters})) is None


def test_run_study_subject_pattern_removes_leak_and_refits(tmp_path):
    rng = np.random.default_rng(0)
    ids = pd.Index([f"P{subject:03}_T{visit}" for subject in range(60) for visit in (1, 2)], name="id")
    rna = pd.DataFrame(rng.normal(size=(60, 100)).repeat(2, 0) + rng.normal(0, 0.3, (120, 100)), ids)
    outcome = {"file": pd.DataFrame({"y": rng.choice(["yes", "no"], 60).repeat(2)}, ids), "column": "y"}

    def compute_auc(**keys):
        study = {
            "settings": {"data": {"modalities": {"rna": rna.add_prefix("g")}, "outcome": outcome, **keys}},
            "factors": {"n": [45]},
            "evaluation": {"test_subjects": 15},
            "strategies": ["early"],
            "metrics": ["auc"],
            "replicates": 20,
        }
        return omikit.run_study(study, tmp_path, workers=1, report=False, quiet=True).results["value"].mean()

    with pytest.raises(InputError, match="120 samples may come from 60 subjects") as error:
        compute_auc()
    leaked_auc = compute_auc(subject_pattern=None)
    assert compute_auc(subject_pattern=get_suggested_pattern(error)) < 0.55 < leaked_auc
