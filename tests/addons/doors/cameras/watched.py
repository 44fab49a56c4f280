"""A door with a camera and a relay, and the people who come to it."""

import os
from contextlib import ExitStack, contextmanager

import numpy as np
from PIL import Image, ImageOps

from tests.addons.doors.test_doors import Door
from tests.cameras import clip, jpeg, swaying
from tests.devices import Relay
from tests.servers import eventually
from tests.shared_data import shared

# Shorter waits for a test's server. None is a deadline that a slow machine could miss.
BRISK = {
    "app.addons.doors.container.FOLLOW_SECONDS": 0.2,
    "app.addons.doors.publisher.DOOR_POLL_SECONDS": 0.2,
    "app.addons.doors.cameras.watches.HEARTBEAT_SECONDS": 1,
    "app.addons.doors.cameras.approaches.PAUSES": (0, 0.1, 0.1, 0.1),
    "app.addons.doors.cameras.approaches.FROZEN_SECONDS": 2,
    "app.addons.doors.cameras.watch.STILL_SECONDS": 1.5,
}
# Each is enrolled from the first clip, and comes to the door in the second.
CLIPS = {
    "ann": ("a/again.mkv", "a/help.mkv"),
    "bob": ("b/please.mkv", "b/milk.mkv"),
    "cat": ("d/hungry.mkv", "d/hungry.mkv"),
    "stranger": (None, "c/school.mkv"),
}


def enrol(site, *subjects):
    for subject in subjects:
        site.enrol(subject, jpeg(clip(CLIPS[subject][0])[0]), force=True)


def frames_of(subject):
    return clip(CLIPS[subject][1])


def photograph():
    """Frames in which somebody holds a picture of a face up to the camera."""
    with Image.open(shared("data/liveness/attack-1.jpg")) as image:
        return swaying(np.asarray(ImageOps.pad(ImageOps.exif_transpose(image), (640, 480), color="grey")))


class WatchedDoor(Door):
    # A machine that stalls sees too few frames, and the door rightly logs that. A benchmark must count it.
    ignored_causes = ("too_few_frames",) if "PYTEST_VERSION" in os.environ else ()

    def __init__(self, site, camera, relay, suffix="", aim=None, **fields):
        self.camera, self.relay = camera, relay
        devices = {"camera": {"url": camera.url} | (aim or {}), "relay": relay.settings}
        super().__init__(site, suffix, **{"liveness": "enforce"} | devices | fields)

    @property
    def health(self):
        return self.site.read(self.path)["camera_health"]

    def await_status(self, status):
        eventually(lambda: self.health["status"] == status, pause=0.1)

    def approaches(self):
        """Who was recognised, and the reason if they were refused."""
        events = [event for event in self.events() if event["type"] in ("door.granted", "door.refused")]
        events = [event for event in events if event["details"].get("cause") not in self.ignored_causes]
        return [(event["subject"] or event["refused_subject"], event["reason"]) for event in events]

    def visit(self, frames, events=1):
        """Stay in view until there are so many more events, and return those. Whoever came last is still there."""
        before = len(self.approaches())
        self.camera.linger(frames)
        eventually(lambda: len(self.approaches()) >= before + events, pause=0.1)
        return self.approaches()[before:]

    def await_openings(self, count):
        assert eventually(lambda: len(self.relay.openings) >= count)
        assert len(self.relay.openings) == count


@contextmanager
def watched_doors(site):
    """Gives a function that makes a door for a camera. All of it is taken down at the end."""
    with ExitStack() as stack:

        def make(camera, suffix="", relay=None, **fields):
            door = WatchedDoor(
                site, stack.enter_context(camera), stack.enter_context(relay or Relay()), suffix, **fields
            )
            stack.callback(lambda: door.site.delete(door.path))
            return door

        yield make
