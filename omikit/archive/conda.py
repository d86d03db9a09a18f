"""Writes ``environment.yml`` for packages that conda installed, whose versions pip may not find."""

import json
import platform
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from packaging.utils import canonicalize_name


class CondaPackage(NamedTuple):
    name: str
    version: str
    channel: str


def find_conda_packages(prefix: Path) -> dict[str, CondaPackage]:
    """Return the conda packages of the environment at ``prefix``, by the Python distribution they provide."""
    by_name, by_distribution = {}, {}
    for record_file in sorted(prefix.glob("conda-meta/*.json")):
        record = json.loads(record_file.read_bytes())
        # A channel's URL may hold an access token, so only its name is kept.
        channel_url = record.get("channel", "").removesuffix(f"/{record.get('subdir')}")
        channel = "defaults" if channel_url.endswith("pkgs/main") else channel_url.rpartition("/")[2]
        package = CondaPackage(record["name"], record["version"], channel)
        by_name[canonicalize_name(package.name)] = package
        for directory in {PurePosixPath(file).parent for file in record.get("files", ())}:
            if directory.suffix in (".dist-info", ".egg-info") and directory.parent.name == "site-packages":
                by_distribution[canonicalize_name(directory.stem.partition("-")[0])] = package
    # A metapackage of the same name adds what its core lacks: pyarrow-core cannot read Parquet.
    return {
        name: by_name[name] if name in by_name and by_name[name].version == package.version else package
        for name, package in by_distribution.items()
    }


def format_environment(packages: Iterable[CondaPackage]) -> bytes:
    """Return an ``environment.yml`` that installs ``packages``, and then ``requirements.txt`` with pip."""
    packages = sorted(set(packages))
    channels = sorted({package.channel for package in packages} - {""})
    lines = ["channels:", *(f"  - {channel}" for channel in (*channels, "nodefaults")), "dependencies:"]
    lines += [f"  - python={'.'.join(platform.python_version_tuple()[:2])}"]
    lines += [f"  - {package.name}=={package.version}" for package in packages]
    lines += ["  - pip", "  - pip:", "      - -r requirements.txt"]
    return "".join(f"{line}\n" for line in lines).encode()
