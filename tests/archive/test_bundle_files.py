"""A bundle holds the files that its study needs and those that the user includes, and lists them."""

import json
import shutil
import subprocess

import nbformat
import pytest

import omikit
from omikit.archive.modules import find_required_modules
from omikit.plugins import capture_plugin, isolate_plugins
from tests.archive.test_bundle import SMALL, extract_bundle, read_members, run, write_files

METHOD = """
def read_password():
    import config
    return config.PASSWORD

class Method:
    def fit(self, X, y):
        import shrinkage
        self.mean = shrinkage.FACTOR * y.mean()

    def predict(self, X):
        return self.mean + 0 * X["rna"][:, 0]
"""
FAILING_METHOD = "class Method:\n def fit(self, X, y): raise ValueError('text')\n def predict(self, X): pass"
IMAGE = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><desc>{}</desc></svg>'


def list_study_files(archive):
    return {name.removeprefix("study/") for name in read_members(archive) if name.startswith("study/")}


@pytest.fixture(scope="module")
def python_project(tmp_path_factory):
    project = tmp_path_factory.mktemp("python") / "project"
    cells = [
        nbformat.v4.new_code_cell('run = ""', metadata={"tags": ["parameters"]}),
        nbformat.v4.new_code_cell('open("qc.svg").close()', metadata={"tags": ["remove-cell"]}),
        nbformat.v4.new_markdown_cell("![The design.](design.svg)"),
    ]
    files = {
        "study.yaml": SMALL | {"strategies": ["method.py:Method"]},
        "method.py": METHOD,
        "config.py": 'PASSWORD = "SECRET"',
        "shrinkage.py": "FACTOR = 0.5",
        "notebooks/extra.ipynb": nbformat.writes(nbformat.v4.new_notebook(cells=cells)),
        "notebooks/qc.svg": IMAGE.format("SECRET"),
        "notebooks/design.svg": IMAGE.format(""),
        "public/a.csv": "1",
        "public/nested/b.csv": "2",
        "public/.env": "SECRET",
    }
    write_files(project, files)
    run(project / "study.yaml")
    return project


@pytest.fixture
def run_directory(python_project, tmp_path):
    return shutil.copytree(python_project, tmp_path / "project") / "runs/study"


def test_bundle_holds_and_lists_only_required_files(run_directory, capsys):
    archive = omikit.bundle(run_directory)
    expected = {"study.yaml", "method.py", "shrinkage.py", "notebooks/extra.ipynb", "notebooks/design.svg"}
    assert list_study_files(archive) == expected
    assert not any(b"SECRET" in content for content in read_members(archive).values())
    output = capsys.readouterr().out
    assert {line.removeprefix("  study/") for line in output.splitlines() if line[0] == " "} == expected
    assert "not seen in use: study/public/.env, study/public/a.csv and" in output


@pytest.mark.parametrize("private", [False, True])
def test_bundle_verifies_with_or_without_unused_module(run_directory, tmp_path, private):
    directory = extract_bundle(omikit.bundle(run_directory, private=private), tmp_path / "reader")
    assert (directory / "study/config.py").exists() == private
    assert omikit.verify(directory / "results", samples=1)


def test_bundle_includes_directory_without_private_files(run_directory, tmp_path):
    project = run_directory.parents[1]
    write_files(tmp_path, {"cohort.csv": "SECRET"})
    (project / "public/link.csv").symlink_to(tmp_path / "cohort.csv")
    default_names = list_study_files(omikit.bundle(run_directory))
    names = list_study_files(omikit.bundle(run_directory, include=[project]))
    assert names - default_names == {"public/a.csv", "public/nested/b.csv", "config.py", "notebooks/qc.svg"}


def test_bundle_includes_directory_beside_study(run_directory, tmp_path):
    write_files(tmp_path, {"mymethod/DESCRIPTION": "Package: mymethod"})
    names = list_study_files(omikit.bundle(run_directory, include=[tmp_path / "mymethod"]))
    assert {"mymethod/DESCRIPTION", "project/study.yaml"} <= names


@pytest.mark.parametrize("name", ["empty", "runs", "runs/study/store"])
def test_bundle_refuses_include_that_adds_nothing(run_directory, name):
    (path := run_directory.parents[1] / name).mkdir(exist_ok=True)
    with pytest.raises(omikit.InputError, match="adds no file"):
        omikit.bundle(run_directory, include=[path])


def test_bundle_clears_notebook_in_included_directory(run_directory):
    directory = run_directory.parents[1] / "public"
    cell = nbformat.v4.new_code_cell("1", outputs=[nbformat.v4.new_output("stream", text="SECRET")])
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), directory / "a.ipynb")
    assert (
        b"SECRET" not in read_members(omikit.bundle(run_directory, include=directory))["study/public/a.ipynb"]
    )


def test_bundle_refuses_damaged_notebook_in_included_directory(run_directory):
    directory = run_directory.parents[1] / "public"
    (directory / "a.ipynb").touch()
    with pytest.raises(omikit.InputError, match="not a Jupyter notebook"):
        omikit.bundle(run_directory, include=directory)


def test_bundle_removes_staging_directory_of_killed_process(run_directory):
    write_files(run_directory.parent, {".omikit-study.zip.tmp/zip": "SECRET"})
    archive = omikit.bundle(run_directory)
    assert set(run_directory.parent.iterdir()) == {run_directory, archive}


def test_bundle_refuses_error_text_once_data_appear(tmp_path):
    write_files(tmp_path, {"study.yaml": SMALL | {"strategies": ["m.py:Method"]}, "m.py": FAILING_METHOD})
    run_directory = run(tmp_path / "study.yaml")
    omikit.bundle(run_directory)
    write_files(tmp_path, {"cohort.h5": "SECRET"})
    with pytest.raises(omikit.InputError, match=r"may quote .*cohort\.h5"):
        omikit.bundle(run_directory)
    for path in (tmp_path / "cohort.h5", run_directory / "results.csv"):
        assert (
            b"ValueError: text"
            in read_members(omikit.bundle(run_directory, include=[path]))["results/results.csv"]
        )


def test_bundle_locks_linked_r_library_and_holds_profile(tmp_path, capsys):
    project, cache = tmp_path / "project", tmp_path / ".cache"
    files = {
        "tiny/DESCRIPTION": "Package: tiny\nVersion: 0.1\nImports: stats,\n  glmnet (>= 4.0)\n",
        "tiny/NAMESPACE": "export(middle)\n",
        "tiny/R/middle.R": "middle <- function(y) mean(y)\n",
        "project/.Rprofile": 'source("renv/activate.R")\n',
        "project/renv/activate.R": '.libPaths("renv/library")\n',
        "project/m.R": "mine <- function(X, y) list(predict = function(X) tiny::middle(y) + 0 * X$rna[, 1])",
        "project/study.yaml": SMALL | {"strategies": ["m.R:mine"]},
    }
    write_files(tmp_path, files)
    cache.mkdir()
    subprocess.run(["R", "CMD", "INSTALL", "-l", cache, tmp_path / "tiny"], check=True, capture_output=True)
    (project / "renv/library").mkdir()
    (project / "renv/library/tiny").symlink_to(cache / "tiny")
    archive = omikit.bundle(run(project / "study.yaml"))
    assert list_study_files(archive) == {"study.yaml", "m.R", ".Rprofile", "renv/activate.R"}
    packages = json.loads(read_members(archive)["renv.lock"])["Packages"]
    assert packages["tiny"] == {"Package": "tiny", "Version": "0.1", "Source": "unknown"}
    assert packages["glmnet"]["Repository"] == packages["Matrix"]["Repository"] == "CRAN"
    assert "stats" not in packages
    output = capsys.readouterr().out
    assert "no public source: tiny 0.1." in output and "left out" not in output.lower()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("pass", set()),
        ("load()", {"helper"}),
        ("globals()['lo' + 'ad']()", {"helper"}),
        ("from tools import deep", {"tools", "tools.deep", "helper"}),
        ("__import__('helper')", {"helper"}),
    ],
)
def test_find_required_modules_follows_references(tmp_path, body, expected):
    files = {
        "m.py": f"def load():\n import helper\ndef method():\n {body}",
        "helper.py": "",
        "tools/__init__.py": "",
        "tools/deep.py": "import helper",
    }
    write_files(tmp_path, files)
    with isolate_plugins():
        plugin = capture_plugin("m.py:method", tmp_path)
    assert find_required_modules(plugin) == {plugin.module, *expected}
