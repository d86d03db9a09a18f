"""Keys of sample ids."""

from hypothesis import given
from hypothesis import strategies as st

from omikit.io.omics.ids import IdMatcher

FRAGMENTS = ["x", "X", "0", "7", ".0", "a", "B", "_", "+", " ", "\n", "TCGA-A1-B2C3", "tcga.a1.b2c3", "-01A"]
LABELS = st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=4).map("".join), max_size=8)


@given(LABELS, LABELS, st.sampled_from([[], [], ["é"], ["a\0b"], [chr(code) for code in range(1, 128)]]))
def test_collect_keys_and_count_matches_agree_with_list_keys(labels, other_labels, unusual_labels):
    matcher = IdMatcher()
    labels = labels + unusual_labels
    assert matcher.collect_keys(labels) == {key for label in labels for key in matcher.list_keys(label)}
    known_keys = matcher.collect_keys(other_labels + labels[::2])
    matching = {label for label in labels if label and known_keys & set(matcher.list_keys(label))}
    assert matcher.count_matches(labels, known_keys) == len(matching)
