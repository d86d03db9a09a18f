"""Samples and features that are dropped, and losses that would change the study's question."""

import numpy as np
import pandas as pd
import pytest

from omikit.errors import InputError
from tests.io.omics.fixtures import CASES_DIRECTORY

SURVIVAL = {"time": "days", "event": "died"}
NORMAL_TISSUE = "normal tissue with a tumour's outcome"


def test_load_dataset_censored_subjects_without_time_are_rejected(load_case):
    with pytest.raises(InputError, match='all 60 censored subjects lack a positive time in "days_to_death"'):
        load_case("survivors-dropped")


def test_load_dataset_merged_time_columns_keep_censored_subjects(load_case):
    table = pd.read_csv(CASES_DIRECTORY / "survivors-dropped" / "clinical.tsv", sep="\t")
    table["days_to_death"] = table["days_to_death"].fillna(table["days_to_last_follow_up"])
    data = load_case("survivors-dropped", {"settings.data.outcome.file": table})
    assert (data.subject_count, data.y["event"].sum()) == (100, 40)


@pytest.mark.parametrize("marker", [np.nan, "'--", -1, 0])
@pytest.mark.parametrize(
    ("select_rows", "message"),
    [
        (lambda table: ~table["died"], "all 45 censored"),
        (lambda table: ~table["died"] & (table.index > 15), "33 of 45 censored"),
        (lambda table: table["died"], "all 15 subjects with an event"),
    ],
)
def test_load_dataset_missing_times_that_depend_on_status_are_rejected(
    build_mechanism, frames, marker, select_rows, message
):
    table = frames["outcome"]
    with pytest.raises(InputError, match=message):
        build_mechanism(
            SURVIVAL, outcome=table.assign(days=table["days"].astype(object).mask(select_rows(table), marker))
        )


def test_load_dataset_times_missing_at_random_are_dropped(build_mechanism, frames):
    table = frames["outcome"]
    for seed in range(10):
        is_missing = np.random.default_rng(seed).random(60) < 0.3
        data = build_mechanism(SURVIVAL, outcome=table.assign(days=table["days"].mask(is_missing))).data
        assert data.subject_count == 60 - is_missing.sum()


def test_load_dataset_empty_status_for_censored_subjects_is_rejected(build_mechanism, frames):
    status = frames["outcome"]["died"].map({True: "dead", False: ""})
    with pytest.raises(InputError, match="only events, and is missing for 45"):
        build_mechanism(SURVIVAL, outcome=frames["outcome"].assign(died=status))


def test_load_dataset_complete_cases_that_lose_a_class_are_rejected(build_mechanism, frames):
    with pytest.raises(InputError, match='10 of 12 samples with "kind" = z lack a modality'):
        build_mechanism(protein=frames["protein"][:50], complete_cases=True)


def test_load_dataset_complete_cases_that_lose_high_amounts_are_rejected(build_mechanism, frames):
    is_low = (frames["outcome"]["amount"] < 0.2).to_numpy()
    with pytest.raises(InputError, match='"amount" above its median lack a modality'):
        build_mechanism("amount", protein=frames["protein"][is_low], complete_cases=True)


def test_load_dataset_class_whose_ids_do_not_match_is_rejected(build_mechanism, frames):
    table = frames["outcome"]
    with pytest.raises(InputError, match='all 12 samples with "kind" = z are in no modality'):
        build_mechanism(outcome=table.assign(id=table["id"].mask(table["kind"] == "z", "C" + table["id"])))


def test_load_dataset_outcome_file_of_larger_collection_is_accepted(build_mechanism, frames):
    others = pd.DataFrame({"id": [f"Q{number}" for number in range(200)], "kind": "w"})
    table = pd.concat([frames["outcome"][["id", "kind"]], others], ignore_index=True)
    assert build_mechanism(outcome=table).data.classes == ["x", "y", "z"]


def test_load_dataset_listed_normal_tissue_is_dropped(load_case):
    data = load_case("normals-with-own-row")
    assert (len(data.subject_indices), data.dropped) == (40, {("mirna", "samples", NORMAL_TISSUE): 12})


def test_load_dataset_normal_tissue_is_kept_where_outcome_is_tissue(load_case):
    data = load_case("normals-with-own-row", {"settings.data.outcome.column": "sample_type"})
    assert (len(data.subject_indices), data.subject_count, data.normal_tissue_count) == (52, 40, 12)


@pytest.mark.parametrize(
    ("id_forms", "tissues"),
    [
        (["K{}_T", "K{}_N"], ["", ""]),
        (["K{}-Tumor", "K{}-Normal"], ["", ""]),
        (["A1{:02}", "A2{:02}"], ["Primary Tumor", "Solid Tissue Normal"]),
    ],
)
def test_load_dataset_normal_tissue_without_barcodes_is_dropped(
    build_mechanism, rename_samples, id_forms, tissues
):
    ids = [form.format(subject) for subject in range(30) for form in id_forms]
    data = build_mechanism(**rename_samples(ids, tissue=tissues * 30)).data
    assert data.x["rna"][:, 0].astype(int).tolist() == list(range(0, 60, 2))
    assert data.dropped["rna", "samples", NORMAL_TISSUE] == 30


def test_load_dataset_other_uses_of_normal_drop_nothing(build_mechanism, frames):
    covariates = {"subtype": ["Normal", "LumA"] * 30, "weight": ["normal", "obese", "low"] * 20}
    assert not build_mechanism(outcome=frames["outcome"].assign(**covariates)).data.dropped


def test_load_dataset_row_counter_case(load_case):
    data = load_case("row-counter-as-feature")
    assert data.feature_names["met"].tolist() == ["M0", "M1", "M2", "M3", "M4"]
    assert data.dropped["met", "features", "a row counter"] == 1


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize(
    ("name", "counter"),
    [
        ("v", np.arange(60)),
        ("v", np.arange(1060, 1000, -1)),
        ("v", np.arange(60) * 10),
        ("v", np.random.default_rng(0).permutation(60) + 1),
        ("v", np.sort(np.random.default_rng(0).permutation(90)[:60])),
        ("v", np.r_[1:31, 1:19, 1:13]),
        ("Unnamed: 0", np.random.default_rng(0).permutation(900)[:60]),
    ],
    ids=["from zero", "descending", "steps", "shuffled", "gaps", "restarts", "named"],
)
def test_load_dataset_row_counter_is_dropped(build_mechanism, frames, name, counter, transpose):
    rna = frames["rna"].assign(**{name: counter})
    assert build_mechanism(rna=rna.T if transpose else rna).identity == build_mechanism().identity


@pytest.mark.parametrize("kind", ["counts", "ranks", "ages"])
def test_load_dataset_integer_features_are_kept(build_mechanism, frames, kind):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.geomspace(0.1, 5000, 2000), (60, 2000))
    values = {
        "counts": counts,
        "ranks": counts.argsort(axis=0) + 1,
        "ages": np.c_[np.sort(rng.integers(30, 90, 60)), counts[:, -5:]],
    }[kind]
    rna = pd.DataFrame(values, frames["rna"].index).add_prefix("g")
    assert build_mechanism(rna=rna).features["rna"] == values.shape[1]


def test_load_dataset_escaped_marker_is_no_class(load_case):
    data = load_case("gdc-missing-marker")
    assert (data.classes, np.bincount(data.y).tolist()) == (["I", "II"], [50, 40])
    assert data.dropped["rna", "samples", "the outcome is missing"] == 10


def test_load_dataset_escaped_marker_is_missing_among_numbers(load_case):
    data = load_case("gdc-missing-marker", study="numeric.yaml")
    assert (data.subject_count, data.dropped["rna", "samples", "the outcome is missing"]) == (60, 40)


@pytest.mark.parametrize(
    "marker",
    ["'-", "---", "??", "*", "__", "[NA]", "<missing>", "(blank)", "n.d.", "N/D", "not_reported", "#VALUE!"],
)
def test_load_dataset_marker_is_no_class(build_mechanism, frames, marker):
    kind = frames["outcome"]["kind"].mask(np.arange(60) % 6 == 0, marker)
    data = build_mechanism(outcome=frames["outcome"].assign(kind=kind)).data
    assert (data.classes, data.subject_count) == (["x", "y", "z"], 50)


@pytest.mark.parametrize(
    "classes", [["+/+", "-/-"], ["(+)", "(-)"], ["HFD", "ND"], ["empty", "vector"], ["<", ">"], ["0", "99"]]
)
def test_load_dataset_class_that_resembles_marker_is_kept(build_mechanism, frames, classes):
    assert build_mechanism(outcome=frames["outcome"].assign(kind=classes * 30)).data.classes == classes


@pytest.mark.parametrize(("column", "code"), [("kind", -9), ("kind", 99), ("amount", -999), ("amount", 9999)])
def test_load_dataset_numeric_code_in_outcome_is_rejected(build_mechanism, frames, column, code):
    cells = frames["outcome"][column].astype(object).mask(np.arange(60) % 6 == 1, code)
    with pytest.raises(InputError, match=f'line 3, column "{column}": {code} is unlike'):
        build_mechanism(column, outcome=frames["outcome"].assign(**{column: cells}))


def test_load_dataset_numeric_code_in_matrix_is_rejected(build_mechanism, frames):
    frames["rna"].iloc[4, 2] = -999
    with pytest.raises(InputError, match='row "S-004", column "g2": -999 is unlike'):
        build_mechanism()


def test_load_dataset_largest_time_of_999_is_kept(build_mechanism, frames):
    frames["outcome"].loc[:1, "days"] = 999
    assert build_mechanism(SURVIVAL).data.y["time"].max() == 999
