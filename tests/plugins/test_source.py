"""Capturing a Python plug-in with its local modules, and loading it again."""

import importlib
import pickle

import pytest

from omikit import InputError
from omikit.plugins import capture_plugin, isolate_plugins


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def test_capture_plugin_version_depends_only_on_imported_modules(tmp_path):
    files = {
        "m.py": "def f():\n    from pack.inner import g\n    return g()",
        "pack/__init__.py": "",
        "pack/inner.py": "from . import deep\ndef g(): return deep.VALUE",
        "pack/deep.py": "VALUE = 1",
    }
    write_files(tmp_path, files)
    first = capture_plugin("m.py:f", tmp_path)
    write_files(tmp_path, {"unrelated.py": "x = 1"})
    assert capture_plugin("m.py:f", tmp_path).version == first.version
    write_files(tmp_path, {"pack/deep.py": "VALUE = 2"})
    second = capture_plugin("m.py:f", tmp_path)
    assert second.version != first.version
    assert (first.load()(), second.load()()) == (1, 2)


def test_load_runs_captured_text_after_files_are_deleted(tmp_path):
    write_files(
        tmp_path,
        {"random.py": "import helper, random\ndef f(): return helper.X, random.Random", "helper.py": "X = 5"},
    )
    payload = pickle.dumps(capture_plugin("random.py:f", tmp_path))
    for path in tmp_path.glob("*.py"):
        path.unlink()
    assert pickle.loads(payload).load()()[0] == 5


def test_load_separates_modules_with_same_name(tmp_path):
    for name in "ab":
        write_files(
            tmp_path,
            {
                f"{name}/m.py": "def f():\n    import util\n    return util.X",
                f"{name}/util.py": f"X = '{name}'",
            },
        )
    first, second = capture_plugin("a/m.py:f", tmp_path), capture_plugin("b/m.py:f", tmp_path)
    assert [plugin.load()() for plugin in (first, second, first)] == ["a", "b", "a"]


def test_capture_plugin_follows_extended_sys_path(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "unused")
    source = f"import sys\nsys.path.append({str(tmp_path / 'lib')!r})\nimport far\ndef f(): return far.X"
    write_files(tmp_path, {"study/m.py": source, "lib/far.py": "X = 1"})
    first = capture_plugin("m.py:f", tmp_path / "study")
    write_files(tmp_path, {"lib/far.py": "X = 2"})
    second = capture_plugin("m.py:f", tmp_path / "study")
    assert (first.version != second.version, second.load()()) == (True, 2)


@pytest.mark.parametrize(
    ("reference", "source", "expected"),
    [
        ("m.py:f", "x = 1\nimport absent_package", "m.py, line 2.*absent_package"),
        ("m.py:f", "def f(:", "SyntaxError.*line 1"),
        ("m.py:f", "raise SystemExit(3)", "SystemExit"),
        ("m.py:Methd", "class Method: pass", 'Did you mean "Method"'),
        ("mm.py:f", "", 'Did you mean "m.py"'),
        ("m.py", "", "file.py:Name"),
        ("absent.module:f", "", "absent"),
    ],
)
def test_capture_plugin_reports_cause_of_failure(tmp_path, reference, source, expected):
    write_files(tmp_path, {"m.py": source})
    with pytest.raises(InputError, match=expected):
        capture_plugin(reference, tmp_path)


def test_isolate_plugins_restores_user_modules(tmp_path, monkeypatch):
    write_files(
        tmp_path, {"m.py": "import own_helper\ndef f(): return own_helper.X", "own_helper.py": "X = 1"}
    )
    monkeypatch.syspath_prepend(tmp_path)
    user_module = importlib.import_module("own_helper")
    with isolate_plugins():
        assert capture_plugin("m.py:f", tmp_path).load()() == 1
    write_files(tmp_path, {"own_helper.py": "X = 2  # edited"})
    assert importlib.reload(user_module).X == 2


def test_capture_plugin_detects_reinstalled_package(tmp_path, monkeypatch):
    files = {"m.py": "def f():\n    import mine", "site-packages/mine/__init__.py": ""}
    write_files(tmp_path, files | {"site-packages/mine/core.py": "X = 1"})
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    first = capture_plugin("m.py:f", tmp_path)
    write_files(tmp_path, {"site-packages/mine/core.py": "X = 2"})
    second = capture_plugin("m.py:f", tmp_path)
    assert first.package_hashes != second.package_hashes and first.version == second.version
