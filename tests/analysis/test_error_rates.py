"""A quick, seeded run of benchmarks/error_rates.py."""

import pytest
from scipy import stats

from benchmarks.error_rates import list_cases, measure_error_rate

REPORT_COUNT = 40
# The kinds whose wording the rule guarantees, each at one size of study.
SCENARIO_COUNTS = {"pairs": 16, "failures": 4, "equivalence": 4, "effects": 2, "targets": 4, "unpaired": 4}
CASES = [case for case in list_cases() if SCENARIO_COUNTS.get(case.kind) == case.scenario_count]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.kind}: {case.name}")
def test_measure_error_rate_is_within_monte_carlo_error_of_5_percent(case):
    limit = stats.binom.ppf(0.99, REPORT_COUNT, 0.05) / REPORT_COUNT
    assert measure_error_rate(case, 50, REPORT_COUNT) <= limit


def test_measure_error_rate_detects_splits_taken_as_independent():
    case = next(case for case in list_cases() if case.name == "Taken as independent")
    assert measure_error_rate(case, 50, REPORT_COUNT) > 0.3
