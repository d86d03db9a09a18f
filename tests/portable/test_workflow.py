"""One study of real data with a plug-in, from its first run to a copy that git has converted."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

import omikit
from omikit.cache.store import Store

METHOD = '''
import numpy as np
import helper

class Method:
    """Predicts the mean, times β."""

    def __init__(self, shift):
        self.shift = shift

    def fit(self, X, y):
        print("β is", helper.BETA)
        self.value = helper.BETA * y.mean() + np.loadtxt(self.shift) + np.loadtxt("méthode/unnamed.txt")

    def predict(self, X):
        return np.full(len(X["rna"]), self.value)
'''
STUDY = r"""
title: Größe and β
replicates: 3
settings:
  data:
    modalities: {rna: 'data\rna.csv', protein: data/protein.csv}
    outcome: {file: data/outcome.csv, column: größe}
factors: {n: [20]}
evaluation: {test_subjects: 10}
strategies:
  - {name: mine, use: 'méthode\method.py:Method', shift: méthode/shift.txt}
  - early
"""


def run_command(directory, *words):
    done = subprocess.run([sys.executable, "-m", "omikit", *words], cwd=directory, capture_output=True)
    output = (done.stdout + done.stderr).decode(errors="replace")
    assert done.returncode == 0 and "Warning" not in output, output
    return output


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home, rng = tmp_path_factory.mktemp("first") / "my étude", np.random.default_rng(0)
    ids = pd.Index([f"s{number}" for number in range(40)], name="id")
    tables = {"rna": ["a", "b", "c"], "protein": ["d", "e"], "outcome": ["größe"]}
    files = {
        f"data/{name}.csv": pd.DataFrame(rng.normal(size=(40, len(columns))), ids, columns).to_csv()
        for name, columns in tables.items()
    }
    code = {"method.py": METHOD, "helper.py": "BETA = 1\n", "shift.txt": "0.5\n", "unnamed.txt": "0.25\n"}
    files |= {"study.yaml": STUDY} | {f"méthode/{name}": text for name, text in code.items()}
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(text.replace("\r\n", "\n").encode())
    run_command(home, "run", "study.yaml", "--workers", "1")
    return home


@pytest.fixture
def converted(home, tmp_path):
    """In another place, with every text file as git's autocrlf checks it out."""
    copy = shutil.copytree(home, tmp_path / "clone")
    for path in filter(lambda path: path.is_file(), copy.rglob("*")):
        if b"\0" not in (content := path.read_bytes()):
            path.write_bytes(content.replace(b"\n", b"\r\n"))
    return copy


def test_run_builds_report(home):
    run = omikit.Run.open(home / "runs" / "study")
    assert list(run.results.status) == ["ok"] * 6
    assert "Größe and β" in run.html.read_text("utf-8")
    assert "Größe" in PdfReader(run.pdf).pages[0].extract_text()


def test_run_stores_portable_paths(home):
    out = home / "runs" / "study"
    manifest = json.loads((out / "manifest.json").read_bytes())
    manifest["origin"].pop("text")  # as the user wrote it
    (store := Store(out / "store", print)).read_rows([])
    dependency_names = {
        dependency.name for revision in store.revisions.values() for dependency in revision.evidence
    }
    assert "méthode/unnamed.txt" in dependency_names
    ledger = json.loads((out / ".omikit.json").read_bytes())
    stored = [
        manifest["origin"],
        manifest["hashes"],
        manifest["study"]["data"],
        ledger,
        list(dependency_names),
    ]
    assert "\\" not in json.dumps(stored, ensure_ascii=False)
    texts = [content for path in out.rglob("*.*") if b"\0" not in (content := path.read_bytes())]
    assert len(texts) > 10 and not any(b"\r" in text for text in texts)


def test_verify_accepts_converted_copy(converted):
    out = converted / "runs" / "study"
    before = (out / "results.csv").read_bytes()
    result = omikit.verify(out)
    assert result and result.recomputed == 6, str(result)
    assert "6 reused, 0 to compute" in run_command(converted, "run", "study.yaml", "--workers", "1")
    assert (out / "results.csv").read_bytes() == before and not list(out.rglob("*edited*"))


def test_report_and_analyze_accept_converted_copy(converted):
    out = converted / "runs" / "study"
    (out / "report.pdf").unlink()
    assert omikit.build_report(out, workers=1).pdf.is_file() and not list(out.rglob("*edited*"))
    again = omikit.analyze(out / "results.csv", converted / "again", report=False)
    assert again.summary.equals(omikit.Run.open(out).summary)


@pytest.mark.parametrize("name", ["data/rna.csv", "méthode/helper.py", "runs/study/results.csv"])
def test_run_detects_edit_of_converted_copy(converted, name):
    (converted / name).write_bytes((converted / name).read_bytes() + b"\r\n")
    assert "changed after the run" in str(omikit.verify(converted / "runs" / "study", samples=1))


def test_bundle_verifies_elsewhere(home, tmp_path):
    archive = tmp_path / "bundle.zip"
    run_command(
        home, "bundle", "runs/study", "--out", str(archive), "--include", "data", "--include", "méthode"
    )
    shutil.unpack_archive(archive, tmp_path)
    assert "The run matches." in run_command(tmp_path / "study", "verify", "results")
