import math
import tracemalloc
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from omikit.core.outline import Layout
from omikit.design import diagnose
from omikit.study import load_study
from omikit.utils import resources
from tests.design.matrices import (
    EIGHT_ROWS,
    FIVE_FACTORS,
    compute_exact_rank,
    generate_matrices,
    make_outline,
    make_rows_design,
    make_two_level_factors,
)

CHECKS = ["coverage", "balance", "confounding", "feasibility", "redundancy", "comparability"]


def join_messages(diagnosis, check, severity=None):
    """Join the messages of ``check`` in ``diagnosis``, only those of ``severity`` if it is given."""
    return " ".join(
        f.message for f in diagnosis.findings if f.check == check and severity in (None, f.severity)
    )


def diagnose_rows(factors, rows, **options):
    """Diagnose the matrix of ``rows``, each a level of every one of ``factors``."""
    return diagnose(make_outline(factors, make_rows_design(factors, rows), **options))


def test_diagnose_passes_a_full_crossing_on_all_six_checks():
    diagnosis = diagnose(make_outline(make_two_level_factors(FIVE_FACTORS), strategies="ab"))
    assert [(f.check, f.severity) for f in diagnosis.findings] == [(check, "ok") for check in CHECKS]
    assert (diagnosis.resolution, diagnosis.word_lengths, diagnosis.aliases) == (None, [0] * 5, [])


def test_diagnose_lists_the_aliases_of_a_resolution_iii_fraction():
    diagnosis = diagnose_rows(make_two_level_factors("ABCDE"), EIGHT_ROWS)
    assert join_messages(diagnosis, "balance", "ok") and not diagnosis.confounded
    assert (diagnosis.resolution, diagnosis.word_lengths, diagnosis.next_size) == (3, [0, 0, 2, 1, 0], 16)
    main_effects = ["A = −C × E", "B = −D × E", "C = −A × E", "D = −B × E", "E = −A × C", "E = −B × D"]
    pairs = ["A × B = C × D", "A × C = B × D", "A × D = B × C"]
    assert [str(alias) for alias in diagnosis.aliases] == main_effects + pairs
    assert all(alias in join_messages(diagnosis, "confounding", "warning") for alias in main_effects)
    assert "16 rows" in join_messages(diagnosis, "confounding")
    assert diagnose(make_outline(make_two_level_factors("ABCDE"), {"fraction": 16})).aliases == []


@pytest.mark.parametrize(("n", "p"), [(("100", "400"), ("100", "1000")), (("150", "600"), ("200", "2000"))])
def test_diagnose_repairs_two_confounded_rows(n, p):
    diagnosis = diagnose_rows({"n": list(n), "features": list(p)}, zip(n, p, strict=True))
    assert diagnosis.confounded == [["n", "features"]]
    assert "only as bundles" in join_messages(diagnosis, "confounding", "warning")
    separate, interaction = diagnosis.repairs
    absent_rows = [{"n": n[0], "features": p[1]}, {"n": n[1], "features": p[0]}]
    assert (separate.rows, separate.alternatives, interaction.rows) == (
        absent_rows[:1],
        absent_rows[1:],
        absent_rows,
    )
    assert f"add 1 row: (n = {n[0]}, features = {p[1]})" in join_messages(diagnosis, "confounding")


def test_diagnose_repair_respects_exclusions_and_omits_crossed_factors():
    design = make_rows_design("AB", ["--", "++"]) | {"crossed": ["C"]}
    diagnosis = diagnose(
        make_outline(
            make_two_level_factors("ABC"), design, [{"when": {"A": "-", "B": "+"}, "reason": "absurd"}]
        )
    )
    assert diagnosis.repairs[0].rows == [{"A": "+", "B": "-"}] and not diagnosis.repairs[1].achieved
    assert "No permitted rows can also show" in join_messages(diagnosis, "confounding")
    assert "Reason: absurd." in join_messages(diagnosis, "feasibility")


def test_diagnose_reports_a_repair_search_that_was_not_exhaustive():
    factors = make_two_level_factors(f"f{i}" for i in range(18))
    rows = [["-"] * 18, ["+"] * 18]
    diagnosis = diagnose_rows(factors, rows)
    added = [list(row.values()) for row in diagnosis.repairs[0].rows]
    assert len(added) == 17 and compute_exact_rank(factors, rows + added, [[name] for name in factors]) == 19
    assert "not exhaustive" in join_messages(diagnosis, "confounding")


def test_diagnose_finds_plackett_burman_correlations_of_one_third():
    diagnosis = diagnose(make_outline(make_two_level_factors("ABCDEFGHJKL"), {"fraction": 12}))
    assert diagnosis.word_lengths[2] == pytest.approx(165 / 9)
    assert not any(alias.full for alias in diagnosis.aliases)
    assert [abs(a.correlation) for a in diagnosis.aliases if a.effect == ["A"]] == pytest.approx([1 / 3] * 45)


def test_diagnose_finds_main_effects_estimable_one_at_a_time():
    diagnosis = diagnose(make_outline(make_two_level_factors("ABC"), "one_at_a_time"))
    assert (diagnosis.resolution, diagnosis.confounded) == (1, [])
    assert [entry.effect for entry in diagnosis.inestimable] == [["A", "B"], ["A", "C"], ["B", "C"]]
    assert "warning" not in {f.severity for f in diagnosis.findings}


def test_diagnose_names_unused_levels_imbalance_and_duplicates():
    diagnosis = diagnose_rows({"A": ["x", "y", "z"], "B": ["-", "+"]}, ["x-", "x+", "y-", "x+"])
    assert "A = z" in join_messages(diagnosis, "coverage", "warning")
    assert "A (x: 2, y: 1)" in join_messages(diagnosis, "balance", "warning")
    assert "(A = x, B = +)" in join_messages(diagnosis, "redundancy", "warning")


def test_diagnose_warns_of_a_factor_that_changes_n_with_other_settings():
    levels = {"small": {"n": 50, "noise": 0, "r2": 0.4}, "large": {"n": 90, "noise": 1, "r2": 0.4}}
    diagnosis = diagnose(load_study({"factors": {"cohort": levels}}).outline)
    assert diagnosis.bundles == {"cohort": ["noise"]}
    assert "n together with noise" in join_messages(diagnosis, "confounding", "warning")


def test_diagnose_names_levels_with_equal_settings():
    levels = {"clean": {"noise": 0}, "noisy": {"noise": 1}, "default": {}}
    diagnosis = diagnose(load_study({"factors": {"n": [50, 90], "quality": levels}}).outline)
    (finding,) = (f for f in diagnosis.findings if f.check == "redundancy")
    assert finding.factors == ["quality"] and "clean and default" in finding.message


def test_diagnose_names_scenarios_with_equal_settings():
    outline = make_outline(
        make_two_level_factors("AB"), keys=lambda row: "same" if row["A"] == row["B"] else str(row)
    )
    assert "(A = -, B = -) and (A = +, B = +)" in join_messages(diagnose(outline), "redundancy", "warning")


def test_diagnose_accepts_a_table_without_factors():
    diagnosis = diagnose(make_outline({}, layout=Layout()))
    assert (diagnosis.resolution, diagnosis.word_lengths) == (None, [])
    assert [f.check for f in diagnosis.findings] == CHECKS


def test_diagnose_warns_of_a_strategy_without_some_scenarios():
    outline = make_outline(make_two_level_factors("A"), strategies="xy", layout=Layout())
    diagnosis = diagnose(outline, np.array([[True, True], [True, False]]))
    assert "y (1 of 2)" in join_messages(diagnosis, "comparability", "warning")


def test_diagnose_finds_resolution_iv_in_the_screening_example():
    outline = load_study(resources.get_resource_directory("params") / "screening.yaml").outline
    diagnosis = diagnose(outline)
    assert (len(outline.scenarios), outline.scenarios[-1].block, diagnosis.resolution) == (16, 8, 4)
    assert not any("n" in alias.effect + alias.other for alias in diagnosis.aliases)


@given(generate_matrices())
def test_diagnose_word_lengths_equal_squared_means_of_contrasts(matrix):
    factors, rows = matrix
    characters = [
        [
            np.exp(2j * np.pi * k * np.array([labels.index(row[f]) for row in rows]) / len(labels))
            for k in range(len(labels))
        ]
        for f, labels in enumerate(factors.values())
    ]
    expected = np.zeros(len(factors) + 1)
    for word in product(*map(enumerate, characters)):
        expected[sum(k > 0 for k, _ in word)] += (
            abs(math.prod(character for _, character in word).mean()) ** 2
        )
    assert diagnose_rows(factors, rows).word_lengths == pytest.approx(expected[1:])


@given(generate_matrices(), st.randoms())
def test_diagnose_ignores_row_order_and_labels(matrix, random):
    def extract_invariants(diagnosis):
        """Return the parts of ``diagnosis`` that depend on neither row order nor labels."""
        return (
            diagnosis.model_dump(
                include={"resolution", "word_lengths", "confounded", "unmatched", "next_size"}
            ),
            [(f.check, f.severity, f.factors) for f in diagnosis.findings],
            sorted((a.effect, a.other, a.full, round(abs(a.correlation), 6)) for a in diagnosis.aliases),
            [entry.effect for entry in diagnosis.inestimable],
            [len(repair.rows) for repair in diagnosis.repairs],
        )

    factors, rows = matrix
    names = [
        dict(zip(labels, random.sample(["NA", "+", "no"], 3), strict=False)) for labels in factors.values()
    ]
    renamed = [
        [new[level] for new, level in zip(names, row, strict=True)] for row in random.sample(rows, len(rows))
    ]
    declared = {name: sorted(new.values()) for name, new in zip(factors, names, strict=True)}
    assert extract_invariants(diagnose_rows(declared, renamed)) == extract_invariants(
        diagnose_rows(factors, rows)
    )


@settings(max_examples=60)
@given(generate_matrices())
def test_diagnose_estimability_and_repairs_agree_with_the_exact_rank(matrix):
    factors, rows = matrix
    diagnosis = diagnose_rows(factors, rows)
    main_effects = [(name,) for name in factors]

    def count_parameters(term):
        """Count the degrees of freedom of ``term``, a tuple of factor names."""
        return math.prod(len(factors[name]) - 1 for name in term)

    expected = [
        list(term)
        for term in [*main_effects, *combinations(factors, 2)]
        if compute_exact_rank(factors, rows, [*main_effects, term])
        - compute_exact_rank(factors, rows, set(main_effects) - {term})
        < count_parameters(term)
    ]
    assert sorted(entry.effect for entry in diagnosis.inestimable) == sorted(expected)
    assert len(diagnosis.repairs) == 2 * any(len(term) == 1 for term in expected)
    pairs = [pair for group in diagnosis.confounded for pair in combinations(group, 2)]
    for repair, terms in zip(diagnosis.repairs, (main_effects, main_effects + pairs), strict=False):
        added, full_rank = [tuple(row.values()) for row in repair.rows], 1 + sum(map(count_parameters, terms))
        assert (
            compute_exact_rank(factors, rows + added, terms)
            == full_rank
            == compute_exact_rank(factors, rows, terms) + len(added)
        )


def test_diagnose_uses_little_memory_for_ten_thousand_scenarios():
    factors = {name: list("012345") for name in "ABCDEF"}
    rows = np.array(np.unravel_index(np.random.default_rng(0).permutation(6**6)[:10_000], [6] * 6)).T
    outline = make_outline(factors, make_rows_design(factors, rows.tolist()))
    tracemalloc.start()
    diagnosis = diagnose(outline)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8 and diagnosis.examined == 2 and not diagnosis.inestimable
    assert sum(diagnosis.word_lengths) == pytest.approx(6**6 / 10_000 - 1)
