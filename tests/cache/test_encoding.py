"""Records survive the store's format, whose keys must not change."""

import json

import numpy as np
import pytest

from omikit.cache.encoding import (
    decode_extras,
    decode_saved_result,
    encode_extras,
    encode_saved_result,
    parse_key,
)
from omikit.core.outcomes import Prediction
from omikit.execution.outputs import decode_prediction, encode_prediction
from omikit.execution.records import CalibrationBin, Estimate, Extras, FitRequest, FitResult, Score
from omikit.metrics.estimates import ESTIMATE_FIELDS

EXTRAS = Extras(
    recorded={"run time": 1.5},
    estimates={"rna effect": Estimate(1.0, 0.9, 0.1, -np.inf, 1.1, 0.01)},
    calibration={3: CalibrationBin(4.0, 1.4, 2.0)},
)
STORED_VALUES = {
    "+recorded run time": 1.5,
    "+estimate truth rna effect": 1.0,
    "+estimate estimate rna effect": 0.9,
    "+estimate se rna effect": 0.1,
    "+estimate low rna effect": -np.inf,
    "+estimate high rna effect": 1.1,
    "+estimate p rna effect": 0.01,
    "+calibration subjects 3": 4.0,
    "+calibration risk 3": 1.4,
    "+calibration events 3": 2.0,
}
REQUEST = FitRequest(1, 0, 0)


def test_encode_extras_uses_stored_keys():
    assert encode_extras(EXTRAS) == STORED_VALUES


def test_decode_extras_restores_records():
    assert decode_extras(STORED_VALUES) == EXTRAS


def test_estimate_has_every_estimate_field():
    assert Estimate._fields == ("truth", *ESTIMATE_FIELDS)


@pytest.mark.parametrize("key", ["mse", "recorded x", "+other x", "+estimate"])
def test_parse_key_treats_other_keys_as_metrics(key):
    assert parse_key(key) == ("metric", key, "")


def test_decode_saved_result_restores_prediction_and_extras():
    saved_prediction = encode_prediction(Prediction(point=np.array([1.0, 2.0])))
    result = FitResult(REQUEST, [Score(0.5)], 0.2, extras=EXTRAS, saved_prediction=saved_prediction)
    decoded = decode_saved_result(REQUEST, encode_saved_result(result))
    prediction, is_complete = decode_prediction(decoded.saved_prediction)
    assert (decoded.seconds, decoded.extras) == (0.2, EXTRAS)
    assert prediction.point.tolist() == [1.0, 2.0] and is_complete


def test_encode_saved_result_keeps_stored_layout():
    scores = [Score(status="failed", message="timed out")]
    result = FitResult(REQUEST, scores, timeout=1, fingerprint=0, saved_prediction=encode_prediction(None))
    metadata = {"seconds": 0, "traceback": "", "warnings": "", "timeout": 1, "fingerprint": 0, "extras": {}}
    assert json.loads(encode_saved_result(result)) == [None, True, "timed out", metadata]
