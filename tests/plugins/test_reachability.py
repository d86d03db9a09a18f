"""A Python plug-in's version changes with the code that it can reach, and with no other."""

import pytest

from omikit.plugins.reachability import hash_reachable_code

PYTHON = """
import math
import helper
from dataclasses import dataclass
SCALE = 2
def shrink(x): return x / SCALE
def rival(x): return 0
@dataclass
class Options:
    depth: int = 1
class Method:
    limit = 3
    def fit(self, X, y):
        total = shrink(math.pi) + helper.get_offset()
    def predict(self, X): return Options()
"""
HELPER = "def get_offset(): return 1\ndef get_unused(): return 2\n"


def hash_python(source=PYTHON, helper=HELPER):
    return hash_reachable_code("Method", {"method": source.encode(), "helper": helper.encode()})


def replace_once(source, old, new):
    assert source.count(old) == 1
    return source.replace(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("return 0", "return getattr(x, 'y')"),
        ("return Options()", "return Options()\nimport json\nclass Other:\n    def fit(self): json.dumps(1)"),
        ("import math\nimport helper", "import helper, math"),
        ("def shrink(x): return x / SCALE\ndef rival(x): return 0", "def shrink(x):\n return x/SCALE # half"),
        ("def shrink(x):", "from typing import Any\ndef shrink(x: Any) -> float:"),
        ("SCALE = 2", "SCALE: float = 2"),
        ("limit = 3", "limit: int = 3"),
        ("total =", "total: float ="),
    ],
)
def test_hash_reachable_code_ignores_harmless_edits(old, new):
    assert hash_python(replace_once(PYTHON, old, new)) == hash_python()


def test_hash_reachable_code_ignores_the_order_of_definitions():
    functions, methods = ["def a(): pass\n", "def b(): pass\n"], [" def f(s): a()\n", " def g(s): b()\n"]
    forward = "".join([*functions, "class Method:\n", *methods])
    backward = "".join(["class Method:\n", *reversed(methods), *reversed(functions)])
    assert hash_python(forward) == hash_python(backward)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x / SCALE", "x * SCALE"),
        ("SCALE = 2", "SCALE = 3"),
        ("import math", "import cmath as math"),
        ("import math", "import math, patches"),
        ("depth: int = 1", "depth = 1"),
        ("depth: int = 1", "depth: ClassVar[int] = 1"),
        ("def rival(x): return 0", "def shrink(x): return 0"),
        ("def rival(x): return 0", "@shrink\ndef rival(x): return 0"),
    ],
)
def test_hash_reachable_code_changes_with_behaviour(old, new):
    assert hash_python(replace_once(PYTHON, old, new)) != hash_python()


def test_hash_reachable_code_follows_references_into_other_modules():
    assert hash_python(helper=HELPER.replace("2", "3")) == hash_python()
    assert hash_python(helper=HELPER.replace("1", "3")) != hash_python()


@pytest.mark.parametrize(
    "source",
    [
        "def a(): return 1\nclass Method:\n def fit(self, name): globals()[name]()",
        "def a(): return 1\nclass Method:\n formula = 'y ~ a(x)'",
        "class Method:\n def __init_subclass__(cls): pass\nclass Other(Method): x = 1",
        "@singledispatch\ndef Method(x): pass\n@Method.register\ndef other(x: Type1): pass",
        "def Method(x: Type1): return get_type_hints(Method)",
    ],
)
def test_hash_reachable_code_includes_what_is_looked_up_at_run_time(source):
    assert hash_python(source) != hash_python(source.replace("1", "2"))
