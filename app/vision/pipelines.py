"""Both pipelines, and whether the neural one can be had."""

import logging
import threading
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from app.errors import Unavailable
from app.vision import weights
from app.vision.classic import Cascade, GaborProjection
from app.vision.extraction import Extractor
from app.vision.face import Pipeline, PipelineName
from app.vision.fitted import fitted
from app.vision.memory import release_freed_memory, stop_heap_hoarding
from app.vision.neural import SFace, YuNet
from app.vision.quality import CoverTest
from app.vision.runtimes import Network, onnxruntime_network

if TYPE_CHECKING:
    from app.vision.graphs import Chain

log = logging.getLogger(__name__)

DOWNLOAD_WAIT_SECONDS = 7.0
HOW_TO_UPGRADE = (
    "To get the neural pipeline, run `facegate weights` on a machine with internet access, "
    "point FACEGATE_WEIGHTS_DIR at a copy of its folder, and restart."
)


class Pipelines:
    """With a `weights_dir`, weights are only ever read from it. Without, they are fetched once to `download_dir`."""

    def __init__(
        self, weights_dir: Path | None, download_dir: Path, runtime: Literal["auto", "onnxruntime"] = "auto"
    ) -> None:
        self._folder = weights_dir or download_dir
        self._may_download = weights_dir is None
        self._may_quantise = runtime == "auto" and find_spec("openvino") is not None
        self._neural: Pipeline | None = None
        self._problem = "The weights have not been loaded yet."
        self.runtime = "none"

    def prepare(self, download: bool = True) -> None:
        """Load the networks. A download that outlasts the wait carries on, and loads them when it ends."""
        if self._neural is not None:
            return
        stop_heap_hoarding()
        lacking = weights.lacking(self._folder)
        if not lacking:
            self._load()
        elif download and self._may_download:
            self._problem = "The weights are still being downloaded."
            thread = threading.Thread(target=self._download_and_load, name="weights", daemon=True)
            thread.start()
            thread.join(DOWNLOAD_WAIT_SECONDS)
        else:
            self._problem = f"{self._folder} has no intact {' or '.join(each.filename for each in lacking)}."

    def get(self, name: PipelineName) -> Pipeline:
        if name == "classic":
            return self._classic
        if self._neural is None:
            raise Unavailable("weights_missing", f"The neural pipeline is unavailable. {self.neural_problem}")
        return self._neural

    @property
    def neural_problem(self) -> str | None:
        return None if self._neural else f"{self._problem} {HOW_TO_UPGRADE}"

    @property
    def preferred(self) -> PipelineName:
        return "neural" if self._neural else "classic"

    @cached_property
    def _classic(self) -> Pipeline:
        detector = Cascade(fitted("landmark_steps"), fitted("face_test"))
        return Extractor(
            "classic",
            detector,
            GaborProjection(fitted("gabor_mean"), fitted("gabor_projection")),
            [CoverTest(fitted("cover_tests"))],
            mirror_blind=True,
        )

    def _download_and_load(self) -> None:
        try:
            weights.download(self._folder)
        except Unavailable as error:
            self._problem = error.detail
        else:
            self._load()

    def _load(self) -> None:
        from app.vision import graphs

        detector = YuNet(onnxruntime_network(graphs.yunet(self._folder / weights.YUNET.filename)))
        self.runtime, network = self._fastest(graphs.sface(self._folder / weights.SFACE.filename))
        sface = SFace(network)
        self._neural = Extractor("neural", detector, sface, [CoverTest(fitted("cover_tests")), sface.human_test])
        release_freed_memory()

    def _fastest(self, sface: "Chain") -> tuple[str, Network]:
        from app.vision.graphs import float_graph

        if self._may_quantise:
            try:
                from app.vision.quantised import quantised_network

                return "openvino int8", quantised_network(sface)
            except (ImportError, RuntimeError) as error:
                log.warning("OpenVINO does not work here, so the slower onnxruntime serves: %s", error)
        return "onnxruntime f32", onnxruntime_network(float_graph(sface))
