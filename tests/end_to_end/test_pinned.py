"""What must not move: the numbers of every shipped study, and a run as release 0.1 stored it."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import omikit
from omikit.plugins.r import list_installed_packages
from omikit.plugins.r.session import find_rscript

TESTS = Path(__file__).parents[1]
PARAMS = TESTS.parent / "params"


@pytest.mark.parametrize(
    "study", sorted(PARAMS.glob("*.yaml")) + sorted(PARAMS.glob("*/*.yaml")), ids=lambda p: p.stem
)
def test_run_study_matches_pinned_results(study, tmp_path):
    if ".R:" in study.read_text() and not (
        find_rscript() and {"glmnet", "ranger"} <= list_installed_packages(PARAMS).keys()
    ):
        pytest.skip("R is absent, or its package glmnet or ranger")
    run = omikit.run_study(study, tmp_path, set={"replicates": 2}, workers=1, report=False, quiet=True)
    name = "-".join(study.relative_to(PARAMS).with_suffix("").parts)
    for table in ("results", "reference"):
        pinned = pd.read_csv(TESTS / "data" / "pinned" / f"{name}.{table}.csv")
        actual = getattr(run, table)[pinned.columns]
        pd.testing.assert_frame_equal(actual, pinned, check_dtype=False, rtol=1e-6, atol=1e-9)


@pytest.fixture
def format_1(tmp_path):
    return shutil.copytree(TESTS / "data" / "formats" / "1", tmp_path / "study") / "runs" / "study"


def test_verify_accepts_format_1(format_1):
    actual = omikit.verify(format_1)
    assert actual, str(actual)
    assert actual.recomputed == 40


def test_run_study_extends_format_1_without_changes(format_1):
    before = pd.read_csv(format_1 / "results.csv")
    study = format_1.parents[1] / "study.yaml"
    run = omikit.run_study(study, set={"replicates": 13}, workers=1, report=False, quiet=True)
    assert run.computed == 16 and run.manifest.kept_over["mine"] == ["omikit"]
    after = pd.read_csv(format_1 / "results.csv")
    pd.testing.assert_frame_equal(after.query("replicate <= 12").reset_index(drop=True), before, rtol=1e-6)
    assert after["replicate"].max() == 13
    assert omikit.run_study(study, workers=1, report=False, quiet=True).computed == 0
    assert omikit.verify(format_1, samples=2)


def test_run_study_refits_edited_plugin_of_format_1(format_1):
    source = format_1.parents[1] / "mine.py"
    source.write_text(source.read_text().replace("0.25", "0.75"))
    assert (
        omikit.run_study(source.with_name("study.yaml"), workers=1, report=False, quiet=True).computed == 48
    )
