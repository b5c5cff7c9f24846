"""An exported graph with its networks in FP16 or INT8. Geometry and indices stay in 32 bits."""

import logging
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from steadysight.deploy.runtime import Arrays

PRECISIONS = ("fp32", "fp16", "int8")
# Nodes are named after the modules that made them. The last layers, which give metres and logits,
# are left out, as is the refiners' first, which reads metres.
_BACKBONES = r"/(bev|camera)/(?!heat|codes|segments)"
_IN_FP16 = re.compile(rf"{_BACKBONES}|/(local|informed)(_\d+)?/")
# Of the camera's layers, only the plain convolutions: its depthwise blocks are small and delicate.
_IN_INT8 = re.compile(
    r"/bev/(?!heat|codes|sparse)|/camera/(backbone/stride_8/stride_8\.[1-4]|\w+_up)|/informed"
)
_BETWEEN_LAYERS = ("Relu", "Add", "Resize")


def _layers(proto: onnx.ModelProto, names: re.Pattern[str]) -> list[str]:
    """The matching layers, and the steps that only join them."""
    chosen: list[str] = []
    made: set[str] = set()
    for node in proto.graph.node:
        sources = node.input[: 2 if node.op_type == "Add" else 1]
        is_layer = node.op_type in ("Conv", "Gemm") and names.match(node.name)
        if is_layer or (node.op_type in _BETWEEN_LAYERS and made.issuperset(sources)):
            chosen.append(node.name)
            made.update(node.output)
    return chosen


def _labelled(proto: onnx.ModelProto, precision: str) -> onnx.ModelProto:
    metadata = {each.key: each.value for each in proto.metadata_props}
    helper.set_model_props(proto, metadata | {"precision": precision})
    del proto.graph.value_info[:]
    return proto


def to_fp16(source: onnx.ModelProto) -> onnx.ModelProto:
    proto = onnx.load_from_string(source.SerializeToString())
    graph, chosen = proto.graph, set(_layers(proto, _IN_FP16))
    weights = {each.name: each for each in graph.initializer}
    nodes: list[NodeProto] = []
    halved: set[str] = set()
    for node in graph.node:
        if node.name not in chosen:
            nodes.append(node)
            continue
        for index, name in enumerate(node.input[: 1 if node.op_type == "Resize" else None]):
            node.input[index] = half = f"{name}/fp16"
            if name in weights and name not in halved:
                values = numpy_helper.to_array(weights[name]).astype(np.float16)
                weights[half] = numpy_helper.from_array(values, half)
            elif name not in halved:
                nodes.append(helper.make_node("Cast", [name], [half], to=TensorProto.FLOAT16))
            halved.add(name)
        (name,) = node.output
        node.output[0] = f"{name}/fp16"
        halved.add(name)
        nodes += [node, helper.make_node("Cast", node.output, [name], to=TensorProto.FLOAT)]

    needed, kept = {each.name for each in graph.output}, []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    used = [weight for name, weight in weights.items() if name in needed]
    graph.CopyFrom(helper.make_graph(kept[::-1], graph.name, graph.input, graph.output, used))
    return _labelled(proto, "fp16")


class _Frames:
    def __init__(self, frames: Iterator[Arrays]) -> None:
        self.get_next = lambda: next(frames, None)


def to_int8(source: onnx.ModelProto, frames: Iterable[Arrays]) -> onnx.ModelProto:
    """Symmetric, and with float biases, as TensorRT wants it. `frames` set the ranges."""
    from onnxruntime import quantization

    logging.disable(logging.WARNING)  # it advises a step that export has taken already
    try:
        with TemporaryDirectory() as folder:
            quantization.quantize_static(
                onnx.load_from_string(source.SerializeToString()),
                Path(folder, "int8.onnx"),
                _Frames(iter(frames)),
                per_channel=True,
                nodes_to_quantize=_layers(source, _IN_INT8),
                op_types_to_quantize=["Conv", "Gemm", *_BETWEEN_LAYERS],
                extra_options={
                    "ActivationSymmetric": True,
                    "QuantizeBias": False,
                    "DedicatedQDQPair": True,
                    "CalibMovingAverage": True,  # so that no one frame sets a range
                },
            )
            proto = onnx.load(Path(folder, "int8.onnx"))
    finally:
        logging.disable(logging.NOTSET)
    del proto.opset_import[:], proto.metadata_props[:]
    proto.opset_import.extend(source.opset_import)
    proto.metadata_props.extend(source.metadata_props)
    return _labelled(proto, "int8")
