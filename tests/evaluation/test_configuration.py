import numpy as np
import pytest

from app.errors import Invalid
from app.evaluation.configuration import Configuration
from app.recognition.recogniser import Recogniser
from tests.recognition.galleries import labels_for, photos


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"method": "svm"}, "Choose from: auto, template"),
        ({"method": "pcrc", "features": "gabor"}, "must be one of: pixels"),
        ({"method": "plsr", "decision": "vote"}, '"threshold" or "response"'),
        ({"method": "lda", "decision": "response"}, "pcr, plsr, kpcr, kplsr"),
        ({"method": "plsr", "params": {"threshold": 0.5}}, "only with the decision"),
        ({"method": "plsr", "params": {"kernel": "gaussian"}}, "Unknown parameter 'kernel'"),
        ({"method": "kpcr", "params": {"kernel": ["gaussian"]}}, '"gaussian" or "polynomial"'),
        ({"method": "pcrc", "params": {"remove_mean": 1}}, "true or false"),
        *(({"method": "plsr", "params": {"components": bad}}, "an integer from 1") for bad in (0, 2.5, "3", True, {})),
        *(({"method": "crc", "params": {"ridge": bad}}, "a number from") for bad in (None, float("nan"), 10**400)),
    ],
)
def test_a_bad_request_is_told_what_would_do(request_, message):
    with pytest.raises(Invalid, match=message):
        Configuration.parse(**request_)


def test_the_response_rule_is_refused_under_ten_people():
    candidate = Configuration.parse("plsr", decision="response")
    candidate.check(np.full(10, 1))
    with pytest.raises(Invalid, match="at least 10 enrolled people"):
        candidate.check(np.full(9, 50))


@pytest.mark.parametrize("method", ["plsr", "kpcr"])
@pytest.mark.parametrize("people", [10, 30])
def test_the_calibrated_threshold_holds_new_strangers_to_the_target(method, people):
    """The promise is about galleries on average: any one has only its own few people to judge by."""
    strangers, accepted = photos("embedding", np.arange(1000, 1500)), []
    for site in range(10):
        labels = labels_for([3] * people) + site * people
        trained = Configuration.parse(method, decision="response").train(photos("embedding", labels, site), labels)
        recogniser = Recogniser.from_arrays(trained.to_arrays())
        threshold = recogniser.response_threshold(0.01)
        accepted.append(recogniser.scores(strangers).max(axis=1) >= threshold)
        assert np.mean(recogniser.scores(photos("embedding", labels, seed=99)).max(axis=1) >= threshold) >= 0.9
        assert recogniser.response_threshold(0.001) > threshold
    assert 0.001 < np.mean(accepted) <= 0.015


def test_the_callers_own_threshold_is_kept():
    labels = np.arange(10)
    candidate = Configuration.parse("plsr", params={"threshold": 0.83}, decision="response")
    recogniser = Recogniser.from_arrays(candidate.train(photos("embedding", labels), labels).to_arrays())
    assert recogniser.response_threshold(0.001) == 0.83


def test_a_model_of_blank_photos_accepts_nobody():
    labels = np.arange(10)
    recogniser = Configuration.parse("plsr", "pixels", decision="response").train(
        np.zeros((10, 64, 64), np.uint8), labels
    )
    assert recogniser.scores(photos("pixels", labels)).max() < recogniser.response_threshold(0.1)
