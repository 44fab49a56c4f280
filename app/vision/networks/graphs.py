"""The published ONNX files, rewritten into networks that any runtime runs, and runs fast."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from app.vision.networks.neural import STRIDES
from app.vision.networks.runtimes import Tensor

Constants = dict[str, Tensor]
Shapes = dict[str, list[int | str | None]]


@dataclass(frozen=True)
class Layer:
    """A convolution with its batch normalisation folded in, then a PReLU. All but `kernel` are (out,)."""

    kernel: Tensor  # (out, in, side, side); `in` is 1 if each channel is filtered alone
    bias: Tensor
    stride: int
    slope: Tensor
    mean: Tensor  # of the PReLU's input during training
    sd: Tensor

    @property
    def groups(self) -> int:
        return len(self.kernel) if self.kernel.shape[1] == 1 else 1

    @property
    def padding(self) -> int:
        return int(self.kernel.shape[2]) // 2


@dataclass(frozen=True)
class Chain:
    """SFace: layers, then one linear map. Takes (1, 3, 112, 112) RGB, scaled to lie between -1 and 1."""

    layers: list[Layer]
    head: Tensor  # (128, channels, 7, 7)
    head_bias: Tensor


def yunet(path: Path) -> bytes:
    """Takes (1, 3, height, width) BGR, of any size that is a multiple of 32, and gives (16, cells), finest grid first.

    A cell holds two logits (face, object), a box and five landmarks. The file has narrow layers for each of those,
    which together fill one vector register, so they are merged.
    """
    nodes, constants = with_float_weights(onnx.load(path).graph)
    maker_of = {node.output[0]: node for node in nodes}
    constants["flat"] = np.array([16, -1])
    heads = []

    def convolution_behind(name: str) -> onnx.NodeProto:
        node = maker_of[name]
        return node if node.op_type == "Conv" else convolution_behind(node.input[0])

    def merged(name: str, source: str, parts: list[onnx.NodeProto], **attributes: Any) -> onnx.NodeProto:
        for at, kind in ((1, "kernel"), (2, "bias")):
            constants[f"{name}/{kind}"] = np.concatenate([constants[part.input[at]] for part in parts])
        return helper.make_node("Conv", [source, f"{name}/kernel", f"{name}/bias"], [name], **attributes)

    for stride in STRIDES:
        filters = [convolution_behind(f"{output}_{stride}") for output in ("cls", "obj", "bbox", "kps")]
        mixers = [maker_of[each.input[0]] for each in filters]
        heads += [
            merged(f"mixed{stride}", mixers[0].input[0], mixers),
            merged(f"filtered{stride}", f"mixed{stride}", filters, group=16, pads=[1] * 4),
            helper.make_node("Reshape", [f"filtered{stride}", "flat"], [f"grid{stride}"]),
        ]
    heads.append(helper.make_node("Concat", [f"grid{stride}" for stride in STRIDES], ["cells"], axis=1))
    return _serialised(nodes + heads, constants, {"input": [1, 3, "height", "width"]}, {"cells": [16, "count"]})


def sface(path: Path) -> Chain:
    nodes, constants = with_float_weights(onnx.load(path).graph)
    convolutions, norms, prelus, (linear,) = (
        [node for node in nodes if node.op_type == kind] for kind in ("Conv", "BatchNormalization", "PRelu", "Gemm")
    )
    layers = []
    for convolution, norm, prelu in zip(convolutions, norms[:-2], prelus, strict=True):
        gain, shift = _as_affine(norm, constants)
        sd, mean = (constants[name] for name in norm.input[1:3])
        kernel = constants[convolution.input[1]] * gain[:, None, None, None]
        stride = helper.get_node_attr_value(convolution, "strides")[0]
        layers.append(Layer(kernel, shift, stride, constants[prelu.input[1]].ravel(), mean, np.abs(sd)))

    (gain_before, shift_before), (gain_after, shift_after) = (_as_affine(norm, constants) for norm in norms[-2:])
    head = constants[linear.input[1]].reshape(len(gain_after), len(gain_before), 7, 7)
    head_bias = (head.sum(axis=(2, 3)) @ shift_before + constants[linear.input[2]]) * gain_after + shift_after
    head *= np.outer(gain_after, gain_before)[..., None, None]
    return Chain(layers, head, head_bias)


def float_graph(chain: Chain) -> bytes:
    """Each PReLU is a*x + (1-a)*relu(x) in depthwise convolutions, which onnxruntime keeps in its fast layout."""
    nodes: list[onnx.NodeProto] = []
    constants: Constants = {}

    def add(kind: str, sources: list[str], *weights: Tensor, **attributes: Any) -> str:
        name = f"node{len(nodes)}"
        named = {f"{name}/{index}": weight for index, weight in enumerate(weights)}
        constants.update(named)
        nodes.append(helper.make_node(kind, [*sources, *named], [name], **attributes))
        return name

    x = "input"
    for layer in chain.layers:
        strides, pads, slope = [layer.stride] * 2, [layer.padding] * 4, layer.slope.reshape(-1, 1, 1, 1)
        x = add("Conv", [x], layer.kernel, layer.bias, strides=strides, pads=pads, group=layer.groups)
        straight = add("Conv", [x], slope, group=len(slope))
        bend = add("Conv", [add("Relu", [x])], 1 - slope, group=len(slope))
        x = add("Add", [straight, bend])
    x = add("Gemm", [add("Flatten", [x])], chain.head.reshape(len(chain.head), -1), chain.head_bias, transB=1)
    return _serialised(nodes, constants, {"input": [1, 3, 112, 112]}, {x: [1, len(chain.head)]})


def with_float_weights(graph: onnx.GraphProto) -> tuple[list[onnx.NodeProto], Constants]:
    """Fold the block-quantised weights, which the files unpack on every run."""
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    nodes = []
    for node in graph.node:
        if node.op_type == "DequantizeLinear":
            values, scales, zeros = (constants[name] for name in node.input)
            blocks = values.reshape(scales.size, -1).astype(np.float32)
            blocks -= zeros.reshape(-1, 1)
            blocks *= scales.reshape(-1, 1)
            constants[node.output[0]] = blocks.reshape(values.shape)
        elif node.op_type == "Reshape" and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]].reshape(constants[node.input[1]].tolist())
        else:
            nodes.append(node)
    return nodes, constants


def _as_affine(norm: onnx.NodeProto, constants: Constants) -> tuple[Tensor, Tensor]:
    """A batch normalisation as a gain and a shift for each channel."""
    scale, offset, mean, variance = (constants[name] for name in norm.input[1:])
    gain = scale / np.sqrt(variance + helper.get_node_attr_value(norm, "epsilon"))
    return gain, offset - mean * gain


def _serialised(nodes: list[onnx.NodeProto], constants: Constants, inputs: Shapes, outputs: Shapes) -> bytes:
    def declared(shapes: Shapes) -> list[onnx.ValueInfoProto]:
        return [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in shapes.items()]

    needed = set(outputs)
    for node in reversed(nodes):
        if node.output[0] in needed:
            needed.update(node.input)
    nodes = [node for node in nodes if node.output[0] in needed]
    graph = helper.make_graph(nodes, "prepared", declared(inputs), declared(outputs))
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    for name in sorted(needed & constants.keys()):
        model.graph.initializer.append(numpy_helper.from_array(constants[name], name))
    return bytes(model.SerializeToString())
