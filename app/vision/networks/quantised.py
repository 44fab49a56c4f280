"""Networks on OpenVINO. SFace runs in 8-bit integers: up to twice as fast as floats, with nearly the same vectors.

No calibration photos are needed, because batch normalisation recorded every channel's mean and spread in training
(Nagel, van Baalen, Blankevoort and Welling, 2019).
"""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import cv2
import numpy as np

from app.vision.networks.graphs import Chain, Layer
from app.vision.networks.runtimes import Network, Pool, Tensor

# OpenVINO's model converter reports to its maker when imported, and `openvino` imports it if it can.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]

import openvino  # noqa: E402
from openvino import opset13 as ops  # noqa: E402

REACH_SDS = 12  # activations have long tails, and clipping them costs more than coarser steps do
MAX_WEIGHT = 63  # with 127, sums of products overflow on processors without VNNI, and results would vary by machine
SETTINGS = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False, "NUM_STREAMS": 0}  # in the caller's thread

# OpenVINO takes the choice of a kernel only from a model file. This is the smallest one that holds it.
_KERNEL_CHOICE = b"""<net version="11"><layers>
<layer id="0" name="x" type="Parameter" version="opset1"><data shape="" element_type="f32"/>
<rt_info><attribute name="primitives_priority" version="0" value="cpu:jit_avx2_dw"/></rt_info>
<output><port id="0" precision="FP32"/></output></layer>
<layer id="1" name="y" type="Result" version="opset1"><input><port id="0"/></input></layer>
</layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/></edges></net>"""
_AVX2, _AVX_512 = 11, 13  # OpenCV's numbers for them

Node = Any


def quantised_network(chain: Chain) -> Network:
    """Runs SFace, mostly in integers."""
    core = openvino.Core()
    has_bfloat = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    model = _model(chain, _spelt_out_prelu if has_bfloat else _fused_prelu)
    if cv2.checkHardwareSupport(_AVX2) and not cv2.checkHardwareSupport(_AVX_512):
        _choose_depthwise_kernel(core, model)
    return _network(core, model, SETTINGS)


def float_network(graph: bytes, shape: list[int]) -> Network:
    """Runs a serialised ONNX model in 32-bit floats, on inputs of one `shape`."""
    core = openvino.Core()
    model = core.read_model(graph)
    model.reshape(shape)
    return _network(core, model, SETTINGS | {"INFERENCE_PRECISION_HINT": "f32"})


def _network(core: Any, model: Any, settings: Mapping[str, object]) -> Network:
    # Requests of one compiled model take turns, so each thread needs a model of its own.
    requests = Pool(lambda: core.compile_model(model, "CPU", settings).create_infer_request())

    def run(image: Tensor) -> Tensor:
        with requests.borrow() as request:
            request.get_input_tensor().data[:] = image  # quicker than passing it
            output: Tensor = request.infer()[0]
            return output

    return run


def _choose_depthwise_kernel(core: Any, model: Any) -> None:
    """With AVX2 alone, this kernel takes a quarter less time than the one that OpenVINO picks."""
    holder = core.read_model(_KERNEL_CHOICE).get_parameters()[0]
    for node in model.get_ops():
        if node.get_type_name() == "GroupConvolution":
            for name, choice in holder.rt_info.items():
                node.set_rt_info(choice, name)


def _model(chain: Chain, prelu: Callable[[Node, Tensor], Node]) -> Any:
    """Only the layers that mix channels become integer: they are nine tenths of the work.

    The rest are floats, which OpenVINO makes bfloat16 on a processor that has it.
    """
    x = image = ops.parameter([1, 3, 112, 112], np.float32)
    for before, layer in zip([None, *chain.layers], chain.layers, strict=False):
        if before is None or layer.groups > 1:
            x = _float_convolution(x, layer)
        else:
            x = _integer_convolution(x, before, layer.kernel, layer.bias)
        x = prelu(x, layer.slope)
    x = _integer_convolution(x, chain.layers[-1], chain.head, chain.head_bias)
    return openvino.Model([ops.reshape(x, [1, -1], special_zero=False)], [image])


def _fused_prelu(x: Node, slope: Tensor) -> Node:
    """OpenVINO fuses it into the convolution. With AVX2 alone, that saves 4% of the time."""
    return ops.prelu(x, _per_channel(slope))


def _spelt_out_prelu(x: Node, slope: Tensor) -> Node:
    """On a processor with bfloat16, the fused one takes a quarter of all the time."""
    return ops.add(x, ops.multiply(ops.minimum(x, np.float32(0)), _per_channel(slope - 1)))


def _float_convolution(x: Node, layer: Layer) -> Node:
    geometry = [layer.stride] * 2, [layer.padding] * 2, [layer.padding] * 2, [1, 1]
    if layer.groups > 1:
        x = ops.group_convolution(x, ops.constant(layer.kernel[:, None]), *geometry)
    else:
        x = ops.convolution(x, ops.constant(layer.kernel), *geometry)
    return ops.add(x, _per_channel(layer.bias))


def _integer_convolution(x: Node, source: Layer, kernel: Tensor, bias: Tensor) -> Node:
    """An unpadded convolution of `source`'s output, with each input channel spread over 0 to 255."""
    levels = source.mean + source.sd * np.linspace(-REACH_SDS, REACH_SDS, 97, dtype=np.float32)[:, None]
    outputs = np.where(levels > 0, levels, levels * source.slope)
    likelihood = np.exp(-(((levels - source.mean) / source.sd) ** 2) / 2)
    typical = np.average(outputs, axis=0, weights=likelihood)
    step = np.ptp(outputs, axis=0) / 255
    low = np.round(outputs.min(axis=0) / step) * step  # zero, the commonest output, stays exact
    x = ops.fake_quantize(x, _per_channel(low), _per_channel(low + 255 * step), np.float32(0), np.float32(255), 256)

    scaled = kernel * step[:, None, None]
    unit = np.maximum(scaled.max(axis=(1, 2, 3)), -scaled.min(axis=(1, 2, 3))).reshape(-1, 1, 1, 1) / MAX_WEIGHT
    scaled /= unit
    integers = scaled.round(out=scaled).astype(np.int8)
    # The bias makes a typical input come out exactly, whatever the rounding did.
    bias = (
        bias + kernel.sum(axis=(2, 3)) @ typical - unit.ravel() * (scaled.sum(axis=(2, 3)) @ ((typical - low) / step))
    )

    weights = ops.multiply(ops.convert(ops.constant(integers), np.float32), ops.constant(unit))
    return ops.add(ops.convolution(x, weights, [1, 1], [0, 0], [0, 0], [1, 1]), _per_channel(bias))


def _per_channel(values: Tensor) -> Node:
    return ops.constant(values.astype(np.float32).reshape(1, -1, 1, 1))
