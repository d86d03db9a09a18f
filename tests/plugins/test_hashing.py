"""Hashes of the files that a plug-in depends on."""

from omikit.plugins.hashing import hash_input_files


def test_hash_input_files_changes_with_content(tmp_path):
    (tmp_path / "prior.csv").write_text("1")
    before = hash_input_files({"a": ["prior.csv", "text", 3]}, tmp_path)
    (tmp_path / "prior.csv").write_text("2")
    assert list(before) == ["prior.csv"] and hash_input_files({"a": ["prior.csv"]}, tmp_path) != before
