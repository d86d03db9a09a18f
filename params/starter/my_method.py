"""An example strategy: keep the features of each modality that go most with the outcome, then fit ridge."""

import numpy as np
from sklearn.feature_selection import r_regression
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


class MyMethod:
    impute = True  # missing values arrive filled with the training cohort's means

    def __init__(self, keep=30):
        self.keep = keep

    def fit(self, X, y):
        """Fit to the outcome y. X maps each modality's name to a read-only subjects-by-features array."""
        self.selected_ = {name: np.argsort(-np.abs(r_regression(x, y)))[: self.keep] for name, x in X.items()}
        self.model_ = make_pipeline(StandardScaler(), RidgeCV(np.logspace(0, 4, 25)))
        self.model_.fit(self._stack_selected(X), y)
        return self

    def predict(self, X):
        """Return the predicted outcome of each subject in X."""
        return self.model_.predict(self._stack_selected(X))

    def _stack_selected(self, X):
        """Return the selected features of all modalities in X as one matrix."""
        return np.hstack([X[name][:, columns] for name, columns in self.selected_.items()])
