"""Loading MiniFASNet V2, the liveness network. Any ONNX export of its makers' weights is accepted."""

from pathlib import Path

import numpy as np

from app.vision.networks.runtimes import Network, published_network

SHAPE = [1, 3, 80, 80]
MAKERS_LOGITS = (-4.358, -2.313, 6.673)  # for the input in `gives_makers_logits`
CHANNEL_BLOCK = 8


def gives_makers_logits(network: Network) -> bool:
    """Whether `network` answers one fixed input as the makers' own weights do."""
    logits = network((np.arange(np.prod(SHAPE)) % 251).astype(np.float32).reshape(SHAPE))
    return logits.shape == (1, 3) and np.allclose(logits, MAKERS_LOGITS, atol=0.01)


def is_genuine(path: Path) -> bool:
    """Whether the file at `path` exists and is the makers' network."""
    try:
        return gives_makers_logits(published_network(path.read_bytes()))
    except Exception:  # onnxruntime's errors share no base class
        return False


def on_onnxruntime(graph: bytes) -> Network:
    """The network at twice the speed if this export can be rewritten, and as it is otherwise."""
    try:
        rewritten = published_network(_rewritten(graph))
        if gives_makers_logits(rewritten):
            return rewritten
    except Exception:  # an export with another layout
        pass
    return published_network(graph)


def _rewritten(graph: bytes) -> bytes:
    """The same function, in a form that onnxruntime keeps in its fast memory layout.

    Channels are padded with zeros to whole blocks. Each PReLU becomes a*x + (1-a)*relu(x) in depthwise convolutions.
    """
    import onnx
    from onnx import helper, numpy_helper

    model = onnx.load_from_string(graph)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}

    def padded(name: str, axes: int = 1) -> None:
        sizes = constants[name].shape
        extra = [-size % CHANNEL_BLOCK if axis < axes and size > 3 else 0 for axis, size in enumerate(sizes)]
        constants[name] = np.pad(constants[name], [(0, each) for each in extra])

    nodes = []
    for node in model.graph.node:
        if node.op_type == "Conv":
            padded(node.input[1], axes=2)
            padded(node.input[2])
            for attribute in node.attribute:
                if attribute.name == "group" and attribute.i > 1:
                    attribute.i = len(constants[node.input[1]])
        if node.op_type != "PRelu":
            nodes.append(node)
            continue
        (x, slope_name), (y,) = node.input, node.output
        padded(slope_name)
        slope = constants[slope_name].reshape(-1, 1, 1, 1)
        constants |= {f"{y}/a": slope, f"{y}/1-a": 1 - slope}
        nodes += [
            helper.make_node("Conv", [x, f"{y}/a"], [f"{y}/straight"], group=len(slope)),
            helper.make_node("Relu", [x], [f"{y}/relu"]),
            helper.make_node("Conv", [f"{y}/relu", f"{y}/1-a"], [f"{y}/bend"], group=len(slope)),
            helper.make_node("Add", [f"{y}/straight", f"{y}/bend"], [y]),
        ]
    used = sorted({name for node in nodes for name in node.input} & constants.keys())
    tensors = [numpy_helper.from_array(constants[name], name) for name in used]
    model.graph.CopyFrom(helper.make_graph(nodes, "rewritten", model.graph.input, model.graph.output, tensors))
    return bytes(model.SerializeToString())
