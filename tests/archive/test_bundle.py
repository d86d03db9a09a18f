"""A bundle repeats its run elsewhere, and shows neither subjects nor this machine."""

import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import nbformat
import pypandoc
import pytest
from bs4 import BeautifulSoup

import omikit
from omikit import InputError
from omikit.archive.readme import describe_columns
from omikit.plugins.r.session import find_rscript
from omikit.study.document import read_document
from omikit.utils import resources
from omikit.utils.hashing import hash_file

ODD = "a|b `c` <i>*d*</i> {{ 7 }}"
SMALL = {
    "replicates": 3,
    "settings": {"features": {"rna": 8}},
    "factors": {"n": [20]},
    "evaluation": {"test_subjects": 20},
    "strategies": ["early"],
}
METHOD = """
from pathlib import Path
import numpy as np
import pandas
import pypdf
from helper import SHIFT

class Mine:
    def fit(self, X, y):
        self.mean = y.mean() + SHIFT + float(Path("weights.txt").read_text().split()[1])
        __import__("warnings").warn(Path("weights.txt").read_text())

    def predict(self, X):
        return np.full(len(X["rna"]), self.mean)
"""
CELL = """
import omikit, os
from omikit.report import Table
report = omikit.supplement(run=run)
print("SEC" + "RET", os.getcwd())
Table(["a"], [[1]], "Mine.", name="mine")
"""


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(content if isinstance(content, str) else json.dumps(content))


def run(study, out=None, **options):
    return omikit.run_study(study, out, workers=1, quiet=True, **options).folder


def read_members(archive):
    with ZipFile(archive) as file:
        return {name.partition("/")[2]: file.read(name) for name in file.namelist()}


def extract_bundle(archive, directory):
    with ZipFile(archive) as file:
        file.extractall(directory)
        return directory / file.namelist()[0].partition("/")[0]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A plug-in outside the study's folder, with a helper and a data file; a notebook; --set; --out."""
    home = tmp_path_factory.mktemp("project")
    cells = [nbformat.v4.new_code_cell('run = ""', metadata={"tags": ["parameters"]})]
    cells.append(nbformat.v4.new_code_cell(CELL, outputs=[nbformat.v4.new_output("stream", text="SECRET")]))
    study = {
        "title": ODD,
        "factors": {"n": [20], ODD: {"low": {"noise": 0}, "high": {"noise": 1}}},
        "strategies": ["../code/mine.py:Mine", "early"],
        "design": {"rows": "rows.csv"},
    }
    files = {
        "code/mine.py": METHOD,
        "code/helper.py": "SHIFT = 1",
        "paper/study.yaml": SMALL | study,
        "paper/rows.csv": f"n,{ODD}\n20,low\n20,high\n",
        "paper/weights.txt": "SECRET 0.5",
        "paper/notes.txt": "SECRET",
        "paper/notebooks/extra.ipynb": nbformat.writes(nbformat.v4.new_notebook(cells=cells)),
        "paper/notebooks/scratch.ipynb": nbformat.writes(nbformat.v4.new_notebook(cells=cells[1:])),
    }
    write_files(home, files)
    return run(home / "paper/study.yaml", home / "out", set={"replicates": 4, "factors.n": [20]})


@pytest.fixture
def directory(original, tmp_path):
    return shutil.copytree(original.parent, tmp_path / "moved") / "out"


def test_bundle_reruns_elsewhere_with_bundled_wheel(directory, tmp_path):
    there = extract_bundle(
        omikit.bundle(directory, include=[directory.parent / "paper/weights.txt"]), tmp_path / "there"
    )
    shutil.rmtree(directory.parent)
    shutil.unpack_archive(next(there.glob("*.whl")), tmp_path / "site", "zip")
    commands = [line for line in (there / "README.md").read_text().splitlines() if line.startswith("omikit ")]
    assert commands == ["omikit verify results", "omikit run study/paper/study.yaml --out rerun"]
    for line in (*commands, "omikit bundle rerun"):
        done = subprocess.run(
            [sys.executable, "-m", *line.split()],
            cwd=there,
            env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
    for name in ("results.csv", "tables/paired.csv", "tables/mine.tex", "figures/overview.svg"):
        assert (there / "rerun" / name).read_bytes() == (there / "results" / name).read_bytes()
    wheel = next(there.glob("*.whl"))
    assert read_members(there / "rerun.zip")[wheel.name] == wheel.read_bytes()
    assert "\npypdf==" in (there / "requirements.txt").read_text()


def test_bundle_bytes_are_independent_of_location(original, directory, tmp_path):
    assert omikit.bundle(original, tmp_path / "a.zip").read_bytes() == omikit.bundle(directory).read_bytes()


def test_bundle_omits_data_and_paths_by_default(original, tmp_path):
    files = read_members(omikit.bundle(original, tmp_path / "a.zip"))
    wheel = read_members(io.BytesIO(next(files[name] for name in files if name.endswith(".whl"))))
    for name, content in (files | wheel).items():
        for secret in ("SECRET", original.parent, Path(omikit.__file__).parent, sys.prefix):
            assert str(secret).encode() not in content, name
    assert b"://" not in files["requirements.txt"]
    assert files["left-out.sha256"].decode().splitlines() == [
        f"{hash_file(original / 'problems.txt')}  results/problems.txt",
        f"{hash_file(original.parent / 'paper/weights.txt')}  study/paper/weights.txt",
    ]
    everything = read_members(omikit.bundle(original, tmp_path / "a.zip", private=True))
    assert {"results/problems.txt", "study/paper/weights.txt"} <= everything.keys()
    assert not any("notes" in name or "scratch" in name for name in everything)


def test_bundle_readme_describes_contents(directory):
    text = read_members(omikit.bundle(directory))["README.md"].decode()
    page = BeautifulSoup(pypandoc.convert_text(text, "html", "gfm", ["--wrap=none"]), "html.parser")
    rows = {row.td.text: row.find_all("td")[1].text for row in page.find_all("tr") if row.td}
    assert page.h1.text == ODD and ODD in rows and not page.find_all(["i", "em"])
    assert rows["tables/mine.tex"] == "study/paper/notebooks/extra.ipynb, cell 2"
    assert "the standard opening.ipynb" in next(rows[key] for key in rows if "overview.pdf" in key)
    assert "16 fits took" in text and "See the caption" not in text
    for path in (directory / "store").glob("effort-*"):
        path.unlink()
    assert b"were not recorded" in read_members(omikit.bundle(directory))["README.md"]


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("code/helper.py", "1", "2", "Mine changed after the run"),
        ("paper/weights.txt", "0.5", "0.6", "weights.txt changed"),
        ("paper/study.yaml", '"rna": 8', '"rna": 9', "study.yaml changed"),
        ("paper/rows.csv", "20,high\n", "", "matrix changed"),
        ("paper/notebooks/extra.ipynb", "Mine.", "Ours.", "report is outdated"),
        ("paper/notebooks/page.typ", "", "// A4", "report is outdated"),
        ("out/report.html", "<body", "<body ", "report is outdated"),
        ("out/results.csv", "early", "late", "results.csv is missing, or was changed"),
        ("out.zip", "", "mine", "nor an earlier bundle"),
    ],
)
def test_bundle_refuses_changed_input(directory, name, old, new, cause):
    (path := directory.parent / name).touch()
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    with pytest.raises(InputError, match=cause):
        omikit.bundle(directory)


def test_bundle_refuses_unrepeatable_run(workspace, tmp_path):
    def assert_refused(directory, cause):
        with pytest.raises(InputError, match=cause):
            omikit.bundle(directory)

    workspace.write_study(**SMALL)
    assert_refused(workspace.run_study().folder, "has no report")
    assert_refused(
        omikit.analyze(workspace.run_directory / "results.csv", tmp_path / "a", report=False).folder,
        "made elsewhere",
    )
    assert_refused(
        run(
            SMALL | {"metrics": [{"use": lambda y, prediction: 1.0, "name": "one", "direction": "lower"}]},
            tmp_path / "b",
            report=False,
        ),
        "Python session",
    )
    old = shutil.copytree(Path(__file__).parents[1] / "data" / "formats" / "1", tmp_path / "old")
    assert_refused(old / "runs/study", "version of omikit.* changed")
    write_files(tmp_path, {"mine.py": METHOD, "helper.py": "SHIFT = 1", "weights.txt": "SECRET 0.5"})
    workspace.write_study(**SMALL | {"strategies": [f"{tmp_path / 'mine.py'}:Mine"]})
    assert_refused(workspace.run_study().folder, "only this machine")
    workspace.write_study(**SMALL | {"strategies": ["mine.py:Mine"]})
    write_files(tmp_path, {"helper.py": f"SHIFT = 1  # {tmp_path}"})
    assert_refused(workspace.run_study().folder, "helper.py would show")


def test_bundle_omits_real_data_and_writes_mapping_as_file(tmp_path, monkeypatch):
    home = shutil.copytree(resources.get_resource_directory("params") / "own-data", tmp_path / "home")
    monkeypatch.chdir(home)
    directory = run(read_document(home / "study.yaml").content | {"replicates": 2}, tmp_path / "out")
    (home / "study.yaml").unlink()
    there = extract_bundle(omikit.bundle(directory), tmp_path / "there")
    assert [path.name for path in (there / "study").iterdir()] == ["study.yaml"]
    assert not omikit.verify(there / "results", samples=1)
    for line in (there / "left-out.sha256").read_text().splitlines():
        if (name := line.split()[1]).startswith("study/"):
            assert hash_file(Path(shutil.copy(home / Path(name).name, there / name))) == line.split()[0]
    assert omikit.verify(there / "results", samples=1)


@pytest.mark.skipif(not find_rscript(), reason="R is absent")
def test_bundle_holds_sourced_r_files(tmp_path):
    code = (
        'source("../lib/mean.R")\nmine <- function(X, y) list(predict = function(X) rep(m(y), nrow(X$rna)))'
    )
    files = {"mine.R": code, "../lib/mean.R": "m <- mean", "s.yaml": SMALL | {"strategies": ["mine.R:mine"]}}
    write_files(tmp_path / "home/paper", files)
    there = extract_bundle(omikit.bundle(run(tmp_path / "home/paper/s.yaml")), tmp_path / "there")
    shutil.rmtree(tmp_path / "home")
    assert "It also used R `" in (there / "README.md").read_text()
    assert omikit.verify(there / "results", samples=1)


@pytest.mark.parametrize(
    "study",
    [
        {"task": "inference", "factors": {"n": [40, 60]}, "replicates": 3},
        SMALL
        | {
            "settings": {"features": {"rna": 8}, "outcome": "binary"},
            "factors": {"n": [30], "p": {"a": {"noise": 0}, "b": {"noise": 1}}},
            "strategies": ["early", "late"],
            "metrics": [{"use": "m.py:level", "direction": {"near": 0.5}}, "auc"],
            "margin": 0.1,
        },
    ],
    ids=["estimates", "binary"],
)
def test_describe_columns_covers_every_column(study, tmp_path):
    write_files(
        tmp_path, {"study.yaml": study, "m.py": "def level(y, prediction):\n    return prediction.mean()"}
    )
    directory = run(tmp_path / "study.yaml")
    tables = {str(path): path for path in directory.rglob("*.csv")}
    described = describe_columns(tables, study["factors"], ())
    assert {(name, *files) for key, files in described.items() for name, text in key if not text} == set()
