"""Writes ``renv.lock``: the version and the source of each R package that a study needs."""

import json
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from email.parser import HeaderParser
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit, urlunsplit

from omikit.errors import OmikitError
from omikit.plugins.r.session import find_rscript

CRAN_URL = "https://cloud.r-project.org"
_CRAN_NAMES = ("CRAN", "RSPM", "PPM", "P3M")  # the last three are Posit's builds of CRAN
_HOSTED_REMOTES = {"github": "GitHub", "gitlab": "GitLab", "bitbucket": "Bitbucket"}
_HOSTED_FIELDS = ("RemoteHost", "RemoteUsername", "RemoteRepo", "RemoteSubdir", "RemoteRef", "RemoteSha")
_URL_REMOTES = {"git": "git", "git2r": "git", "xgit": "git", "url": "URL"}


@dataclass(frozen=True)
class RPackage:
    """An installed R package. ``source`` holds renv's fields, and ``origin`` says the same for a reader."""

    name: str
    version: str
    source: Mapping[str, str]
    origin: str = ""  # empty if the package has no public source
    bioconductor_release: str = ""


def find_r_packages(versions: Mapping[str, str], study_directory: Path) -> list[RPackage]:
    """Return the packages in ``versions`` and those that installing them needs, except R's base packages.

    ``versions`` maps names to versions. R looks them up as it does when it starts in ``study_directory``.
    """
    libraries = _list_libraries(study_directory)
    pending, visited, packages = list(versions), {"R"}, []
    while pending:
        name = pending.pop()
        if name in visited:
            continue
        visited.add(name)
        path = next(filter(Path.is_file, (library / name / "DESCRIPTION" for library in libraries)), None)
        if path is None:
            if name in versions:
                packages.append(describe_package({"Package": name, "Version": versions[name]}))
            continue
        fields = dict(HeaderParser().parsestr(path.read_text("utf-8", "replace")))
        if fields.get("Priority") != "base":
            packages.append(describe_package(fields))
            requirements = ",".join(fields.get(key, "") for key in ("Depends", "Imports", "LinkingTo"))
            pending += re.findall(r"(?:^|,)\s*([\w.]+)", requirements)
    return sorted(packages, key=lambda package: package.name)


def describe_package(fields: Mapping[str, str]) -> RPackage:
    """Infer a package's source from the ``fields`` of its DESCRIPTION file, as ``renv::snapshot`` does.

    Local paths, credentials and the names of private repositories are not recorded.
    """
    name, version = fields["Package"], fields["Version"]
    remote_type, repository = fields.get("RemoteType", "").lower(), fields.get("Repository", "")
    if remote_type in _HOSTED_REMOTES:
        host = _HOSTED_REMOTES[remote_type]
        remote = {key: fields[key] for key in _HOSTED_FIELDS if key in fields}
        origin = f"{host} {remote.get('RemoteUsername')}/{remote.get('RemoteRepo')}"
        return RPackage(name, version, {"Source": host, "RemoteType": remote_type, **remote}, origin)
    if remote_type in _URL_REMOTES and (url := _get_public_url(fields.get("RemoteUrl", ""))):
        source = _URL_REMOTES[remote_type]
        remote = {key: fields[key] for key in ("RemoteSubdir", "RemoteRef", "RemoteSha") if key in fields}
        remote |= {"RemoteType": source.lower(), "RemoteUrl": url}
        return RPackage(name, version, {"Source": source, **remote}, url)
    if remote_type != "local":
        if repository in _CRAN_NAMES or fields.get("Priority") == "recommended":
            return RPackage(name, version, {"Source": "Repository", "Repository": "CRAN"}, "CRAN")
        # `biocViews` alone is no evidence: a package has it before it is submitted.
        if "bioconductor" in f"{repository} {fields.get('git_url', '')}".lower():
            match = re.search(r"(\d+)[._](\d+)", f"{repository} {fields.get('git_branch', '')}")
            release = f"{match[1]}.{match[2]}" if match else ""
            return RPackage(name, version, {"Source": "Bioconductor"}, "Bioconductor", release)
        if url := _get_public_url(repository):
            return RPackage(name, version, {"Source": "Repository", "Repository": url}, url)
    return RPackage(name, version, {"Source": "unknown"})


def format_lockfile(r_version: str, packages: list[RPackage]) -> bytes:
    """Return the content of ``renv.lock`` for ``packages`` under R ``r_version``."""
    urls = sorted({package.source.get("Repository", "CRAN") for package in packages} - {"CRAN"})
    repositories = [{"Name": "CRAN", "URL": CRAN_URL}, *({"Name": url, "URL": url} for url in urls)]
    lockfile: dict[str, object] = {"R": {"Version": r_version, "Repositories": repositories}}
    if releases := {package.bioconductor_release for package in packages} - {""}:
        lockfile["Bioconductor"] = {"Version": max(releases, key=lambda text: [*map(int, text.split("."))])}
    lockfile["Packages"] = {
        package.name: {"Package": package.name, "Version": package.version, **package.source}
        for package in packages
    }
    return json.dumps(lockfile, indent=2).encode() + b"\n"


def _get_public_url(url: str) -> str:
    """Return the HTTP address ``url`` without credentials or a query; an empty string for any other text."""
    if not url.startswith(("https://", "http://")):
        return ""
    parts = urlsplit(url)
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", ""))


def _list_libraries(study_directory: Path) -> list[Path]:
    """Return R's library paths once it has read the start-up files of ``study_directory``."""
    with TemporaryDirectory(prefix="omikit-") as temporary_directory:
        # A start-up file may print, so the answer goes to a file.
        output_file = Path(temporary_directory, "libraries")
        expression = "writeLines(enc2utf8(.libPaths()),commandArgs(TRUE),useBytes=TRUE)"
        process = subprocess.run(
            [find_rscript() or "Rscript", "-e", expression, output_file],
            cwd=study_directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if process.returncode != 0:
            raise OmikitError(f"R could not list its libraries: {process.stderr.decode(errors='replace')}")
        return [Path(line) for line in output_file.read_text("utf-8").splitlines()]
