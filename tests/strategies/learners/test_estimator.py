import numpy as np
from sklearn.ensemble import RandomForestRegressor

from omikit.core.cohort import Modalities


def test_fit_passes_standardised_features_options_and_seed(draw_cohort, fit_strategy, standardise):
    (train, y), learner = draw_cohort(40), "sklearn.ensemble:RandomForestRegressor"
    model = fit_strategy(
        {"use": "early", "learner": learner, "n_estimators": 3, "bootstrap": False, "max_depth": 2}, train, y
    )
    forest = RandomForestRegressor(3, bootstrap=False, max_depth=2, random_state=0).fit(standardise(train), y)
    np.testing.assert_allclose(model.predict(Modalities(train)), forest.predict(standardise(train)))
    assert not hasattr(model, "selected_")


def test_predict_proba_is_absent_without_probabilities(draw_cohort, fit_strategy):
    train, y = draw_cohort(60, outcome="multiclass")
    model = fit_strategy({"use": "late", "learner": "sklearn.svm:SVC"}, train, y, "multiclass")
    assert not hasattr(model, "predict_proba")
    assert (model.predict(Modalities(train)) == y).mean() > 0.5
