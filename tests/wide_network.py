"""SFace widened to 512 numbers and saved as an ArcFace-style file. It stands in for networks such as AuraFace."""

import numpy as np
import onnx

from app.vision.networks import graphs, weights
from tests.shared_data import shared

SIZE = 512


def write_wide_network(path, *, seed=0, batch="batch"):
    """Write the file, and return `path`. Similarities are SFace's, but each `seed` gives unrelated vectors.

    `batch` is the first dimension of the input: a name if it is free, or a number.
    """
    chain = graphs.sface(shared("weights") / weights.SFACE.filename)
    model = onnx.load_from_string(graphs.float_graph(chain))
    graph, (narrow,) = model.graph, model.graph.output
    rotation, _ = np.linalg.qr(np.random.default_rng(seed).normal(size=(SIZE, len(chain.head))))
    graph.initializer.append(onnx.numpy_helper.from_array(rotation.T.astype(np.float32), "widening"))
    graph.node.insert(0, onnx.helper.make_node("Identity", ["data"], ["input"]))
    graph.node.append(onnx.helper.make_node("MatMul", [narrow.name, "widening"], ["embedding"]))
    graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info("data", onnx.TensorProto.FLOAT, [batch, 3, 112, 112]))
    narrow.CopyFrom(onnx.helper.make_tensor_value_info("embedding", onnx.TensorProto.FLOAT, [batch, SIZE]))
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path
