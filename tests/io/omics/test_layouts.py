"""Matrices with several header rows or sections, and the layouts of AnnData files."""

import numpy as np
import pandas as pd
import pytest

from omikit.errors import InputError


@pytest.fixture
def save_lines(tmp_path):
    """Return a function that writes lines to a CSV file and returns its name."""

    def save_lines(*lines):
        (tmp_path / "table.csv").write_text("\n".join(lines) + "\n")
        return "table.csv"

    return save_lines


def format_lines(frame):
    return frame.rename_axis("name").to_csv().splitlines()


@pytest.mark.parametrize(
    ("case", "cause"), [("mwtab-sections", "several tables"), ("olink-wide", "several header rows")]
)
def test_load_dataset_vendor_export_is_rejected_with_cause(load_case, case, cause):
    with pytest.raises(InputError, match=cause):
        load_case(case)


@pytest.mark.parametrize(
    "extra_rows",
    [["unit" + ",mg/l" * 12], [",mg/l" * 12], ["gene" + ",ABC,DEF" * 6, "panel" + ",one" * 12]],
)
def test_load_dataset_rows_that_describe_features_are_dropped(
    build_mechanism, frames, save_lines, extra_rows
):
    header, *body = format_lines(frames["rna"])
    mechanism = build_mechanism(rna=save_lines(header, *extra_rows, *body))
    assert mechanism.identity == build_mechanism().identity
    assert sum(mechanism.data.dropped.values()) == len(extra_rows)


def test_load_dataset_outcome_row_below_sample_ids_is_dropped(build_mechanism, frames, save_lines):
    header, *body = format_lines(frames["rna"].T)
    outcome_row = ",".join(["kind", *frames["outcome"]["kind"]])
    assert build_mechanism(rna=save_lines(header, outcome_row, *body)).identity == build_mechanism().identity


@pytest.mark.parametrize("position", [0, 1])
def test_load_dataset_group_row_beside_sample_ids_is_rejected(build_mechanism, frames, save_lines, position):
    lines = format_lines(frames["rna"].T)
    lines.insert(position, "group" + ",a,b" * 30)
    with pytest.raises(InputError, match="several header rows"):
        build_mechanism(rna=save_lines(*lines))


def test_load_dataset_merged_cells_above_sample_ids_are_a_title(build_mechanism, frames, save_lines):
    name = save_lines(",case" + "," * 30 + "control" + "," * 29, *format_lines(frames["rna"].T))
    assert build_mechanism(rna=name).identity == build_mechanism().identity


def test_load_dataset_first_sample_of_text_is_rejected(build_mechanism, frames, save_lines):
    header, _, *body = format_lines(frames["rna"])
    with pytest.raises(InputError, match="If such a row is a sample"):
        build_mechanism(rna=save_lines(header, "S-000" + ",<LOD" * 12, *body))


def test_load_dataset_concatenated_files_are_read(build_mechanism, frames, save_lines):
    lines = format_lines(frames["rna"][:25]) + format_lines(frames["rna"][25:])
    assert build_mechanism(rna=save_lines(*lines)).identity == build_mechanism().identity


@pytest.mark.parametrize("column_count", [3, 12, 15])
def test_load_dataset_second_table_is_rejected(build_mechanism, frames, save_lines, column_count):
    second_table = pd.DataFrame(np.ones((5, column_count))).add_prefix("qc")
    with pytest.raises(InputError, match="several tables: line 63"):
        build_mechanism(rna=save_lines(*format_lines(frames["rna"]), "", *format_lines(second_table)))


def test_load_dataset_second_table_of_same_features_is_rejected(build_mechanism, frames, save_lines):
    with pytest.raises(InputError, match="several tables: line 14"):
        build_mechanism(rna=save_lines(*format_lines(frames["rna"].T), *format_lines(2 * frames["rna"].T)))


def test_load_dataset_tables_side_by_side_are_rejected(build_mechanism, frames, save_lines):
    halves = zip(format_lines(frames["rna"][:30]), format_lines(frames["rna"][30:]), strict=True)
    with pytest.raises(InputError, match="side by side"):
        build_mechanism(rna=save_lines(*map(",".join, halves)))


def test_load_dataset_numeric_header_above_text_header_is_rejected(build_mechanism, frames, save_lines):
    header, *body = format_lines(frames["rna"].T)
    with pytest.raises(InputError, match="several header rows"):
        build_mechanism(rna=save_lines(header, "batch" + ",1,2" * 30, "type" + ",sample" * 60, *body))


@pytest.mark.parametrize("columns", [["id", "sex", "kind"], ["kind", "id", "sex"], ["id", "site", "arm"]])
def test_load_dataset_outcome_section_with_other_columns_is_rejected(
    build_mechanism, frames, save_lines, columns
):
    table = frames["outcome"].assign(sex="f", site="north", arm="placebo")
    sections = table[:30][["id", "kind", "sex"]], table[30:][columns]
    with pytest.raises(InputError, match="several tables: line 33"):
        build_mechanism(outcome=save_lines(*(section.to_csv(index=False) for section in sections)))


def test_load_dataset_summary_rows_are_no_plasmode_subjects(build_mechanism, frames, save_lines):
    name = save_lines(*format_lines(frames["rna"]), "", "LOD" + ",0.5" * 12)
    assert build_mechanism(None, rna=name).identity == build_mechanism(None).identity


def test_load_dataset_legacy_h5ad(load_case):
    data = load_case("h5ad-old-layout")
    assert data.x["rna"].shape == (40, 6)
    assert (data.classes, np.bincount(data.y).tolist()) == (["case", "control"], [20, 20])


def test_load_dataset_text_index_of_any_dtype_labels_rows(build_mechanism, frames):
    for dtype in (object, "str", "category", "string[pyarrow]", "large_string[pyarrow]"):
        rna = frames["rna"].assign(name=frames["rna"].index.astype(dtype)).reset_index(drop=True)
        assert build_mechanism(rna=rna).identity == build_mechanism().identity
