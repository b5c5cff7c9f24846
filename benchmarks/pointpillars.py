"""The speed baseline: PointPillars' backbone and head (Lang et al., 2019), with random weights.

Its voxelising, pillar encoder, decoding and NMS are left out, all to its advantage.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

CANVAS = (1, 64, 496, 432)


def baseline_onnx() -> bytes:
    rng, nodes, weights = np.random.default_rng(0), [], []

    def layer(
        kind: str, source: str, shape: tuple[int, ...], stride: int, relu: bool = True
    ) -> str:
        name = f"layer{len(nodes)}"
        inputs, outputs = shape[1::-1] if kind == "Conv" else shape[:2]
        kernel = rng.normal(0, (2 / inputs) ** 0.5 / shape[2], shape).astype(np.float32)
        weights.append(numpy_helper.from_array(kernel, f"{name}.weight"))
        weights.append(numpy_helper.from_array(np.zeros(outputs, np.float32), f"{name}.bias"))
        arguments = [source, f"{name}.weight", f"{name}.bias"]
        pads = [int(shape[2] == 3)] * 4
        nodes.append(helper.make_node(kind, arguments, [name], strides=[stride] * 2, pads=pads))
        if relu:
            nodes.append(helper.make_node("Relu", [name], [f"{name}.relu"]))
        return str(nodes[-1].output[0])

    features, channels, scales = "canvas", 64, []
    for depth, width, zoom in ((4, 64, 1), (6, 128, 2), (6, 256, 4)):
        for index in range(depth):
            features = layer("Conv", features, (width, channels, 3, 3), 1 if index else 2)
            channels = width
        scales.append(layer("ConvTranspose", features, (width, 128, zoom, zoom), zoom))
    nodes.append(helper.make_node("Concat", scales, ["joined"], axis=1))
    head = layer("Conv", "joined", (72, 384, 1, 1), 1, relu=False)
    graph = helper.make_graph(
        nodes,
        "pointpillars",
        [helper.make_tensor_value_info("canvas", TensorProto.FLOAT, CANVAS)],
        [helper.make_tensor_value_info(head, TensorProto.FLOAT, (1, 72, 248, 216))],
        weights,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    return bytes(model.SerializeToString())
