"""The notebooks and example studies that come with omikit."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parents[1]


def get_resource_directory(name: str) -> Path:
    """Return the directory ``name``, "notebooks" or "params", of an installed wheel or of a checkout."""
    wheel_directory = PACKAGE_DIRECTORY / "bundled" / name
    return wheel_directory if wheel_directory.is_dir() else PACKAGE_DIRECTORY.parent / name
