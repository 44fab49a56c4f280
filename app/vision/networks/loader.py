"""Loading each network from a folder of weights, on the fastest runtime that works here."""

import logging
from functools import cached_property
from pathlib import Path

from app.vision.networks import minifasnet, weights
from app.vision.networks.neural import SFace, YuNet
from app.vision.networks.runtimes import Network, onnxruntime_network

log = logging.getLogger(__name__)

_NO_OPENVINO = "OpenVINO does not work here, so the slower onnxruntime serves: %s"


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
