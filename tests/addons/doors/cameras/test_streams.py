"""Streams as real cameras send them, each to a door of its own."""

from fractions import Fraction
from itertools import pairwise

import cv2
import numpy as np
import pytest

from tests.addons.doors.cameras.watched import enrol, frames_of, watched_doors
from tests.cameras import Replay, empty_scene, encoded
from tests.servers import eventually

INTERLACED = {"flags": "+ildct+ilme"}
# The size as coded, how to encode, and whether there is sound.
STREAMS = {
    "progressive": ((640, 480), {"profile": "main"}, False),
    "sound": ((640, 480), {}, True),
    "interlaced": ((640, 480), INTERLACED, False),
    "b-frames": ((640, 480), {"tune": "film", "bf": "2", "b_strategy": "0"}, False),
    "rare-key-frames": ((640, 480), {"gop": 60}, False),
    "non-square": ((960, 1080), {"shape": Fraction(2)}, False),
    "h265": ((640, 480), {"encoder": "libx265", "x265-params": "log-level=none:pools=none:repeat-headers=1"}, True),
    "mjpeg": ((640, 480), {"encoder": "mjpeg", "pixels": "yuvj420p", "huffman": "default", "qmax": "4"}, False),
    "odd-size": ((641, 479), {"pixels": "yuv444p"}, False),
}
COSTLY = {"4k": ((3840, 2160), {"rate": 4, "crf": "28"}, False)}  # beside the others, a busy machine falls behind


def video(frames, size, options):
    """`frames` at the full height of the picture, with their own shape."""
    width, height = size
    narrow = min(round(height * 4 / 3 / options.get("shape", 1)), width)
    fitted = {id(each): each for each in frames}
    for key, each in fitted.items():
        fitted[key] = cv2.copyMakeBorder(
            cv2.resize(each, (narrow, height)), 0, 0, 0, width - narrow, cv2.BORDER_REPLICATE
        )
    return encoded([fitted[id(each)] for each in frames], **options)


def woven(frames):
    """Every other row is from the next frame, as an analogue camera takes them."""
    return [np.where(np.arange(480)[:, None, None] % 2, *pair) for pair in pairwise(frames)]


@pytest.mark.parametrize("streams", [STREAMS, COSTLY], ids=["together", "4k"])
def test_each_stream_opens_its_own_door_once_and_no_other(streams, brisk_site, mediamtx):
    enrol(brisk_site, "ann", "bob")
    with watched_doors(brisk_site) as new_door:

        def door_for(name, size, options, sound):
            idle = video([empty_scene()] * options.get("gop", 3), size, options)
            return new_door(Replay(mediamtx.url(name), idle, sound), name)

        doors = {name: door_for(name, *stream) for name, stream in streams.items()}
        nobody = door_for("nobody", (640, 480), INTERLACED, False)
        visitors = {name: ("ann", "bob")[number % 2] for number, name in enumerate(sorted(streams))}
        for name in sorted(streams, key=lambda name: name == "rare-key-frames"):
            (size, options, _), door, frames = streams[name], doors[name], frames_of(visitors[name])[:6]
            visit = video(woven(frames) if name == "interlaced" else frames, size, options)
            door.await_status("online")
            assert (door.health["width"], door.health["height"]) == (size[0] * options.get("shape", 1), size[1]), name
            door.camera.linger(visit)
            eventually(door.approaches, pause=0.1)
            door.camera.leave()

        for name, door in doors.items():
            assert (name, door.approaches()) == (name, [(visitors[name], None)])
            door.await_openings(1)
        assert (nobody.health["status"], nobody.approaches(), nobody.relay.openings) == ("online", [], [])
