"""A bundle's lock files name each package's source, and no credential or local path."""

import json

import pytest
from ruamel.yaml import YAML

from omikit.archive.conda import find_conda_packages, format_environment
from omikit.archive.renv import describe_package, format_lockfile

PACKAGE = {"Package": "tiny", "Version": "0.1"}
GITHUB = {"RemoteType": "github", "RemoteUsername": "lab", "RemoteRepo": "tiny", "RemoteSha": "0a1b"}
BIOCONDUCTOR = {"git_url": "https://git.bioconductor.org/packages/tiny", "git_branch": "RELEASE_3_18"}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"Repository": "CRAN"}, {"Source": "Repository", "Repository": "CRAN"}),
        ({"Repository": "RSPM", "RemoteType": "standard"}, {"Source": "Repository", "Repository": "CRAN"}),
        (
            {"Repository": "https://example.org"},
            {"Source": "Repository", "Repository": "https://example.org"},
        ),
        (BIOCONDUCTOR, {"Source": "Bioconductor"}),
        (GITHUB, {"Source": "GitHub", **GITHUB}),
        (
            {"RemoteType": "git2r", "RemoteUrl": "https://me:SECRET@example.org/tiny.git"},
            {"Source": "git", "RemoteType": "git", "RemoteUrl": "https://example.org/tiny.git"},
        ),
        ({"RemoteType": "local", "RemoteUrl": "/home/me/tiny", "Repository": "CRAN"}, {"Source": "unknown"}),
        ({"biocViews": "Software"}, {"Source": "unknown"}),
        ({"Repository": "internal"}, {"Source": "unknown"}),
    ],
)
def test_describe_package_infers_source(fields, expected):
    package = describe_package(PACKAGE | fields)
    assert package.source == expected
    assert bool(package.origin) == (expected["Source"] != "unknown")


def test_format_lockfile_records_bioconductor_release():
    lockfile = json.loads(format_lockfile("4.3.1", [describe_package(PACKAGE | BIOCONDUCTOR)]))
    assert (lockfile["R"]["Version"], lockfile["Bioconductor"]) == ("4.3.1", {"Version": "3.18"})


@pytest.mark.parametrize("channel", ["conda-forge", "https://example.org/t/SECRET/conda-forge/linux-64"])
def test_format_environment_uses_conda_names(tmp_path, channel):
    record = {"name": "typst-py", "version": "0.15.1", "channel": channel, "subdir": "linux-64"}
    record["files"] = ["lib/python3.14/site-packages/typst-0.15.1.dist-info/METADATA"]
    (tmp_path / "conda-meta").mkdir()
    (tmp_path / "conda-meta/typst-py.json").write_text(json.dumps(record))
    environment = YAML().load(format_environment([find_conda_packages(tmp_path)["typst"]]))
    assert environment["channels"] == ["conda-forge", "nodefaults"]
    assert environment["dependencies"][1:] == ["typst-py==0.15.1", "pip", {"pip": ["-r requirements.txt"]}]


def test_find_conda_packages_prefers_metapackage(tmp_path):
    (tmp_path / "conda-meta").mkdir()
    metadata_file = "lib/python3.14/site-packages/pyarrow-24.0.dist-info/METADATA"
    for name, files in {"pyarrow": [], "pyarrow-core": [metadata_file]}.items():
        record = {"name": name, "version": "24.0", "files": files}
        (tmp_path / f"conda-meta/{name}.json").write_text(json.dumps(record))
    assert find_conda_packages(tmp_path)["pyarrow"].name == "pyarrow"
