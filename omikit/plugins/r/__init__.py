"""A user's code in R, named as ``file.R:name``.

``script`` captures it, ``adapters`` give it the interface of a Python plug-in, ``session`` runs ``driver.R``,
and ``values`` and ``serialization`` convert the data.
"""

from omikit.plugins.r.adapters import RStrategy
from omikit.plugins.r.script import RPlugin
from omikit.plugins.r.session import RError, find_rscript, isolate_sessions, list_installed_packages
from omikit.plugins.r.values import write_sample

__all__ = [
    "RError",
    "RPlugin",
    "RStrategy",
    "find_rscript",
    "isolate_sessions",
    "list_installed_packages",
    "write_sample",
]
