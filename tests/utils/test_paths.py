from omikit.utils.paths import find_referenced_files


def test_find_referenced_files_skips_strings_that_cannot_be_file_names(tmp_path):
    (tmp_path / "a.txt").touch()
    files = find_referenced_files({"prompt": "語" * 100, "more": ["a.txt", "..", "a\0"]}, tmp_path)
    assert list(files) == [("a.txt", tmp_path / "a.txt")]
