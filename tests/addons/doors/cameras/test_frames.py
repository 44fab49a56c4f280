"""From bytes to frames, their age, and movement in them."""

from itertools import pairwise

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.addons.doors.cameras.frames import CODEC_NOISE, Frame, FrameClock, _Converter
from app.addons.doors.cameras.http import split_jpegs
from app.addons.doors.cameras.reader import MotionGate
from app.addons.doors.cameras.rtsp import _split
from app.addons.doors.cameras.tracking import Stirring
from app.services.common.outgoing import Failure
from app.vision.face import Face
from app.vision.imaging.geometry import Detection
from app.vision.imaging.picture import Picture
from tests.cameras import clip, empty_scene, encoded, jpeg

PLAIN = jpeg(empty_scene(32, 24))
WITH_THUMBNAIL = PLAIN[:2] + b"\xff\xe1" + (len(PLAIN) + 2).to_bytes(2) + PLAIN + PLAIN[2:]
PART = b"\r\n--boundary\r\nContent-Length: 7\r\n\r\n"


def pieces(data, cuts):
    return [data[start:end] for start, end in pairwise([0, *sorted(cuts), len(data)])]


@given(st.integers(1, 400))
def test_jpegs_are_found_however_the_stream_is_cut(size):
    images = [PLAIN, WITH_THUMBNAIL, PLAIN]
    stream = b"".join(PART + image for image in images)
    assert list(split_jpegs(pieces(stream, range(0, len(stream), size)))) == images


def test_only_the_newest_of_several_waiting_jpegs_is_given():
    assert list(split_jpegs([PLAIN + PART + WITH_THUMBNAIL])) == [WITH_THUMBNAIL]


def test_a_jpeg_that_is_cut_short_does_not_spoil_the_next():
    assert list(split_jpegs([PLAIN[:-10], PART, PLAIN])) == [PLAIN]


def test_a_jpeg_that_never_ends_is_rubbish():
    with pytest.raises(Failure, match="rubbish"):
        list(split_jpegs([PLAIN[:-2], *[bytes(2**20)] * 17]))


@given(st.lists(st.integers(0, 80)))
def test_rtsp_passes_without_its_stray_bytes_however_it_is_cut(cuts):
    packet, message = b"$\0\0\x08\x80$\0\0\1\x80\r\n", b"RTSP/1.0 200 OK\r\nCSeq: 9\r\n\r\n"
    passed, messages, rest = b"", b"", b""
    for piece in pieces(packet + b"\0$\xff" + packet + message + packet, cuts):
        whole, more, rest = _split(rest + piece)
        passed, messages = passed + whole, messages + more
    assert (passed, messages, rest) == (packet * 2 + message + packet, message, b"")


def ages(arrivals, stamps):
    """A frame that comes right after the one before was queued."""
    clock, gaps = FrameClock(), np.diff(arrivals, prepend=arrivals[0])
    steps = zip(arrivals, stamps, gaps, strict=True)
    return np.array([now - clock.sent_at(now, stamp, was_awaited=gap > 0.01) for now, stamp, gap in steps])


STEADY = np.arange(600) / 10


@given(st.dictionaries(st.integers(0, 599), st.none() | st.floats(-1e5, 1e5) | st.floats(0, 60), max_size=9))
def test_wrong_timestamps_make_no_frame_old(wrong):
    assert ages(STEADY, [wrong.get(number, stamp) for number, stamp in enumerate(STEADY)])[1:].max() < 2


def test_frames_that_were_held_up_are_old_until_the_stream_has_caught_up():
    age = ages(np.where((STEADY > 10) & (STEADY < 14), 14, STEADY), STEADY)
    assert age[[100, 101, 120, 141]] == pytest.approx([0, 3.9, 2, 0], abs=0.1)


def test_a_slow_link_makes_frames_old_and_a_slow_clock_does_not():
    assert ages(1.1 * STEADY, STEADY)[-1] > 5
    assert ages(1.005 * STEADY, STEADY)[-1] == 0


def test_stored_frames_at_the_start_are_never_fresh():
    assert np.isinf(ages(np.maximum(STEADY, 5), STEADY)[:52]).tolist() == [True] * 51 + [False]


def decoded(video):
    decoder, converter = av.CodecContext.create(video.codec, "r"), _Converter()
    frames = [frame for data, _ in video.packets for frame in decoder.decode(av.Packet(data))] + decoder.decode(None)
    return [converter.frame(frame, 0, decoder) for frame in frames]


def test_the_comb_of_an_interlaced_frame_is_removed():
    combed = np.full((64, 64, 3), 40, np.uint8)
    combed[1::2, 16:32] = 220
    [interlaced], [progressive] = (decoded(encoded([combed], flags=flags)) for flags in ("+ildct+ilme", "0"))
    assert np.ptp(interlaced.rgb()[8:56, 20:28]) < 20
    assert np.ptp(progressive.rgb()[8:56, 20:28]) > 150


@pytest.mark.parametrize("options", [{"crf": "20"}, {"crf": "34"}, {"crf": "-1", "b": "150k"}])
def test_a_repeated_frame_does_not_stir_however_it_is_coded_and_a_person_does(options):
    def stirs(frames):
        stirring, place = Stirring(), Detection.filling(290, 70, 60, 76)
        for time, frame in enumerate(decoded(encoded(frames, gop=5, **options)), 1):
            stirring.note(Face(None, 1, None, None, None, place, frame.picture()), time, CODEC_NOISE)
        return stirring.moved_at > 0

    frames = clip("a/help.mkv")
    assert (stirs(frames[:1] * 16), stirs(frames[:3])) == (False, True)


def test_a_still_face_before_a_noisy_sensor_stirs():
    stirring, place = Stirring(), Detection.filling(0, 0, 60, 60)
    for time, noise in enumerate(np.random.default_rng(0).integers(0, 3, (9, 64, 64, 1), np.uint8), 1):
        picture = Picture.from_pixels(empty_scene(64, 64) + noise)
        stirring.note(Face(None, 1, None, None, None, place, picture), time, Frame.codec_noise)
    assert stirring.moved_at > 0


SCENE = empty_scene(1280, 720)


def frame_of(pixels):
    return Frame(0, (1280, 720), pixels[..., 1], lambda: pixels)


def with_patch(x, y, change=40):
    """The scene with a patch the size of the smallest face."""
    pixels = SCENE.copy()
    pixels[y : y + 40, x : x + 40] += change
    return frame_of(pixels)


def started(**settings):
    gate = MotionGate(**settings)
    assert gate.passes(frame_of(SCENE)), "somebody may be standing there already"
    return gate


def test_sensor_noise_is_not_motion():
    gate, random = started(), np.random.default_rng(0)
    for _ in range(3):
        assert not gate.passes(frame_of((SCENE + random.normal(0, 4, SCENE.shape)).astype(np.uint8)))


def test_a_small_face_is_motion_until_it_stops():
    gate = started()
    assert [gate.passes(with_patch(x, 300)) for x in (600, 600, 640)] == [True, False, True]


def test_slow_change_adds_up():
    gate = started()
    assert any(gate.passes(with_patch(600, 300, change)) for change in range(20))


@pytest.mark.parametrize(("rotate", "corner"), [(0, (20, 20)), (90, (20, 660)), (180, (1220, 660)), (270, (1220, 20))])
def test_only_the_zone_of_the_upright_frame_counts(rotate, corner):
    for place in [(20, 20), (20, 660), (1220, 660), (1220, 20)]:
        assert started(rotate=rotate, zone=[0, 0, 0.3, 0.3]).passes(with_patch(*place)) == (place == corner)


def test_a_tiny_zone_at_the_edge_works():
    assert not started(zone=[1, 1, 1e-9, 1e-9]).passes(with_patch(20, 20))
