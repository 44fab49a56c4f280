import pytest

from benchmarks.open_set import measure, people_in, rates
from tests.shared_data import shared


@pytest.mark.parametrize(
    ("pipeline", "photos", "identified", "accepted"), [("neural", 2, 0.98, 0.005), ("classic", 3, 0.8, 0.03)]
)
def test_enrolled_people_are_named_and_strangers_are_not(neural_server, pipeline, photos, identified, accepted):
    site = neural_server.new_site(cropped=False, pipeline=pipeline)
    measured = rates(measure(site, people_in(shared("data/orl")), people=20, photos=photos))
    assert (measured["identified"]["of"], measured["strangers_accepted"]["of"]) == (100, 200)
    assert measured["identified"]["rate"] >= identified
    assert measured["strangers_accepted"]["rate"] <= accepted
    assert measured["misnamed"]["rate"] == 0
