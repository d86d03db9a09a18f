"""Selects the local modules that a Python plug-in can import when it runs.

``plugins.reachability`` asks which code can change a result, and counts every word in a string as a
reference. That would put more of the user's files in a bundle, so only identifiers count here.
"""

import ast
from collections.abc import Collection

from omikit.plugins.importer import iter_imports
from omikit.plugins.source import SourcePlugin

_DYNAMIC_LOOKUPS = {"eval", "exec", "globals", "locals", "vars", "getattr", "__dict__", "__subclasses__"}


def find_required_modules(plugin: SourcePlugin) -> set[str]:
    """Return the names of ``plugin``'s modules, except those that only unreferenced functions import."""
    return _find_modules(plugin, plugin.sources.keys(), skip_unreferenced=True)


def find_captured_modules(plugin: SourcePlugin, available: Collection[str]) -> set[str]:
    """Return the names of the modules that loading ``plugin`` captures if only the ``available`` exist."""
    return _find_modules(plugin, available, skip_unreferenced=False)


def _find_modules(plugin: SourcePlugin, available: Collection[str], *, skip_unreferenced: bool) -> set[str]:
    """Follow imports from ``plugin``'s module to the ``available`` ones, and return their names.

    With ``skip_unreferenced``, ignore the imports in functions that nothing refers to. Names are matched
    without their scope or package, so the result errs towards more modules.
    """
    modules, pending = set[str](), set[ast.stmt]()
    imported, referenced = set(plugin.module.split(".")), {plugin.attribute}
    while True:
        for name in set(available) - modules:
            package, _, last_part = name.rpartition(".")
            if last_part in imported and (not package or package in modules):
                modules.add(name)
                # The extra statement causes another pass, to find the submodules of an empty package.
                pending |= {ast.Pass(), *ast.parse(plugin.sources[name].text).body}
        take_all = not skip_unreferenced or not referenced.isdisjoint(_DYNAMIC_LOOKUPS)
        reachable = {statement for statement in pending if take_all or _is_reachable(statement, referenced)}
        if not reachable:
            return modules
        pending -= reachable
        for statement in reachable:
            imported.update(part for name in iter_imports(statement) for part in name.split("."))
            for node in ast.walk(statement):
                match node:
                    case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name):
                        referenced.add(name)


def _is_reachable(statement: ast.stmt, referenced: Collection[str]) -> bool:
    """Return whether the top-level ``statement`` can run, given the ``referenced`` names."""
    if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
        return True
    # A decorator may register its function, and Python itself calls a module's `__getattr__`.
    return bool(statement.decorator_list) or statement.name.startswith("__") or statement.name in referenced
