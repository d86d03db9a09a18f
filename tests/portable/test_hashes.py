"""Line ends and clutter change no hash, and older runs keep theirs."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import omikit
from omikit.io.csv import decode_csv, encode_csv
from omikit.plugins.hashing import hash_directory_listing, hash_package
from omikit.utils.hashing import hash_content, hash_file, hash_file_portably

CLUTTER = (".DS_Store", "._late.py", "Thumbs.db", "desktop.ini", "late.py~", ".ipynb_checkpoints/late.py")


def add_clutter(directory):
    for name in CLUTTER:
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(b"\0")


def convert_line_ends(path):
    path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))


@pytest.mark.parametrize("start", [b"", b"x", b"xx"])
def test_hash_file_portably_ignores_only_text_line_ends(tmp_path, start):
    # With these starts, every position in a line meets the end of a chunk.
    (file := tmp_path / "file").write_bytes(start + b"a\r\n" * 10**6 + b"\r")
    assert hash_file_portably(file) == hash_content(start + b"a\n" * 10**6 + b"\r")
    file.write_bytes(start + b"a\r\n" * 10**6 + b"\0")
    assert hash_file_portably(file) == hash_file(file)


def test_decode_csv_reads_converted_line_ends():
    frame = pd.DataFrame({"level": ["two\nlines", "one"], "value": [0.1, 2.0]})
    converted = decode_csv(encode_csv(frame).replace(b"\n", b"\r\n"), ["level"])
    assert converted.to_dict() == frame.to_dict()


def test_run_study_ignores_clutter_and_line_ends_in_package(workspace):
    workspace.run_study()
    # The working folder comes first on the path, so this copy is the omikit that the command runs.
    copy = shutil.copytree(Path(omikit.__file__).parent, workspace.directory / "omikit")
    add_clutter(copy / "strategies")
    convert_line_ends(copy / "strategies" / "prediction" / "late.py")
    message = workspace.run_cli("run", "study.yaml", "--no-report").stdout
    assert "6 reused" in message and "recheck" not in message


def test_hash_package_and_listing_ignore_clutter(tmp_path, monkeypatch):
    (package := tmp_path / "own").mkdir()
    (package / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    before = hash_package("own"), hash_directory_listing(package)
    add_clutter(package)
    assert (hash_package("own"), hash_directory_listing(package)) == before
    (package / "more.py").touch()
    assert not {hash_package("own"), hash_directory_listing(package)} & set(before)


def test_verify_accepts_format_1_run_from_windows(tmp_path):
    home = shutil.copytree(Path(__file__).parents[1] / "data" / "formats" / "1", tmp_path / "study")
    convert_line_ends(home / "mine.py")
    file = home / "runs" / "study" / "manifest.json"
    manifest = json.loads(file.read_bytes())
    manifest["origin"]["folder"] = "..\\.."
    manifest["hashes"]["code"]["mine.py:Mine"] = hash_content(
        ["Mine", {"_plugin_mine": hash_file(home / "mine.py")}]
    )
    file.write_bytes(json.dumps(manifest).encode())
    result = omikit.verify(file.parent, samples=1)
    assert result, str(result)
    assert omikit.run_study(home / "study.yaml", workers=1, report=False).computed == 0


def test_verify_accepts_byte_hashes_until_data_change(workspace):
    workspace.write_plugin("def error(y, prediction, by): return abs(y - prediction).mean()", "score.py")
    (data := workspace.directory / "by.csv").write_bytes(b"1\r\n")
    workspace.write_study(metrics=[{"use": "score.py:error", "direction": "lower", "by": "by.csv"}])
    file = workspace.run_study().folder / "manifest.json"
    file.write_bytes(
        file.read_bytes().replace(hash_content(b"1\n").encode(), hash_content(b"1\r\n").encode())
    )
    assert omikit.Run.open(workspace.run_directory).manifest.hashes["data"] == {"by.csv": hash_file(data)}
    assert omikit.verify(workspace.run_directory, samples=1)
    data.write_bytes(b"2\r\n")
    assert omikit.verify(workspace.run_directory, samples=1).mismatches == [
        "by.csv was changed after the run."
    ]
