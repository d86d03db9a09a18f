"""From a study file to a frozen ``Study``, validated before any work."""

from omikit.study.resolve import Study, StudySource, load_study

__all__ = ["Study", "StudySource", "load_study"]
