"""When looks are taken, on a simulated clock."""

from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from app.addons.doors.cameras.approaches import FRESH_SECONDS, MAX_LOOKS, Approaches
from app.addons.doors.cameras.badges import BadgeRequest
from app.addons.doors.outcome import DoorAnswer
from app.services.common.callers import SERVICE
from app.vision.imaging.geometry import Detection
from app.vision.imaging.picture import Picture
from tests.addons.doors.cameras.test_tracking import face

ANN, BOB, STRANGER, BLURRED = 0, 1, 2, None
BADGES = {"ann's": ANN, "bob's": BOB}
PICTURES = [Picture.from_pixels(each) for each in np.random.default_rng(0).integers(0, 255, (2, 8, 8, 3), np.uint8)]
PLACE = Detection.filling(0, 0, 8, 8)


class Lobby:
    """Decides as a door does that knows Ann and Bob."""

    def __init__(self, needs_badge=False):
        self.time, self.looks, self.events, self.requests = 100.0, [], [], []
        self.needs_badge, self.approaches = needs_badge, Approaches(self.decide, self.follows)
        self.followers, self.frames = [], 0

    def show(self, *people, seconds, step=0.1, hung=False):
        for _ in range(round(seconds / step)):
            self.time += step
            self.frames += not hung
            seen = {"confidence": self.time, "picture": PICTURES[self.frames % 2], "detection": PLACE}
            faces = [replace(face(person, 200 * place), **seen) for place, person in enumerate(people)]
            self.approaches.see(faces, self.time, codec_noise=1)
            self.approaches.decide_due(self.requests, self.time, needs_badge=self.needs_badge)
        return self

    def go_offline(self, seconds):
        self.time += seconds
        self.approaches.decide_due(self.requests, self.time, needs_badge=self.needs_badge)

    def badge(self, text, dry_run=False):
        self.requests.append(BadgeRequest(len(self.requests), SERVICE, text, dry_run, self.time + 4))
        return self

    @property
    def wants_frames(self):
        return self.approaches.wants_frames(self.time, needs_badge=self.needs_badge)

    def follows(self, faces, grant):
        self.followers.append((int(faces[0].vector.argmax()), self.events[grant - 1][0] if grant < 99 else "elsewhere"))

    def decide(self, look):
        self.looks.append(look)
        people = {int(each.vector.argmax()) for each in look.faces if not each.flaw}
        assert len(people) <= 1, "a look shows one person"
        person, reason = next(iter(people), None), None
        if person is None:
            reason = "low_quality"
        elif look.badge and BADGES[look.badge.badge] != person:
            reason = "badge_mismatch"
        elif person == STRANGER:
            reason = "unknown"
        if reason and not look.final:
            return None
        reason = reason or ("badge_required" if self.needs_badge and not look.badge else None)
        reason = reason or (None if look.is_fresh else "low_quality")
        assert reason or min(each.confidence for each in look.faces) > self.time - FRESH_SECONDS, "an old frame opens"
        self.events.append((person, reason))
        return DoorAnswer(granted=not reason, reason=reason, event_id=len(self.events))


def test_someone_who_lingers_opens_once_and_again_after_leaving():
    lobby = Lobby().show(ANN, seconds=30).show(seconds=1).show(BLURRED, seconds=5).show(ANN, seconds=5)
    assert lobby.events == [(ANN, None)]
    assert not lobby.wants_frames
    assert lobby.show(seconds=3).approaches.is_empty
    assert lobby.show(ANN, seconds=0.3).events == [(ANN, None)] * 2


def test_a_stranger_who_waits_gets_no_more_looks():
    lobby = Lobby().show(STRANGER, seconds=60)
    assert [look.final for look in lobby.looks] == [False] * (MAX_LOOKS - 1) + [True]
    assert len({each.confidence for look in lobby.looks for each in look.faces}) == 3 * MAX_LOOKS
    assert lobby.events == [(STRANGER, "unknown")]


def test_a_stranger_is_logged_on_leaving_and_when_the_camera_fails():
    assert Lobby().show(STRANGER, seconds=0.4).show(seconds=3).events == [(STRANGER, "unknown")]
    lobby = Lobby().show(STRANGER, seconds=0.4)
    lobby.go_offline(60)
    assert lobby.events == [(STRANGER, "unknown")]
    assert lobby.approaches.is_empty, "no face stays in memory"


def test_one_frame_decides_nothing_and_a_slow_camera_needs_two():
    assert Lobby().show(ANN, seconds=0.1).show(seconds=5).looks == []
    assert Lobby().show(ANN, seconds=2, step=1).events == [(ANN, None)]


def test_frames_too_far_apart_open_nothing_but_are_logged_once():
    lobby = Lobby().show(ANN, seconds=40, step=2)
    assert lobby.events == [(None, "low_quality")]
    assert lobby.looks[-1].faces[0].flaw.code == "too_few_frames"


def test_a_face_that_stays_too_poor_is_logged_and_may_try_again():
    lobby = Lobby().show(BLURRED, seconds=20)
    assert lobby.events == [(None, "low_quality")]
    assert lobby.show(ANN, seconds=1).events[1:] == [(ANN, None)]


def test_a_face_and_its_badge_are_one_event_in_either_order():
    assert Lobby(True).show(ANN, seconds=3).badge("ann's").show(ANN, seconds=20).events == [(ANN, None)]
    assert Lobby(True).badge("ann's").show(seconds=3).show(ANN, seconds=20).events == [(ANN, None)]
    assert Lobby(False).badge("ann's").show(ANN, seconds=20).events == [(ANN, None)]


def test_a_badge_still_works_after_a_long_wait():
    lobby = Lobby(True).show(ANN, seconds=20).badge("ann's").show(ANN, seconds=0.1)
    assert lobby.events == [(ANN, "badge_required"), (ANN, None)]


def test_a_badge_needs_a_face_that_is_there_now():
    assert Lobby(True).badge("ann's").show(seconds=5).events == [(None, "low_quality")]
    lobby = Lobby(True).show(ANN, seconds=1).show(seconds=0.2).badge("ann's").show(seconds=10)
    assert (ANN, None) not in lobby.events


def test_a_badge_finds_its_holder_among_several_people():
    assert Lobby(True).show(ANN, BOB, seconds=1).badge("bob's").show(ANN, BOB, seconds=2).events == [(BOB, None)]


def test_a_face_that_waited_for_a_badge_opens_nothing_after_it_has_left():
    lobby = Lobby(True).show(ANN, seconds=1).show(seconds=2)
    lobby.needs_badge = False
    assert lobby.show(seconds=3).events == [(ANN, "low_quality")]


def test_a_dry_run_does_not_use_up_the_approach():
    lobby = Lobby(True).badge("ann's", dry_run=True).show(ANN, seconds=10)
    assert lobby.events == [(ANN, None), (ANN, "badge_required")]


def test_a_repeated_frame_is_no_approach_until_it_moves():
    lobby = Lobby().show(ANN, seconds=20, hung=True)
    assert (lobby.looks, lobby.approaches.is_frozen, lobby.wants_frames) == ([], True, False)
    assert lobby.show(ANN, seconds=0.5).events == [(ANN, None)]
    assert not lobby.approaches.is_frozen


def test_a_face_on_which_the_camera_hung_opens_nothing_when_another_takes_its_place():
    lobby = Lobby().show(ANN, seconds=20, hung=True).show(ANN, seconds=0.1)  # the first new frame still resembles her
    assert lobby.show(BOB, seconds=5).events == [(BOB, None)]


def test_a_face_on_which_the_camera_hung_does_not_serve_a_later_badge():
    lobby = Lobby(True).show(ANN, seconds=1).show(ANN, seconds=2, hung=True)
    assert (ANN, None) not in lobby.badge("ann's").show(ANN, seconds=10, hung=True).events


def test_whoever_is_refused_and_in_view_during_a_grant_is_reported_once():
    assert Lobby().show(ANN, STRANGER, seconds=20).followers == [(STRANGER, ANN)]
    assert Lobby().show(STRANGER, seconds=9).show(STRANGER, ANN, seconds=1).followers == [(STRANGER, ANN)]
    assert Lobby().show(ANN, seconds=2).show(ANN, STRANGER, seconds=1).show(seconds=4).followers == [(STRANGER, ANN)]
    assert Lobby(True).badge("ann's").show(ANN, BOB, seconds=9).followers == [(BOB, ANN)]


def test_nobody_else_is_reported():
    assert Lobby().show(ANN, BOB, BLURRED, seconds=9).followers == []
    assert Lobby().show(ANN, seconds=1).show(STRANGER, seconds=9).followers == []
    assert Lobby().show(STRANGER, seconds=1).show(ANN, seconds=9).followers == []
    assert Lobby().show(ANN, seconds=6).show(ANN, STRANGER, seconds=9).followers == []


def test_a_grant_made_elsewhere_covers_one_person():
    for people, followers in [([ANN], []), ([ANN, STRANGER], [(STRANGER, "elsewhere")])]:
        lobby = Lobby(True).show(*people, seconds=1)
        lobby.approaches.note_grant(99, lobby.time, by_badge=True)
        assert lobby.show(*people, seconds=9).followers == followers
        assert ANN not in dict(lobby.events)


@settings(max_examples=25)
@given(
    st.booleans(),
    st.lists(
        st.tuples(
            st.lists(st.sampled_from([ANN, BOB, STRANGER, BLURRED]), max_size=3, unique=True),
            st.integers(1, 30),
            st.sampled_from([None, None, *BADGES]),
        ),
        max_size=10,
    ),
)
def test_whatever_happens_each_badge_gets_one_answer_and_nothing_is_left(needs_badge, scenes):
    lobby = Lobby(needs_badge)
    for people, frames, badge in scenes:
        (lobby.badge(badge) if badge else lobby).show(*people, seconds=frames / 10)
    lobby.show(seconds=10)
    assert lobby.approaches.is_empty
    assert not lobby.wants_frames
    for request in lobby.requests:
        assert 1 <= sum(look.badge == request for look in lobby.looks) <= MAX_LOOKS
