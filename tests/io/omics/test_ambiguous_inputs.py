"""Inputs that could silently give incorrect results: grouping by subject, joins and outcome leaks."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from omikit.errors import InputError
from omikit.simulate.real import summarize_datasets
from omikit.utils.caching import LastValueCache

SURVIVAL = {"time": "days", "event": "died"}
PATIENTS = [f"TCGA-AB-{index:04}" for index in range(60)]
UNEVEN_GROUPS = np.repeat(np.arange(24), [1, 2, 3, 4] * 6)


def get_original_rows(data, name):
    return data.x[name][:, 0].astype(int).tolist()


@pytest.mark.parametrize(
    "column",
    [
        {"Donor": np.arange(60) // 15},
        {"origin": [f"K{index}" for index in UNEVEN_GROUPS]},
        {"x": np.arange(60) % 30},
        {"x": 100 + UNEVEN_GROUPS},
    ],
    ids=["by name", "codes", "pairs of numbers", "numbers that agree on the outcome"],
)
def test_load_dataset_grouping_covariate_requires_subject(build_mechanism, frames, column):
    ((name, cells),) = column.items()
    outcome = frames["outcome"].assign(**column, kind=np.array(["x", "y"])[UNEVEN_GROUPS % 2])
    with pytest.raises(InputError, match=f'subject: "{name}"'):
        build_mechanism(outcome=outcome)
    small_study = {"settings": {"n": 2}, "evaluation": {"test_subjects": 2}, "outcome": outcome}
    assert build_mechanism(
        {"column": "kind", "subject": name}, **small_study
    ).data.subject_indices.tolist() == [*pd.factorize(np.array(cells))[0]]
    assert build_mechanism({"column": "kind", "subject": None}, **small_study).data.subject_count == 60


def test_load_dataset_ordinary_covariates_are_not_subjects(build_mechanism, frames):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        covariates = {
            "age": rng.integers(40, 80, 60),
            "bmi": rng.normal(25, 2, 60).round(1),
            "stage": rng.choice(["I", "IIA", "IIB", "IIIA", "IIIB", "IV"], 60),
            "batch_id": np.arange(60) // 12,
            "date": [f"2020-01-{day:02}" for day in rng.integers(1, 29, 60)],
            "case": rng.integers(2, size=60),
        }
        for target in ("kind", "amount", SURVIVAL):
            assert (
                build_mechanism(target, outcome=frames["outcome"].assign(**covariates)).data.subject_count
                == 60
            )


def test_load_dataset_rejects_patient_column_in_modality(build_mechanism, frames):
    rna = frames["rna"].rename_axis("sample").assign(patient=np.arange(60) // 2)
    with pytest.raises(InputError, match='"patient" groups samples'):
        build_mechanism(rna=rna)


def test_load_dataset_subject_pattern_must_match_every_id(build_mechanism):
    with pytest.raises(InputError, match=r"only some ids, and misses 10.*S-05"):
        build_mechanism(subject_pattern=r"^(S-0[0-4])")


@pytest.mark.parametrize(
    "suffixes", [("-01A-11R", "-01A-21D"), ("-01A", "-01"), ("-01", "-01A-11R"), ("-01A", "")]
)
def test_load_dataset_joins_barcodes_of_any_length(build_mechanism, frames, suffixes):
    modalities = {
        name: frames[name].set_axis([patient + suffix for patient in PATIENTS])
        for name, suffix in zip(frames, suffixes, strict=False)
    }
    assert (
        build_mechanism(**modalities, outcome=frames["outcome"].assign(id=PATIENTS)).identity
        == build_mechanism().identity
    )
    assert build_mechanism(None, **modalities).identity == build_mechanism(None).identity


def test_load_dataset_rejects_shared_subjects_without_shared_samples(build_mechanism, frames):
    modalities = {name: frames[name].add_suffix(f"_{name}", axis=0) for name in ("rna", "protein")}
    with pytest.raises(InputError, match="add id_pattern"):
        build_mechanism(**modalities, subject_pattern="^(.*)_")


@pytest.mark.parametrize("pattern", [None, "^(.{12})"])
def test_load_dataset_normal_tissue_does_not_inherit_patient_outcome(build_mechanism, frames, pattern):
    barcodes = [f"{PATIENTS[index // 2]}-{'01A' if index % 2 else '11A'}" for index in range(60)]
    modalities = {name: frames[name].set_axis(barcodes) for name in ("rna", "protein")}
    data = build_mechanism(
        **modalities, outcome=frames["outcome"][::2].assign(id=PATIENTS[:30]), id_pattern=pattern
    ).data
    assert get_original_rows(data, "rna") == list(range(1, 60, 2))
    assert data.dropped["rna", "samples", "normal tissue with no outcome of its own"] == 30


def test_load_dataset_sample_table_labels_only_listed_samples(build_mechanism, frames):
    barcodes = [f"{PATIENTS[index // 2]}-{'01A' if index % 2 else '06A'}" for index in range(60)]
    modalities = {name: frames[name].set_axis(barcodes) for name in ("rna", "protein")}
    table = frames["outcome"][::2].assign(
        id=PATIENTS[:30], SAMPLE_ID=[barcode[:15] for barcode in barcodes[1::2]]
    )
    assert get_original_rows(build_mechanism(**modalities, outcome=table).data, "rna") == list(
        range(1, 60, 2)
    )


@pytest.mark.parametrize("name", ["censored", "CNSR", "os_censor"])
def test_load_dataset_censoring_column_requires_event_value(build_mechanism, frames, name):
    died = frames["outcome"]["died"]
    target = {"time": "days", "event": name}
    flags = frames["outcome"].assign(**{name: 1 - died})
    with pytest.raises(InputError, match=r"marks censoring.*event_value"):
        build_mechanism(target, outcome=flags)
    words = flags.assign(**{name: died.map({True: "Dead", False: "Alive"})})
    assert (
        build_mechanism(target | {"event_value": 0}, outcome=flags).identity
        == build_mechanism(SURVIVAL).identity
    )
    assert build_mechanism(target, outcome=words).identity == build_mechanism(SURVIVAL).identity


@pytest.mark.parametrize(
    ("target", "recode"),
    [
        ("kind", lambda y: y["kind"].map({"x": 5, "y": 1, "z": 3})),
        ("kind", lambda y: (y["kind"] == "y").where(y.index > 3).astype(float)),
        ("kind", lambda y: y["kind"].map({"x": "low", "y": "high", "z": "none"})),
        ("amount", lambda y: np.exp(-y["amount"]).round(2)),
        ("amount", lambda y: y["amount"] > 0),
        (SURVIVAL, lambda y: (y["days"] / 30.4).round(1)),
        (SURVIVAL, lambda y: 2 - y["died"]),
    ],
)
def test_load_dataset_drops_recoded_outcome(build_mechanism, frames, target, recode):
    mechanism = build_mechanism(target, rna=frames["rna"].assign(v7=recode(frames["outcome"]).to_numpy()))
    assert mechanism.identity == build_mechanism(target).identity
    assert mechanism.data.dropped["rna", "features", "a copy of the outcome"]


@pytest.mark.parametrize("target", ["kind", "amount", SURVIVAL])
def test_load_dataset_keeps_rare_mutations_and_strong_markers(build_mechanism, frames, target):
    rng = np.random.default_rng(0)
    rna = pd.DataFrame(np.c_[np.eye(60), rng.random((60, 3000)) < 0.1], frames["rna"].index).add_prefix("m")
    rna = rna.assign(marker=rng.normal(size=60) + 50 * (frames["outcome"]["kind"] == "x").to_numpy())
    assert build_mechanism(target, rna=rna).features["rna"] == 3061


def test_load_dataset_without_outcome_drops_annotation_columns(build_mechanism, frames):
    notes = {"Start": 5, "Length": 900, "log2FC": np.inf, "Chr": "chr1"}
    modalities = {name: frames[name].T.assign(**notes) for name in ("rna", "protein")}
    assert build_mechanism(None, **modalities).identity == build_mechanism(None).identity


def test_load_dataset_none_is_category_and_placeholder_is_missing(build_mechanism, frames, tmp_path):
    smoking = np.resize(["none", "daily", "Not Reported"], 60)
    frames["rna"].assign(smoking=smoking).to_csv(tmp_path / "rna.csv")
    np.testing.assert_array_equal(
        build_mechanism(rna="rna.csv").data.x["rna"][:3, -2:], [[0, 1], [1, 0], [np.nan] * 2]
    )


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["Male", "male"], "looks like"),
        ([f"name{index}" for index in range(60)], "delete it"),
        (["low", "low", 1], "not a"),
    ],
)
def test_load_dataset_rejects_non_categorical_text(build_mechanism, frames, cells, message):
    with pytest.raises(InputError, match=message):
        build_mechanism(rna=frames["rna"].assign(note=np.resize(np.array(cells, object), 60)))


def test_load_dataset_rejects_formula_without_value(build_mechanism, frames, tmp_path):
    frames["rna"].mask(frames["rna"] > 60).assign(gap=np.nan).to_excel(tmp_path / "rna.xlsx")
    assert build_mechanism(rna="rna.xlsx").identity == build_mechanism().identity
    workbook = openpyxl.load_workbook(tmp_path / "rna.xlsx")
    workbook.active["C5"] = "=B5*2"
    workbook.save(tmp_path / "rna.xlsx")
    with pytest.raises(InputError, match="C5 holds a formula"):
        build_mechanism(rna="rna.xlsx")


@pytest.mark.filterwarnings("ignore")
def test_load_dataset_conflicting_mudata_outcomes_require_modality_prefix(build_mechanism, frames, tmp_path):
    import anndata
    import mudata

    data = mudata.MuData({name: anndata.AnnData(frames[name]) for name in ("rna", "protein")})
    data["rna"].obs["kind"], data["protein"].obs["kind"] = frames["outcome"]["kind"].to_numpy(), "x"
    data.write(tmp_path / "d.h5mu")
    with pytest.raises(InputError, match='"rna:kind"'):
        build_mechanism(outcome="d.h5mu")
    assert build_mechanism("rna:kind", outcome="d.h5mu").identity == build_mechanism().identity


def test_identity_changes_only_if_ties_move_horizon(build_mechanism, frames):
    tied = build_mechanism(
        SURVIVAL, outcome=frames["outcome"].assign(days=frames["outcome"]["days"].clip(upper=400))
    )
    assert tied.draw_sample(1, 1, LastValueCache()).times[-1] < 400
    assert (build_mechanism(SURVIVAL).identity[-1], tied.identity[-1]) == (None, "stepped")


def test_summarize_dataset_hides_label_of_rare_class(build_mechanism, frames):
    kind = ["rare"] * 2 + ["few"] * 3 + ["usual"] * 55
    (summary,) = summarize_datasets([build_mechanism(outcome=frames["outcome"].assign(kind=kind))])
    assert summary.classes == {"few": 3, "(class 1)": 2, "usual": 55}
