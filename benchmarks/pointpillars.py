"""The speed baseline: PointPillars' backbone and head (Lang et al., 2019), with plain weights.

Its voxelising, pillar encoder, decoding and NMS are left out, all to its advantage. This writes
the two files that `steadysight bench` uses: python -m benchmarks.pointpillars
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from steadysight.deploy import shipped
from steadysight.deploy.timing import CANVAS
from steadysight.scene.files import write_atomically


def baseline_onnx(on_device: bool) -> bytes:
    """`on_device` makes the canvas and reduces the head in the graph, so no time goes on copies."""
    nodes, weights = [], []

    def constant(name: str, shape: tuple[int, ...], value: float) -> None:
        """A runtime fills it in as it starts, so the file is tiny."""
        weights.append(numpy_helper.from_array(np.array(shape), f"{name}.shape"))
        filling = numpy_helper.from_array(np.float32([value]))
        nodes.append(helper.make_node("ConstantOfShape", [f"{name}.shape"], [name], value=filling))

    def layer(
        kind: str, source: str, shape: tuple[int, ...], stride: int, relu: bool = True
    ) -> str:
        name = f"layer{len(nodes)}"
        inputs, outputs = shape[1::-1] if kind == "Conv" else shape[:2]
        constant(f"{name}.weight", shape, 1 / (inputs * shape[2] ** 2))
        constant(f"{name}.bias", (outputs,), 0.1)
        arguments = [source, f"{name}.weight", f"{name}.bias"]
        pads = [int(shape[2] == 3)] * 4
        nodes.append(helper.make_node(kind, arguments, [name], strides=[stride] * 2, pads=pads))
        if relu:
            nodes.append(helper.make_node("Relu", [name], [f"{name}.relu"]))
        return str(nodes[-1].output[0])

    features, channels, scales = "canvas", 64, []
    if on_device:
        weights.append(numpy_helper.from_array(np.array(CANVAS), "size"))
        nodes.append(helper.make_node("Expand", ["canvas", "size"], [features := "filled"]))
    for depth, width, zoom in ((4, 64, 1), (6, 128, 2), (6, 256, 4)):
        for index in range(depth):
            features = layer("Conv", features, (width, channels, 3, 3), 1 if index else 2)
            channels = width
        scales.append(layer("ConvTranspose", features, (width, 128, zoom, zoom), zoom))
    nodes.append(helper.make_node("Concat", scales, ["joined"], axis=1))
    head = layer("Conv", "joined", (72, 384, 1, 1), 1, relu=False)
    if on_device:
        nodes.append(helper.make_node("ReduceMax", [head], [head := "best"]))
    graph = helper.make_graph(
        nodes,
        "pointpillars",
        [
            helper.make_tensor_value_info(
                "canvas", TensorProto.FLOAT, (1, 1, 1, 1) if on_device else CANVAS
            )
        ],
        [helper.make_tensor_value_info(head, TensorProto.FLOAT, None)],
        weights,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    return bytes(model.SerializeToString())


if __name__ == "__main__":
    for device, path in shipped.POINTPILLARS.items():
        write_atomically(path, baseline_onnx(device == "cuda"))
