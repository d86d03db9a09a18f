import numpy as np
import pandas as pd
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from omikit.core.cohort import Modalities
from omikit.strategies.families import Categorical
from omikit.strategies.learners.pls import fit_pls


@pytest.mark.parametrize("outcome", ["continuous", "multiclass"])
def test_sparse_pls_keeping_all_features_matches_pls(draw_cohort, fit_strategy, standardise, outcome):
    train, y = draw_cohort(40, outcome=outcome)
    model = fit_strategy(
        {"use": "early", "learner": "sparse_pls", "keep": 45, "components": 3}, train, y, outcome
    )
    z, target = standardise(train), y if outcome == "continuous" else np.eye(3)[y]
    expected = PLSRegression(3, tol=1e-20, max_iter=5000).fit(z, target).predict(z)
    actual = model.model_.linear(Modalities(train)).T
    np.testing.assert_allclose(actual, expected.reshape(actual.shape), atol=1e-6)


def test_sparse_pls_soft_thresholds_covariances(draw_cohort, fit_strategy, standardise):
    train, y = draw_cohort(40)
    model = fit_strategy({"use": "early", "learner": "sparse_pls", "keep": 6, "components": 1}, train, y)
    z = standardise(train)
    magnitudes = np.abs(z.T @ y)
    scores = z @ (np.sign(z.T @ y) * np.maximum(magnitudes - np.sort(magnitudes)[-7], 0))
    np.testing.assert_allclose(model.predict(Modalities(train)), np.polyval(np.polyfit(scores, y, 1), scores))
    assert sum(map(len, model.selected_.values())) == 6


def test_sparse_pls_validation_matches_scikit_learn(draw_cohort, fit_strategy, standardise):
    train, y = draw_cohort(40)
    model = fit_strategy({"use": "early", "learner": "sparse_pls", "keep": 45}, train, y)
    folds = PredefinedSplit(np.arange(40) % 5)
    held_out = cross_val_predict(PLSRegression(2, scale=False), standardise(train), y, cv=folds)
    np.testing.assert_allclose(model.model_.validation.responses, held_out)


@pytest.mark.parametrize("outcome", ["subtype", "luma"])
def test_fit_pls_loadings_match_mixomics(shared_data, outcome):
    directory = shared_data / "breast_tcga"
    frames = {m: pd.read_csv(directory / f"train_{m}.csv", index_col=0) for m in ("mirna", "mrna", "protein")}
    subtype = pd.read_csv(directory / "train_outcome.csv", index_col=0)["subtype"]
    y = pd.factorize(subtype if outcome == "subtype" else subtype == "LumA", sort=True)[0]
    reference = pd.read_csv(directory / "diablo_loadings.csv")
    reference = reference[(reference["outcome"] == "subtype") == (outcome == "subtype")]
    X = Modalities({name: frame.to_numpy() for name, frame in frames.items()})
    matrices = [X.standardised(name) for name in X]
    fits = fit_pls(matrices, Categorical(y), np.ones(len(y), bool), [10] * 3, 2, 0.1)
    for (name, frame), z, (beta, _, _) in zip(frames.items(), matrices, fits, strict=True):
        modality_rows = reference[reference["modality"] == name].pivot(
            index="feature", columns="component", values="loading"
        )
        loadings = modality_rows.reindex(frame.columns).fillna(0).to_numpy()
        # The fit is the regression on the span of the components' scores, which the loadings decide.
        expected = (
            loadings
            @ np.linalg.lstsq(
                z @ loadings, (Categorical(y).indicators - Categorical(y).compute_null_response()[:, None]).T
            )[0]
        )
        np.testing.assert_allclose(beta.T, expected, atol=1e-6)
