"""The pipelines: their priors, and the loading of their networks.

To add one, add a line to `BUILT_IN`. An operator adds one as NAME.onnx in a folder, with ArcFace's input and output.
"""

import hashlib
import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from app.errors import Unavailable
from app.vision.extraction import EnrolmentTest, Extractor
from app.vision.face import VECTOR_SIZE, Pipeline, PipelineName
from app.vision.imaging.limits import release_freed_memory
from app.vision.networks import minifasnet, weights
from app.vision.networks.classic import Cascade, GaborProjection
from app.vision.networks.neural import SFACE_SIDE, ArcFace, SFace, YuNet
from app.vision.networks.runtimes import Network, onnxruntime_network, published_network
from app.vision.networks.weights import WEIGHTS, Weights
from app.vision.quality import CoverTest

FITTED_FILE = Path(__file__).with_name("fitted.npz")  # `scripts/fit_*.py` rebuild it

log = logging.getLogger(__name__)

_NO_OPENVINO = "OpenVINO does not work here, so the slower onnxruntime serves: %s"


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
        if self._try_openvino:
            try:
                from app.vision.networks.quantised import quantised_network

                network, self.runtime = quantised_network(chain), "openvino int8"
                return SFace(network)
            except (ImportError, RuntimeError) as error:
                log.warning(_NO_OPENVINO, error)
        network, self.runtime = onnxruntime_network(graphs.float_graph(chain)), "onnxruntime f32"
        return SFace(network)

    @cached_property
    def liveness(self) -> Network:
        graph = (self._folder / weights.LIVENESS.filename).read_bytes()
        if self._try_openvino:
            try:
                from app.vision.networks.quantised import float_network

                return float_network(graph, minifasnet.SHAPE)
            except (ImportError, RuntimeError) as error:
                log.warning(_NO_OPENVINO, error)
        return minifasnet.on_onnxruntime(graph)


@dataclass(frozen=True)
class BuiltIn:
    name: PipelineName
    weights: tuple[Weights, ...]  # the files that it needs
    vector_size: int
    prior: Callable[[], Population]
    build: Callable[["BuiltIn", Loader], Pipeline]


def yunet_enrolment_tests(loader: Loader) -> list[EnrolmentTest]:
    """The checks for a face that YuNet found, whichever network then describes it."""
    return [CoverTest(fitted("cover_tests")), loader.sface.human_test]


def _neural(entry: BuiltIn, loader: Loader) -> Pipeline:
    return Extractor(entry.name, loader.yunet, loader.sface, yunet_enrolment_tests(loader), entry.vector_size)


def _classic(entry: BuiltIn, _: Loader) -> Pipeline:
    detector = Cascade(fitted("landmark_steps"), fitted("face_test"))
    embedder = GaborProjection(fitted("gabor_mean"), fitted("gabor_projection"))
    tests = [CoverTest(fitted("cover_tests"))]
    return Extractor(entry.name, detector, embedder, tests, entry.vector_size, mirror_blind=True)


# The best comes first.
BUILT_IN = {
    entry.name: entry
    for entry in (
        BuiltIn("neural", WEIGHTS, VECTOR_SIZE, neural_prior, _neural),
        BuiltIn("classic", (), VECTOR_SIZE, classic_prior, _classic),
    )
}


@cache
def population(name: PipelineName) -> Population:
    """Raises `Unavailable` for any other name: the prior of an added network must be measured."""
    if name not in BUILT_IN:
        raise Unavailable("not_calibrated", f"The pipeline {name!r} has no built-in prior.")
    return BUILT_IN[name].prior()


Stamp = tuple[int, int, int]


def stamp_of(path: Path) -> Stamp | None:
    """A value that changes whenever the file does. None if there is no file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


class AddedNetworks:
    """Loads a file on first use, and again when it changes, so a pipeline's `sha256` is that of the file on disk."""

    def __init__(self, folder: Path | None, loader: Loader) -> None:
        self._folder = folder
        self._loader = loader
        self._loaded: dict[str, tuple[Stamp, Pipeline | None]] = {}  # None for a file that is unusable
        self._loading = threading.Lock()

    def names(self) -> list[str]:
        return sorted(name for name in self._files() if name.lower() not in BUILT_IN)

    def refused_files(self) -> list[Path]:
        """The files that are not used, because they have a built-in pipeline's name."""
        return [path for name, path in self._files().items() if name.lower() in BUILT_IN]

    def get(self, name: str) -> Pipeline:
        """Raises `Unavailable` if the file is missing or unusable."""
        path = self._files().get(name) if name.lower() not in BUILT_IN else None
        if path is None or (stamp := stamp_of(path)) is None:
            detail = f"There is no pipeline {name!r}. Put {name}.onnx in the folder of added networks."
            raise Unavailable("network_missing", detail)
        if not self._is_current(name, stamp):
            with self._loading:
                if not self._is_current(name, stamp):
                    self._loaded[name] = stamp, self._load(name, path)
                    release_freed_memory()
        if (pipeline := self._loaded[name][1]) is None:
            raise Unavailable(
                "network_unusable",
                f"{path.name} is damaged, or is not an ArcFace-style network: it must take (batch, 3, 112, 112) floats "
                "and give one vector for each face. The service's log has the cause.",
            )
        return pipeline

    def _files(self) -> dict[str, Path]:
        paths = self._folder.glob("*.onnx") if self._folder else ()
        return {path.stem: path for path in paths if not path.name.startswith(".")}

    def _is_current(self, name: str, stamp: Stamp) -> bool:
        return name in self._loaded and self._loaded[name][0] == stamp

    def _load(self, name: str, path: Path) -> Pipeline | None:
        try:
            graph = path.read_bytes()
            embedder = ArcFace(published_network(graph))
            size = _vector_size(embedder)
        except Exception as error:  # onnxruntime's errors share no base class
            log.error("%s cannot be used: %s", path, error)
            return None
        tests, sha256 = yunet_enrolment_tests(self._loader), hashlib.sha256(graph).hexdigest()
        return Extractor(name, self._loader.yunet, embedder, tests, size, sha256=sha256)


def _vector_size(embedder: ArcFace) -> int:
    """Found by a trial run. Raises `ValueError` if the vectors could not tell people apart."""
    images = np.random.default_rng(0).integers(256, size=(2, SFACE_SIDE, SFACE_SIDE, 3), dtype=np.uint8)
    with np.errstate(invalid="ignore"):
        one, other = map(embedder.embed, images)
    if not np.isfinite([one, other]).all() or np.array_equal(one, other):
        raise ValueError("its output is not a finite vector that depends on the image")
    return len(one)
