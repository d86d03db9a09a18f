import pytest

from omikit.core.cohort import Modalities


@pytest.mark.parametrize("feature_count", [29, 31])
def test_linear_function_rejects_other_feature_count(draw_cohort, fit_strategy, feature_count):
    model = fit_strategy("early", *draw_cohort(20, {"a": 30}))
    with pytest.raises(ValueError, match="another number of features"):
        model.predict(Modalities(draw_cohort(20, {"a": feature_count})[0]))
