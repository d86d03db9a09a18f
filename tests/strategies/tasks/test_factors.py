import numpy as np
import pytest

from omikit.core.cohort import Modalities
from omikit.strategies.tasks.factors import Factors


@pytest.mark.parametrize("noise_sd", [0, 0.1])
@pytest.mark.parametrize("feature_count", [20, 80])
def test_compute_outputs_estimates_rank_above_noise_and_rounding_error(noise_sd, feature_count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 3)) @ rng.normal(size=(3, feature_count))
    X = Modalities({"a": x + noise_sd * rng.normal(size=x.shape)})
    outputs = Factors(use="single", standardise=False).compute_outputs(X, None, random_state=0)
    assert outputs["scores"].shape == (40, 3)
