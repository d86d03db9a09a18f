"""Files as they are distributed. Each directory of tests/data/cases has an EXPECTED.md."""

import numpy as np
import pandas as pd
import pytest

import omikit
from omikit.errors import InputError
from omikit.io.omics.summary import describe_datasets
from omikit.study import load_study
from tests.io.omics.fixtures import CASES_DIRECTORY


def load_case_study(case, overrides=None, name="study.yaml"):
    return load_study(CASES_DIRECTORY / case / name, overrides)


@pytest.mark.parametrize(
    ("case", "subjects", "features"),
    [
        ("barcodes-unjoined", 40, {"meth": 3, "rna": 3}),
        ("clinical-modality-with-words", 40, {"clinical": 6, "rna": 3}),
        ("geo-series-matrix", 40, {"rna": 60}),
        ("h5ad", 40, {"rna": 3}),
        ("outcome-subjects-in-columns", 40, {"rna": 3}),
        ("placeholder-class", 31, {"rna": 3}),
        ("protein-groups", 40, {"protein": 8}),
    ],
)
def test_load_study_reads_case(case, subjects, features):
    study = load_case_study(case, {"factors.n": [19]})
    (data,) = study.outline.data
    assert (data.subjects, data.samples, data.complete) == (subjects,) * 3
    assert study.mechanisms[0].features == features
    assert len(data.classes) == (0 if case == "barcodes-unjoined" else 2)


@pytest.mark.parametrize(
    ("case", "overrides", "message"),
    [
        ("h5mu-layers-only", {}, r'X is absent.*"d\.h5mu#rna#counts"'),
        ("long-format-matrix", {}, "long format"),
        ("subject-column-ignored", {}, 'subject: "PATIENT_ID".*subject: null'),
        ("protein-groups", {"settings.data.id_pattern": None}, "MaxQuant.*id_pattern"),
        ("h5ad", {"settings.data.modalities.rna": "rna.h5ad#raw"}, 'no layer "raw"'),
    ],
)
def test_load_study_rejects_case_with_cause(case, overrides, message):
    with pytest.raises(InputError, match=message):
        load_case_study(case, overrides)


def test_load_study_reads_suggested_layer():
    assert load_case_study(
        "h5mu-layers-only", {"settings.data.modalities.rna": "d.h5mu#rna#counts"}
    ).outline.data


def test_load_study_merges_outcome_from_all_modalities():
    assert load_case_study("h5mu-outcome-in-two").outline.data[0].subjects == 40


def test_load_study_joins_barcodes_as_id_pattern_does():
    plain, joined = (
        load_case_study("barcodes-unjoined", name=name) for name in ("study.yaml", "joined.yaml")
    )
    assert plain.outline.scenarios[0].key == joined.outline.scenarios[0].key


def test_load_study_encodes_categories_as_indicators():
    data = load_case_study("clinical-modality-with-words").mechanisms[0].data
    table = pd.read_csv(CASES_DIRECTORY / "clinical-modality-with-words" / "clinical.csv", index_col=0)
    np.testing.assert_array_equal(data.x["clinical"], pd.get_dummies(table).astype(float))


def test_load_study_selects_lfq_columns_with_and_without_outcome():
    table = pd.read_csv(CASES_DIRECTORY / "protein-groups" / "proteinGroups.txt", sep="\t").filter(like="LFQ")
    entry = {"file": "proteinGroups.txt", "features_in": "rows"}
    for overrides in ({}, {"settings.data.outcome": None, "settings.data.modalities.protein": entry}):
        data = load_case_study("protein-groups", overrides).mechanisms[0].data
        np.testing.assert_array_equal(data.x["protein"], table.T)
        assert sum(data.dropped.values()) == 43


def test_run_study_subject_column_removes_leak(tmp_path):
    def compute_error_rate(**overrides):
        study = CASES_DIRECTORY / "subject-column-ignored" / "study.yaml"
        run = omikit.run_study(study, tmp_path, set=overrides, workers=1, report=False, quiet=True)
        return run.results.query("strategy == 'early' and metric == 'error_rate'")["value"].mean()

    with_subject = {"settings.data.outcome.subject": "PATIENT_ID"}
    assert compute_error_rate(**with_subject, **{"factors.n": [20], "evaluation.test_subjects": 10}) > 0.35
    assert compute_error_rate(**{"settings.data.outcome.subject": None}) < 0.15
    with pytest.raises(InputError, match="30 usable subjects"):
        compute_error_rate(**with_subject)


def test_run_study_default_horizon_precedes_last_day(tmp_path):
    study = CASES_DIRECTORY / "follow-up-ends-on-one-day" / "study.yaml"
    run = omikit.run_study(study, tmp_path, workers=1, report=False, quiet=True)
    assert set(run.results.query("metric == 'integrated_brier'")["status"]) == {"ok"}


def test_describe_datasets_lists_loaded_and_dropped_counts():
    assert describe_datasets(load_case_study("placeholder-class", {"factors.n": [19]}).outline) == [
        "Data: 31 samples of 31 subjects, 31 complete cases",
        "  rna: 3 features, 31 samples",
        "  classes: Negative 22, Positive 9",
        "  dropped from rna, samples: 9 (the outcome is missing)",
    ]
    directory = CASES_DIRECTORY / "follow-up-ends-on-one-day"
    printed = str(omikit.check_study(directory / "study.yaml", workers=1))
    assert "40 subjects" in printed
    assert f"{pd.read_csv(directory / 'surv.csv')['event'].sum()} events" in printed
