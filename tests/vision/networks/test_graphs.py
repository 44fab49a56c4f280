"""The rewritten graphs against OpenCV, which runs the published files as they are."""

import cv2
import numpy as np

from app.vision.imaging.picture import Picture
from app.vision.networks import graphs, weights
from app.vision.networks.neural import SFace
from app.vision.networks.runtimes import onnxruntime_network
from tests.shared_data import shared
from tests.vision.photos import encoded, lfw


def test_sface_gives_its_makers_vector():
    path = shared("weights") / weights.SFACE.filename
    pixels = np.asarray(lfw(1)[0].crop((69, 69, 181, 181)))
    theirs = cv2.FaceRecognizerSF.create(str(path), "").feature(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[0]
    ours = SFace(onnxruntime_network(graphs.float_graph(graphs.sface(path)))).embed(pixels)
    np.testing.assert_allclose(ours, theirs / np.linalg.norm(theirs), atol=1e-4)


def test_yunet_finds_its_makers_landmarks(neural):
    image = lfw(1)[0]
    detector = cv2.FaceDetectorYN.create(str(shared("weights") / weights.YUNET.filename), "", image.size)
    theirs = detector.detect(cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2BGR))[1][0]
    photo = Picture(encoded(image, "PNG"))
    ours = neural.detector.confirm(photo, neural.detector.propose(photo, 160, 0)[0])
    assert np.abs(ours.landmarks.ravel() - theirs[4:14]).mean() < 3  # pixels, on a face of a hundred
