"""Loading omics files and joining them by sample id."""

import json

import numpy as np
import pandas as pd
import pytest

from omikit.errors import InputError
from omikit.simulate.real import summarize_datasets

SURVIVAL = {"time": "days", "event": "died"}
WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, float_format="%.15g"),
    "a.txt": lambda frame, path: frame.to_csv(path, sep=" ", index_label=False),
    "a.tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t"),
    "b.csv": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
    "a.xlsx": lambda frame, path: frame.to_excel(path),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_load_dataset_ignores_row_order_orientation_and_format(build_mechanism, frames, tmp_path, name):
    expected = build_mechanism("amount").identity
    WRITERS[name](frames["outcome"].set_index("id")[::-1], tmp_path / f"y{name}")
    shuffled = frames["rna"].sample(frac=1, random_state=0)
    for frame in (shuffled, shuffled.T):
        WRITERS[name](frame, tmp_path / name)
        assert build_mechanism("amount", rna=name, outcome=f"y{name}").identity == expected


@pytest.mark.filterwarnings("ignore")
def test_load_dataset_reads_modalities_and_outcome_from_mudata(build_mechanism, frames, tmp_path):
    mudata, anndata = pytest.importorskip("mudata"), pytest.importorskip("anndata")
    from scipy.sparse import csr_matrix

    data = mudata.MuData(
        {name: anndata.AnnData(frames[name].astype("float32")) for name in ("rna", "protein")}
    )
    data["protein"].X = csr_matrix(data["protein"].X)
    data["rna"].obs["kind"] = frames["outcome"]["kind"].to_numpy()
    data.write(tmp_path / "d.h5mu")
    assert (
        build_mechanism(rna="d.h5mu", protein="d.h5mu#protein", outcome="d.h5mu").identity
        == build_mechanism().identity
    )


def test_load_dataset_edit_changes_identity_and_file_hash(build_mechanism, frames, tmp_path):
    mechanisms = []
    for increment in (0, 0.001):
        frames["rna"].iloc[5, 5] += increment
        frames["rna"].to_csv(tmp_path / "rna.csv")
        mechanisms.append(build_mechanism(rna="rna.csv"))
    assert mechanisms[0].identity != mechanisms[1].identity
    assert mechanisms[0].inputs["rna.csv"] != mechanisms[1].inputs["rna.csv"]


def test_load_dataset_matches_ids_altered_by_r_and_spreadsheets(build_mechanism, frames):
    padded = frames["rna"].rename(index=lambda label: label[2:]).add_prefix("X")
    mangled = frames["protein"].rename(index=lambda label: f"X{label[2:]}").T
    integers = frames["outcome"].assign(id=range(60))
    assert (
        build_mechanism(rna=padded, protein=mangled, outcome=integers).identity == build_mechanism().identity
    )
    dotted = frames["rna"].rename(index=lambda label: label.replace("-", "."))
    assert build_mechanism(rna=dotted).identity == build_mechanism().identity


def test_load_dataset_keeps_zero_padded_ids_of_one_file_distinct(build_mechanism, frames):
    names = dict(
        zip(frames["rna"].index, [f"{'0' * (index % 2)}{index // 2 + 1}" for index in range(60)], strict=True)
    )
    renamed = {name: frames[name].rename(index=names) for name in ("rna", "protein")}
    data = build_mechanism("amount", **renamed, outcome=frames["outcome"].replace({"id": names})).data
    assert data.subject_count == 60
    np.testing.assert_allclose(data.y, frames["outcome"]["amount"][data.x["rna"][:, 0].astype(int)], 1e-6)


def test_load_dataset_unmatched_ids_suggest_working_pattern(build_mechanism, frames):
    longer = frames["rna"].rename(index=lambda label: f"{label}_rna")
    with pytest.raises(InputError, match=r'"S-000".*"S-000_rna".*id_pattern: \'\^\(\.\{5\}\)\''):
        build_mechanism(rna=longer)
    assert build_mechanism(rna=longer, id_pattern="^(.{5})").identity == build_mechanism().identity


def test_load_dataset_ambiguous_orientation_requires_features_in(build_mechanism, frames):
    square = pd.DataFrame(np.random.default_rng(0).random((60, 60)), frames["rna"].index, frames["rna"].index)
    with pytest.raises(InputError, match="features_in"):
        build_mechanism(rna=square)
    mechanism = build_mechanism(rna={"file": square, "features_in": "rows"})
    np.testing.assert_allclose(mechanism.data.x["rna"], square.T, 1e-6)


def test_load_dataset_numbered_features_are_not_samples(build_mechanism, frames):
    numbered = {
        "outcome": frames["outcome"].assign(id=range(1, 61)),
        "protein": frames["protein"].set_axis(range(1, 61)),
    }
    unnamed = frames["rna"].set_axis(range(1, 13), axis=1)
    with pytest.raises(InputError, match="only count up"):
        build_mechanism(rna=unnamed, **numbered)
    assert (
        build_mechanism(rna=unnamed.set_axis(range(1, 61)), **numbered).identity == build_mechanism().identity
    )


def test_load_dataset_without_outcome_orients_by_other_modalities(build_mechanism, frames):
    assert build_mechanism(None, rna=frames["rna"].T).identity == build_mechanism(None).identity
    with pytest.raises(InputError, match="features_in"):
        build_mechanism(None, protein=frames["rna"] + 1)
    with pytest.raises(InputError, match="ids do not match"):
        build_mechanism(None, protein=frames["protein"].rename(index=lambda label: f"other{label}"))


def test_load_dataset_keeps_incomplete_subjects_and_counts_drops(build_mechanism, frames):
    rna = frames["rna"].assign(empty=np.nan, kind=frames["outcome"]["kind"].to_numpy())
    outcome = frames["outcome"][2:].copy()
    outcome.loc[[2, 3, 4], "kind"] = ["NA", "", "[Not Available]"]
    overrides = {"rna": rna, "protein": frames["protein"].drop(rna.index[5::6]), "outcome": outcome}
    data = build_mechanism(**overrides).data
    assert (data.subject_count, data.x["rna"].shape) == (55, (55, 12))
    assert np.isnan(data.x["protein"]).all(axis=1).sum() == 10
    assert {
        (noun, reason): count for (source, noun, reason), count in data.dropped.items() if source == "rna"
    } == {
        ("samples", "not in the outcome file"): 2,
        ("samples", "the outcome is missing"): 3,
        ("features", "every value is missing"): 1,
        ("features", "a copy of the outcome"): 1,
    }
    assert build_mechanism(**overrides, complete_cases=True).data.subject_count == 45


def test_load_dataset_drops_outcome_columns_of_modality(build_mechanism, frames):
    outcome = frames["outcome"].set_index("id")
    leaky = frames["rna"].join(outcome[["days", "died"]])
    assert build_mechanism(SURVIVAL, rna=leaky).identity == build_mechanism(SURVIVAL).identity
    assert build_mechanism("amount", rna=frames["rna"].rename(columns={"g3": "amount"})).features["rna"] == 12


def test_load_dataset_joins_barcodes_to_patient_row(build_mechanism, frames):
    barcodes = [f"TCGA-AB-{index // 2:04}-{'01A' if index % 2 else '06A'}" for index in range(60)]
    clinical = frames["outcome"][::2].assign(id=[barcode[:12] for barcode in barcodes[::2]])
    modalities = {name: frames[name].set_axis(barcodes) for name in ("rna", "protein")}
    data = build_mechanism(SURVIVAL, **modalities, outcome=clinical).data
    assert (data.subject_indices.tolist(), data.normal_tissue_count) == (
        [index // 2 for index in range(60)],
        0,
    )
    assert data.y["time"].tolist() == np.repeat(clinical["days"], 2).tolist()


@pytest.mark.parametrize("codes", [(0, 1), ("Alive", "Dead"), ("0:LIVING", "1:DECEASED"), (0.0, 1.0)])
def test_load_dataset_decodes_usual_event_codes(build_mechanism, frames, codes):
    coded = frames["outcome"].assign(died=np.array(codes)[frames["outcome"]["died"].astype(int)])
    assert build_mechanism(SURVIVAL, outcome=coded).identity == build_mechanism(SURVIVAL).identity


def test_load_dataset_other_event_codes_require_event_value(build_mechanism, frames):
    coded = frames["outcome"].assign(died=frames["outcome"]["died"] + 1)
    with pytest.raises(InputError, match="event_value"):
        build_mechanism(SURVIVAL, outcome=coded)
    assert (
        build_mechanism(SURVIVAL | {"event_value": 2}, outcome=coded).identity
        == build_mechanism(SURVIVAL).identity
    )


@pytest.mark.parametrize("classes", [["+", "-"], ["drug", "None"], ["2", "10"], ["a", "b", "c"]])
def test_load_dataset_codes_classes_in_natural_order(build_mechanism, frames, classes):
    mechanism = build_mechanism(outcome=frames["outcome"].assign(kind=np.resize(classes[::-1], 60)))
    assert (mechanism.data.classes, mechanism.data.y[0]) == (classes, len(classes) - 1)
    assert mechanism.outcome == ("binary" if len(classes) == 2 else "multiclass")


def replace_cell(frame, row, column, cell):
    frame = frame.astype(object)
    frame.iloc[row, column] = cell
    return frame


@pytest.mark.parametrize(
    ("make_overrides", "message"),
    [
        (
            lambda frames: {"rna": replace_cell(frames["rna"], 4, 2, "<LOD")},
            'row "S-004", column "g2": "<LOD" is not a',
        ),
        (lambda frames: {"rna": replace_cell(frames["rna"].T, 2, 4, "<LOD")}, 'row "g2", column "S-004"'),
        (
            lambda frames: {"rna": replace_cell(frames["rna"], 4, 2, -np.inf)},
            'row "S-004", column "g2": .* infinite',
        ),
        (
            lambda frames: {"rna": pd.concat([frames["rna"], frames["rna"][:1]])},
            '"S-000" occurs more than once',
        ),
        (lambda frames: {"rna": frames["rna"].T.round().reset_index(drop=True)}, "column of feature names"),
        (lambda frames: {"id_pattern": "^(.{4})"}, 'makes one id of "S-000" and "S-001"'),
        (lambda frames: {"id_pattern": "(["}, "not a regular expression"),
        (lambda frames: {"subject_pattern": r"^(P\d+)"}, "matches no id"),
        (lambda frames: {"outcome": replace_cell(frames["outcome"], 59, 0, "S-000")}, "lines 2 and 61 give"),
        (
            lambda frames: {"outcome": replace_cell(frames["outcome"], 0, 2, "xxx").replace("x", "XXX")},
            "looks like",
        ),
        (lambda frames: {"outcome": frames["outcome"].assign(kind=np.arange(60) % 3)}, "classes or amounts"),
        (lambda frames: {"settings": {"outcome": "binary"}}, "3 different values"),
        (lambda frames: {"settings": {"outcome": "survival"}}, "needs `time` and `event`"),
        (lambda frames: {"target": "kinds"}, 'Did you mean "kind"'),
        (lambda frames: {"settings": {"r2": 0.3}}, "no effect on a real outcome"),
        (lambda frames: {"target": None, "settings": {"dependence": 0.3}}, "no effect on real features"),
        (lambda frames: {"settings": {"n": 51}}, "largest n that the data can supply is 50"),
        (lambda frames: {"evaluation": {}}, r"test_subjects: 15.*at most 45"),
        (lambda frames: {"evaluation": {"test_subjects": 9, "test_set": "fixed"}}, "fixed test set"),
    ],
)
def test_load_dataset_invalid_input_error_names_cause(build_mechanism, frames, make_overrides, message):
    with pytest.raises(InputError, match=message):
        build_mechanism(**make_overrides(frames))


def test_summarize_dataset_has_counts_but_no_id_or_directory(build_mechanism, frames, tmp_path):
    frames["protein"][:45].to_csv(tmp_path / "protein.csv")
    mechanism = build_mechanism(protein=tmp_path / "protein.csv", outcome=frames["outcome"][:-10])
    (summary,) = summarize_datasets([mechanism])
    assert list(summary.modalities[0].model_dump().values()) == ["protein", "protein.csv", 45, 45, 7, 0, 0, 0]
    assert summary.overlap == [(["protein", "rna"], 45), (["rna"], 5)]
    assert (summary.sizes, summary.complete, summary.subjects) == ([20], 45, 50)
    assert summary.dropped == [("rna", "samples", "not in the outcome file", 10)]
    published = summary.model_dump_json() + json.dumps(
        [mechanism.settings, mechanism.inputs, mechanism.identity]
    )
    assert "S-0" not in published
    assert tmp_path.name not in published
