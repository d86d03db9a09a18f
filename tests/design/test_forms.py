import subprocess
import sys

import pytest

from omikit.design import MAX_SCENARIOS, build_design
from omikit.errors import InputError
from tests.design.matrices import EIGHT_ROWS, FIVE_FACTORS, make_two_level_factors

FACTORS = {"n": ["100", "400"], "dependence": ["0.2", "0.8"], "flag": ["NA", "no", "true"]}


def to_tuples(rows):
    """Return the levels of each of ``rows`` as a tuple."""
    return [tuple(row.values()) for row in rows]


def test_build_design_crosses_all_factors_by_default():
    rows, layout = build_design(make_two_level_factors(FIVE_FACTORS))
    assert (len(set(to_tuples(rows))), len(rows) * 3 * 100, layout.form) == (32, 9600, "full")
    assert len(build_design({"n": ["1", "2", "3"], **make_two_level_factors("dq")})[0]) == 12


def test_build_design_one_at_a_time_varies_each_factor_around_the_baseline():
    rows, layout = build_design(FACTORS, {"one_at_a_time": {"dependence": 0.80, "flag": "no"}})
    assert layout.baseline == {"n": "100", "dependence": "0.8", "flag": "no"}
    assert to_tuples(rows) == [
        ("100", "0.8", "no"),
        ("400", "0.8", "no"),
        ("100", "0.2", "no"),
        ("100", "0.8", "NA"),
        ("100", "0.8", "true"),
    ]


@pytest.mark.parametrize(
    ("form", "reduced_count"),
    [({"one_at_a_time": {}}, 4), ({"fraction": 6}, 6), ({"rows": [{"dependence": 0.2, "flag": True}]}, 1)],
)
def test_build_design_combines_crossed_factors_with_every_reduced_row(form, reduced_count):
    rows, layout = build_design(FACTORS, form | {"crossed": ["n"]})
    reduced_rows = {row[1:] for row in to_tuples(rows)}
    assert len(reduced_rows) == reduced_count and layout.crossed == ["n"]
    assert sorted(to_tuples(rows)) == sorted((n, *row) for n in FACTORS["n"] for row in reduced_rows)


@pytest.mark.parametrize(
    "content",
    [
        b"n,dependence,flag\n100,0.2,NA\n400,0.8,no\n100,0.8,true\n",
        b"\xef\xbb\xbfScenario, N ,Dependence,FLAG\r\n1, 100.0,0.20,NA \r\n"
        b"\r\n2,4e2,.8,No\r\n3,100,0.80,TRUE\r\n",
        b"flag;n;dependence\nNA;100;0,2\nno;400;0,8\ntrue;100;0,8",
        b'"","n","dependence","flag"\n"1",100,0.2,NA\n"2",400,0.8,"no"\n"3",100,0.8,TRUE\n',
    ],
)
def test_build_design_reads_csv_dialects_and_retyped_levels(tmp_path, content):
    (tmp_path / "matrix.csv").write_bytes(content)
    rows, _ = build_design(FACTORS, {"rows": "matrix.csv"}, None, tmp_path)
    assert to_tuples(rows) == [("100", "0.2", "NA"), ("400", "0.8", "no"), ("100", "0.8", "true")]


@pytest.mark.parametrize("minus", ["-", "−"])
def test_build_design_reads_plus_and_minus_as_labels(tmp_path, minus):
    lines = [
        ["Scenario", *FIVE_FACTORS],
        *([str(i), *row.replace("-", minus)] for i, row in enumerate(EIGHT_ROWS, 1)),
    ]
    (tmp_path / "m.csv").write_text("\n".join(map(",".join, lines)), encoding="utf-8")
    rows, _ = build_design(make_two_level_factors(FIVE_FACTORS), {"rows": "m.csv"}, None, tmp_path)
    assert ["".join(row) for row in to_tuples(rows)] == EIGHT_ROWS


def test_build_design_distinguishes_labels_that_differ_only_in_case():
    factors = {"kind": ["ab", "AB"]}
    assert to_tuples(build_design(factors, {"rows": [{"kind": "AB"}]})[0]) == [("AB",)]
    with pytest.raises(InputError, match="could be ab or AB"):
        build_design(factors, {"rows": [{"kind": "Ab"}]})


def test_build_design_keeps_a_duplicate_row_once_and_records_it():
    rows, layout = build_design({"n": ["1", "2"]}, {"rows": [{"n": 2}, {"n": 1}, {"n": 2.0}]})
    assert (to_tuples(rows), layout.duplicates) == ([("2",), ("1",)], [{"n": "2"}])


def test_build_design_removes_excluded_rows_and_records_the_reasons():
    rules = [
        {"when": {"n": 100, "flag": ["NA", "no"]}, "reason": "Too few."},
        {"when": {"n": 100, "dependence": 0.8}, "reason": "Unstable."},
    ]
    rows, layout = build_design(FACTORS, "full", rules)
    assert [row for row in to_tuples(rows) if row[0] == "100"] == [("100", "0.2", "true")]
    assert [(rule.removed, rule.reason) for rule in layout.excluded] == [(4, "Too few."), (1, "Unstable.")]


@pytest.mark.parametrize(
    ("design", "exclude", "key", "message"),
    [
        ("half", None, ("design",), "not a design"),
        ({"fractoin": 8}, None, ("design", "fractoin"), 'Did you mean "fraction"'),
        ({"fraction": 6, "rows": []}, None, ("design",), "exactly one"),
        ({"fraction": 0.5}, None, ("design", "fraction"), "integer"),
        ({"fraction": 6, "crossed": ["m"]}, None, ("design", "crossed"), "not a factor"),
        ({"fraction": 1, "crossed": list(FACTORS)}, None, ("design", "crossed"), "design: full"),
        ({"one_at_a_time": {"n": 200}}, None, ("design", "one_at_a_time", "n"), "not a level of n"),
        ({"rows": []}, None, ("design", "rows"), "no rows"),
        ({"rows": [{"dependence": 0.2, "flag": "no"}]}, None, ("design", "rows", 0), r"crossed: \[n\]"),
        ({"rows": [{"n": 100}], "crossed": ["n"]}, None, ("design", "rows", 0), "n is crossed"),
        ({"rows": "absent.csv"}, None, ("design", "rows"), "absent.csv"),
        ("full", [{"when": {"n": 100}}], ("exclude", 0), '"reason" is required'),
        ("full", [{"when": {"n": 100}, "reason": " "}], ("exclude", 0, "reason"), "at least 1"),
        ("full", [{"when": {"n": 1}, "reason": "r"}], ("exclude", 0, "when", "n"), "not a level"),
        ("full", [{"when": {"n": [100, 400]}, "reason": "r"}], ("exclude", 0, "when"), "last scenarios"),
    ],
)
def test_build_design_error_has_the_key_of_the_invalid_entry(tmp_path, design, exclude, key, message):
    with pytest.raises(InputError, match=message) as caught:
        build_design(FACTORS, design, exclude, tmp_path)
    assert caught.value.key == key


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("n,dependence,flag\n100,0.2,no\n300,0.2,no\n", 'line 3: "300" is not a level of n'),
        ("n,dependence,flag\n100,0.2,no\n400,,no\n", "line 3: no level of dependence"),
        ("n,dependance,flag\n100,0.2,no\n", 'Did you mean "dependence"'),
        ("n,N,dependence,flag\n100,400,0.2,no\n", "two columns for n"),
    ],
)
def test_build_design_error_names_the_invalid_line_or_column(tmp_path, content, message):
    (tmp_path / "m.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        build_design(FACTORS, {"rows": "m.csv"}, None, tmp_path)


@pytest.mark.parametrize("design", ["full", {"one_at_a_time": {}, "crossed": [f"f{i}" for i in range(39)]}])
def test_build_design_rejects_too_many_scenarios_without_enumerating_them(design):
    with pytest.raises(InputError, match=f"1,099,511,627,776 scenarios, and the limit is {MAX_SCENARIOS:,}"):
        build_design(make_two_level_factors(f"f{i}" for i in range(40)), design)


def test_import_of_design_loads_neither_pandas_nor_scipy():
    code = "import sys, omikit.design; print({'pandas', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
