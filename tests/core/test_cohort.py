import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from omikit.core.cohort import Cohort, Modalities, draw_folds
from omikit.utils.random import create_rng


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 3)), min_size=5, max_size=40), st.integers(2, 5))
def test_draw_folds_stratifies_and_keeps_a_subject_together(subjects, fold_count):
    classes, sample_counts = np.array(subjects).T
    groups = np.repeat(np.arange(len(subjects)), sample_counts)
    cohort = Cohort(Modalities({"a": np.zeros((len(groups), 1))}), classes[groups], groups)
    folds = draw_folds(cohort, fold_count, create_rng("test"))
    subject_folds = folds[np.cumsum(sample_counts) - 1]
    assert (folds == subject_folds[groups]).all()
    assert all(np.ptp(np.bincount(subject_folds[classes == c], minlength=fold_count)) <= 1 for c in range(3))
