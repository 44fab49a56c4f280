"""Says when to decide on the people in front of a camera, and from which frames. Times are by `time.monotonic`."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from app.addons.doors.cameras.badges import BadgeRequest
from app.addons.doors.cameras.tracking import END_SECONDS, Track, Tracker
from app.addons.doors.outcome import DoorAnswer
from app.vision.face import Face, Flaw

PAUSES = (0.0, 0.5, 1.0, 1.5)  # seconds before each look, so that someone who walks up is seen from nearer each time
MAX_LOOKS = len(PAUSES)
FRAMES_A_LOOK = 3
LEAST_FRAMES = 2  # these are enough once the first is `GATHER_SECONDS` old, as with a slow camera
GATHER_SECONDS = 0.6
FRESH_SECONDS = 1.5  # no older frame is used in a new look
PATIENCE_SECONDS = 5.0  # with no new look for this long, an approach is decided as it stands
FROZEN_SECONDS = 5.0
OPEN_SECONDS = 5.0  # after a grant, whoever is seen with the person who was let in is following them

TOO_FEW_FRAMES = Flaw("too_few_frames", "Too few frames showed the face. Raise the frame rate, or lighten the load.")


class Sighting(NamedTuple):
    face: Face
    time: float


@dataclass(frozen=True)
class Look:
    faces: list[Face]
    seen_at: float  # when the person was last in view
    final: bool
    badge: BadgeRequest | None = None
    is_fresh: bool = True  # old frames say why someone is refused, and open nothing


Decide = Callable[[Look], DoorAnswer | None]  # None if the look is not final, and another could help
Follows = Callable[[list[Face], int], None]  # told the faces of someone who was not let in, and the grant's event


@dataclass(eq=False)
class _Looks:
    """The looks that one approach, or one badge, has had."""

    last_at: float
    count: int = 0
    faces: list[Face] = field(default_factory=list)  # of the last one

    def is_due(self, now: float) -> bool:
        return now >= self.last_at + PAUSES[self.count]

    @property
    def next_is_final(self) -> bool:
        return self.count == MAX_LOOKS - 1

    def note(self, faces: list[Face], now: float) -> None:
        self.faces, self.last_at, self.count = faces, now, self.count + 1


@dataclass(eq=False)
class _Approach:
    track: Track
    looks: _Looks
    seen_at: float = 0.0
    clear: deque[Sighting] = field(default_factory=lambda: deque(maxlen=2 * FRAMES_A_LOOK))
    flawed: deque[Face] = field(default_factory=lambda: deque(maxlen=FRAMES_A_LOOK))
    is_decided: bool = False
    is_granted: bool = False
    behind: int | None = None  # the event of a grant during which they were in view
    is_reported: bool = False  # as following it

    def add(self, face: Face, time: float) -> None:
        self.seen_at = time
        if face.flaw:
            self.flawed.append(face)
            return
        self.clear.append(Sighting(face, time))
        never_compared = self.is_decided and not self.is_granted and not self.looks.faces
        if never_compared and self.best_faces(self.looks, time):
            self.is_decided, self.looks.last_at = False, time

    def best_faces(self, looks: _Looks, now: float) -> list[Face]:
        """The best fresh faces that the last of `looks` did not use; none if too few, or if the picture stands."""
        if now - self.track.stirring.moved_at > FRESH_SECONDS:
            return []
        after = max(now - FRESH_SECONDS, looks.last_at if looks.count else 0)
        fresh = [each for each in self.clear if each.time > after]
        if len(fresh) < FRAMES_A_LOOK and (len(fresh) < LEAST_FRAMES or now - fresh[0].time < GATHER_SECONDS):
            return []
        return sorted((each.face for each in fresh), key=lambda face: -face.confidence * face.box.width)[:FRAMES_A_LOOK]

    def is_gathering(self, now: float) -> bool:
        """Whether a look is due, and waits only for more frames."""
        is_promising = self.clear and self.clear[-1].time == self.seen_at and not self.track.missing_for
        is_live = now - self.seen_at < FRESH_SECONDS and self.track.stirring.still_for < FRESH_SECONDS
        return bool(not self.is_decided and self.looks.is_due(now) and is_promising and is_live)

    def settle(self, answer: DoorAnswer, faces: list[Face]) -> None:
        self.is_decided, self.is_granted = True, self.is_granted or answer.granted
        self.looks.faces = [face for face in faces if not face.flaw]


@dataclass(eq=False)
class _Badge:
    request: BadgeRequest
    looks: _Looks
    tried: Counter[_Approach] = field(default_factory=Counter)
    last_tried: _Approach | None = None
    is_answered: bool = False


class _Grant(NamedTuple):
    event_id: int
    time: float
    to: _Approach


class Approaches:
    """One camera's approaches and badges. Each ends in one answer from `decide`, after at most `MAX_LOOKS` looks."""

    def __init__(self, decide: Decide, follows: Follows) -> None:
        self._decide, self._follows = decide, follows
        self._grants: list[_Grant] = []
        self._tracker = Tracker()
        self._approaches: dict[Track, _Approach] = {}
        self._badges: dict[int, _Badge] = {}

    @property
    def is_empty(self) -> bool:
        return not self._approaches

    @property
    def is_frozen(self) -> bool:
        """Whether there are faces in view, and none has moved for long."""
        in_view = self._in_view()
        return bool(in_view) and all(each.track.stirring.still_for > FROZEN_SECONDS for each in in_view)

    def wants_frames(self, now: float, *, needs_badge: bool) -> bool:
        """Whether the very next frame would bring a decision sooner."""
        is_gathering = not needs_badge and any(each.is_gathering(now) for each in self._approaches.values())
        return is_gathering or any(not each.is_answered for each in self._badges.values())

    def see(self, faces: Sequence[Face], time: float, codec_noise: float) -> None:
        """Add one frame's faces."""
        for track, face in self._tracker.update(faces, time):
            approach = self._approaches.setdefault(track, _Approach(track, _Looks(time)))
            if track.stirring.still_for > FRESH_SECONDS:
                approach.clear.clear()  # a repeated frame must not count once the picture moves on
            track.stirring.note(face, time, codec_noise)
            approach.add(face, time)

    def note_grant(self, event_id: int, now: float, *, by_badge: bool) -> None:
        """Learn of a grant at this door. If it was made elsewhere, the nearest person counts as the one let in."""
        others = [each for each in self._in_view() if not each.is_granted]
        if others and all(grant.event_id != event_id for grant in self._grants):
            self._grants.append(_Grant(event_id, now, nearest := max(others, key=lambda each: each.track.box.width)))
            nearest.is_reported = True
            if by_badge:  # they may have declined to give a face, which is then no refusal
                nearest.is_decided = nearest.is_granted = True

    def decide_due(self, requests: Sequence[BadgeRequest], now: float, *, needs_badge: bool) -> None:
        """Take every look that is due. `requests` are the badges that are waiting for an answer."""
        self._badges = {each.id: self._badges.get(each.id) or _Badge(each, _Looks(now)) for each in requests}
        for badge in self._badges.values():
            if not badge.is_answered:
                self._advance_badge(badge, now)
        self._tracker.forget_unseen(now)
        for approach in self._approaches.values():
            if not approach.is_decided:
                self._advance(approach, now, needs_badge)
        self._report_followers(now)
        for track, approach in list(self._approaches.items()):
            if approach.is_decided and track not in self._tracker.tracks:
                del self._approaches[track]

    def _in_view(self) -> list[_Approach]:
        return [each for each in self._approaches.values() if not each.track.missing_for]

    def _settle(self, approach: _Approach, answer: DoorAnswer, faces: list[Face], now: float) -> None:
        approach.settle(answer, faces)
        if answer.granted and answer.event_id:
            self._grants.append(_Grant(answer.event_id, now, approach))

    def _report_followers(self, now: float) -> None:
        """Someone is reported once their own approach has ended in a refusal, so not for one poor look."""
        in_view = self._in_view()
        self._grants = [grant for grant in self._grants if now - grant.time < OPEN_SECONDS]
        for grant in self._grants:
            for each in in_view if grant.to in in_view else ():
                each.behind = each.behind or (None if each is grant.to else grant.event_id)
        for each in self._approaches.values():
            if each.behind and each.is_decided and each.looks.faces and not (each.is_granted or each.is_reported):
                each.is_reported = True
                self._follows(each.looks.faces, each.behind)

    @property
    def _has_open_badge(self) -> bool:
        return any(not each.is_answered and not each.request.dry_run for each in self._badges.values())

    def _advance(self, approach: _Approach, now: float, needs_badge: bool) -> None:
        looks = approach.looks
        faces = approach.best_faces(looks, now) if looks.is_due(now) else []
        is_over = now > min(approach.seen_at + END_SECONDS, looks.last_at + PATIENCE_SECONDS)
        if needs_badge:
            # The face is kept, not judged: a badge may still come, and its answer is then this approach's event.
            looks.faces, faces = faces or looks.faces, []
        if self._has_open_badge:
            return
        if faces:
            if answer := self._decide(Look(faces, approach.seen_at, looks.next_is_final)):
                self._settle(approach, answer, faces, now)
            else:
                looks.note(faces, now)
        elif is_over:
            # Frames that never had a look are too old for one now. These were refused, lack a badge, or are flawed.
            faces = looks.faces or list(approach.flawed) or [replace(approach.clear[-1].face, flaw=TOO_FEW_FRAMES)]
            has_moved = approach.track.stirring.moved_at > 0  # not so in a single frame, or a repeated one
            if has_moved and (answer := self._decide(Look(faces, approach.seen_at, final=True, is_fresh=False))):
                self._settle(approach, answer, faces, now)
            approach.is_decided = True

    def _advance_badge(self, badge: _Badge, now: float) -> None:
        looks, is_over = badge.looks, now > badge.request.deadline
        approach = badge.last_tried if is_over else self._next_to_try(badge, now)
        if not is_over and approach is None:
            return
        faces = approach.best_faces(looks, now) if approach and not is_over else looks.faces
        final = is_over or looks.next_is_final
        look = Look(faces, approach.seen_at if approach else now, final, badge.request, is_fresh=not is_over)
        if answer := self._decide(look):
            badge.is_answered = True
            if approach and not badge.request.dry_run:
                self._settle(approach, answer, faces, now)
        elif approach:
            looks.note(faces, now)
            badge.tried[approach] += 1
            badge.last_tried = approach

    def _next_to_try(self, badge: _Badge, now: float) -> _Approach | None:
        """Of the people in view, each in turn: first those not yet let in, and of these the nearest."""
        in_view = {
            approach: (badge.tried[approach], approach.is_granted, -approach.track.box.width)
            for approach in self._in_view()
            if approach.best_faces(badge.looks, now)
        }
        return min(in_view, key=lambda approach: in_view[approach]) if in_view and badge.looks.is_due(now) else None
