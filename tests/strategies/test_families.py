import numpy as np
from statsmodels.duration.hazard_regression import PHReg

from omikit.core.cohort import Modalities


def test_cox_with_ties_matches_statsmodels(draw_cohort, fit_strategy, standardise):
    train, y = draw_cohort(80, {"c": 3}, "survival")
    assert len(np.unique(y["time"])) < 40
    z, times = standardise(train), np.array([0.5, 2, 3.5, 9])
    model = fit_strategy({"use": "single", "modality": "c", "unpenalised": ["c"]}, train, y, "survival")
    risk = z @ PHReg(y["time"], z, y["event"], ties="breslow").fit().params
    np.testing.assert_allclose(model.predict(Modalities(train)), risk, atol=1e-7)
    jumps = y["event"] / np.array([np.exp(risk[y["time"] >= t]).sum() for t in y["time"]])
    hazard = np.array([jumps[y["time"] <= t].sum() for t in times])
    curves = model.predict_survival(Modalities(train), times)
    np.testing.assert_allclose(curves, np.exp(-np.outer(np.exp(risk), hazard)), atol=1e-7)
