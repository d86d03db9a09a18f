"""A study whose levels of n have names."""


def test_section_gives_subject_counts_for_named_levels_of_n(workspace):
    workspace.write_study(factors={"n": {"small": {"n": 40}, "large": {"n": 80}}})
    section = workspace.run_study().overall
    assert set(section.results["n"]) == set(section.summary["n"]) == {40, 80}
