"""The built-in pipelines: their priors, and the loading of their networks. To add one, add it to `BUILT_IN`."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import NDArray

from app.errors import Unavailable
from app.vision.extraction import EnrolmentTest, Pipeline
from app.vision.face import PipelineName
from app.vision.networks import minifasnet, weights
from app.vision.networks.classic import Cascade, GaborProjection
from app.vision.networks.neural import SFace, YuNet
from app.vision.networks.runtimes import Network, onnxruntime_network
from app.vision.quality import CoverTest

FITTED_FILE = Path(__file__).with_name("fitted.npz")  # `scripts/fit_*.py` rebuild it

log = logging.getLogger(__name__)


def fitted(name: str) -> NDArray[np.float32]:
    """The array that has this name."""
    with np.load(FITTED_FILE) as arrays:
        return np.asarray(arrays[name], dtype=np.float32)


@dataclass(frozen=True)
class Population:
    """A pipeline's prior. Similarities are cosines, after `centre` is subtracted from both vectors."""

    centre: NDArray[np.float32]  # the mean vector
    stranger_mean: float  # of the similarity between two people; set on the safe side, as are the next two
    stranger_sd: float
    floor: float  # no threshold is ever lower
    tail: float  # how much further out strangers' highest scores lie than a normal curve puts them
    default_target_fpir: float
    same_person_floor: float  # a photo less similar than this to a template is taken for someone else
    whitening: NDArray[np.float32] | None = None  # (d, d), for centred vectors; it makes crowds easier to see


def neural_prior() -> Population:
    # Among LFW's pairs of strangers, the top 1e-4 begins 2% further out and the top 1e-5 6%.
    centre, whitening = fitted("neural_centre"), fitted("neural_whitening")
    return Population(
        centre, 0.08, 0.11, floor=0.3, tail=1.05, default_target_fpir=0.001, same_person_floor=0.3, whitening=whitening
    )


def classic_prior() -> Population:
    # Light and pose move classic vectors as far as identity does. Strangers at one camera are alike, and one person
    # at two cameras may not be.
    centre, sd = fitted("classic_centre"), 1.45 * float(fitted("classic_stranger_sd"))
    return Population(centre, 0.08, sd, floor=0.3, tail=1.0, default_target_fpir=0.01, same_person_floor=-0.2)


class Loader:
    """Loads a network when it is first asked for. The caller has checked the file."""

    def __init__(self, folder: Path, *, try_openvino: bool) -> None:
        self._folder = folder
        self._try_openvino = try_openvino
        self.runtime = "none"  # what SFace runs on

    @cached_property
    def yunet(self) -> YuNet:
        from app.vision.networks import graphs

        return YuNet(onnxruntime_network(graphs.yunet(self._folder / weights.YUNET.filename)))

    @cached_property
    def sface(self) -> SFace:
        from app.vision.networks import graphs

        chain = graphs.sface(self._folder / weights.SFACE.filename)
        network = self._on_openvino(lambda quantised: quantised.quantised_network(chain))
        self.runtime = "openvino int8" if network else "onnxruntime f32"
        return SFace(network or onnxruntime_network(graphs.float_graph(chain)))

    @cached_property
    def liveness(self) -> Network:
        graph = (self._folder / weights.LIVENESS.filename).read_bytes()
        network = self._on_openvino(lambda quantised: quantised.float_network(graph, minifasnet.SHAPE))
        return network or minifasnet.on_onnxruntime(graph)

    def _on_openvino(self, build: Callable[[ModuleType], Network]) -> Network | None:
        try:
            return build(import_module("app.vision.networks.quantised")) if self._try_openvino else None
        except (ImportError, RuntimeError) as error:
            log.warning("OpenVINO does not work here, so the slower onnxruntime serves: %s", error)
            return None


@dataclass(frozen=True)
class BuiltIn:
    prior: Callable[[], Population]
    build: Callable[[Loader], Pipeline]
    needs_weights: bool = True


def _neural(loader: Loader) -> Pipeline:
    return Pipeline("neural", loader.yunet, loader.sface, yunet_enrolment_tests(loader))


def _classic(_: Loader) -> Pipeline:
    detector = Cascade(fitted("landmark_steps"), fitted("face_test"))
    embedder = GaborProjection(fitted("gabor_mean"), fitted("gabor_projection"))
    return Pipeline("classic", detector, embedder, [CoverTest(fitted("cover_tests"))], mirror_blind=True)


def yunet_enrolment_tests(loader: Loader) -> list[EnrolmentTest]:
    """The checks for a face that YuNet found, whichever network then describes it."""
    return [CoverTest(fitted("cover_tests")), loader.sface.human_test]


# The best comes first.
BUILT_IN = {"neural": BuiltIn(neural_prior, _neural), "classic": BuiltIn(classic_prior, _classic, needs_weights=False)}


@cache
def population(name: PipelineName) -> Population:
    """Raises `Unavailable` for any other name: the prior of an added network must be measured."""
    if name not in BUILT_IN:
        raise Unavailable("not_calibrated", f"The pipeline {name!r} has no built-in prior.")
    return BUILT_IN[name].prior()
