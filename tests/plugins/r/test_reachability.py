"""An R plug-in's version changes with the code that it can reach, and with no other."""

import subprocess
from pathlib import Path

import pytest

from omikit.plugins import capture_plugin, isolate_plugins, r

R = """
SCALE <- 2
shrink <- function(x, by = get_default()) x / by
get_default <- function() SCALE
`first<-` <- function(x, value) replace(x, 1, value)
predict.mine <- function(object, ...) 5
rival <- function(X, y) 0
mine <- function(X, y) { first(y) <- 7; do.call(cbind, X)[, 1]; sapply(y, "shrink") }
"""


def hash_r(directory, source):
    (directory / "method.R").write_text(source)
    with isolate_plugins():
        return capture_plugin("method.R:mine", directory).version


def replace_once(source, old, new):
    assert source.count(old) == 1
    return source.replace(old, new)


@pytest.mark.parametrize(
    ("edited", "is_harmless"),
    [
        (R + "# The mean.\nanother.rival <- function(X, y) get('x')\n", True),
        ("\n".join(reversed(R.splitlines())), True),
        (replace_once(R, "y) 0", "y) 1"), True),
        (replace_once(R, "SCALE <- 2", "SCALE <- 2.0000000000000004"), False),
        (replace_once(R, "function() SCALE", "function() 3"), False),
        (replace_once(R, "x, 1, value", "x, 2, value"), False),
        (replace_once(R, "...) 5", "...) 6"), False),
        (R + "shrink <- function(x) x\n", False),
    ],
    ids=["append", "reorder", "unreached", "constant", "default", "replacement", "s3", "redefinition"],
)
def test_capture_plugin_hashes_the_reachable_r_code(tmp_path, edited, is_harmless):
    assert (hash_r(tmp_path, edited) == hash_r(tmp_path, R)) == is_harmless


@pytest.mark.parametrize("lookup", ["get(name)()", "do.call(name, list())", "base::match.fun(name)"])
def test_capture_plugin_hashes_the_whole_r_file_under_reflection(tmp_path, lookup):
    source = f"other <- function() 1\nmine <- function(X, y, name) {lookup}\n"
    assert hash_r(tmp_path, source) != hash_r(tmp_path, source.replace("1", "2"))


@pytest.mark.parametrize(
    "body",
    [
        '"é"',
        r'"\xff"',
        'c(NA_character_, "")',
        "X[, , 1]",
        r"(\(x, ...) ..1)(1)",
        "X |> t()",
        '"a.R"',
        "NULL",
    ],
)
def test_capture_plugin_hashes_unusual_r_syntax(tmp_path, body):
    source = f"NULL\n'quoted' <- function() 1\nmine <- function(X, y) {body}\n"
    assert hash_r(tmp_path, source) == hash_r(tmp_path, source + "other <- function() 2\n")


def test_capture_plugin_follows_an_r_file_that_is_sourced_inside_the_function(tmp_path):
    versions = []
    for helper in "f <- function() 1", "f <- function() 1 # one", "f <- function() 2":
        (tmp_path / "helper.R").write_text(helper)
        versions.append(hash_r(tmp_path, "mine <- function(X, y) { source('helper.R'); f() }"))
    assert versions[0] == versions[1] != versions[2]


def test_find_reachable_code_ignores_source_references(tmp_path):
    (tmp_path / "method.R").write_text(R.replace("{ first", "{ # A comment\n first"))
    script = f"""
        source("{(Path(r.__file__).parent / "reachability.R").as_posix()}")
        read <- function(keep) as.list(parse("method.R", keep.source = keep))
        find <- function(keep) find_reachable_code(read(keep), "mine", NULL)
        cat(identical(find(TRUE), find(FALSE)))
    """
    (tmp_path / "compare.R").write_text(script)
    assert subprocess.check_output([r.find_rscript(), "compare.R"], cwd=tmp_path, text=True) == "TRUE"
