"""A door that changes while an attempt at it is under way."""

import pytest

from app.addons.doors.container import DoorServices
from app.addons.doors.outcome import Attempt
from app.addons.doors.settings import DoorChange, NewDoor
from app.errors import NotFound
from app.services.common.callers import SERVICE
from app.services.people.enrolment_records import EnrolOptions
from tests.api.test_liveness import sample
from tests.in_process import machines
from tests.shared_data import shared

LOBBY = NewDoor(name="lobby", rules=[{"group": "everyone"}], liveness="off")


def test_a_waiting_attempt_gets_the_doors_new_liveness_and_opens_no_later_door_of_its_name(tmp_path):
    with machines(tmp_path, lambda: None) as make:
        machine, photograph = make(weights_dir=shared("weights")), [sample("attack-1")]
        machine.enrolment.enrol(SERVICE, photograph, EnrolOptions(subject="ann", force=True))
        parts = machine.part(DoorServices)
        parts.doors.create(SERVICE, LOBBY)
        attempt = Attempt(SERVICE, parts.doors.find(SERVICE, "lobby"))
        assert parts.entry.push(attempt, photograph).result().granted

        parts.doors.update(SERVICE, "lobby", DoorChange(liveness="enforce"))
        assert parts.entry.push(attempt, photograph).result().reason == "spoof"

        parts.doors.delete(SERVICE, "lobby")
        parts.doors.create(SERVICE, LOBBY)
        with pytest.raises(NotFound):
            parts.entry.push(attempt, photograph)
