"""The study that a run's manifest records, loaded again."""

from pathlib import Path

from omikit.errors import InputError
from omikit.results.manifest import Manifest
from omikit.study import Study, document, load_study


def load_recorded_study(run_directory: Path, manifest: Manifest) -> Study:
    """Load the study in ``manifest``, reading its plug-ins and data again, relative to ``run_directory``.

    Raise ``InputError`` if the results were made elsewhere, or from data frames.
    """
    origin = manifest.origin
    if origin is None:
        raise InputError(
            f"{run_directory} holds results that were made elsewhere, so omikit cannot draw their data."
        )
    if document.IN_MEMORY in origin.text:
        raise InputError(
            f"{run_directory} was run on data frames, which omikit does not store. Use files to verify a run."
        )
    content, _ = document.parse_yaml(origin.text, origin.name)
    study = load_study(content, folder=run_directory.resolve() / origin.folder)
    return study.replace_replicates(manifest.study.replicates, manifest.study.pilot_sd)
