"""A model to one ONNX file of standard operators, checked against torch before it is written."""

import warnings
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch

from steadysight.data.datasets import open_dataset
from steadysight.deploy import shipped
from steadysight.deploy.inputs import graph_inputs
from steadysight.deploy.model_file import describe
from steadysight.deploy.parity import check_parity
from steadysight.deploy.precision import to_fp16, to_int8
from steadysight.deploy.runtime import Arrays, Runtime, fold_constants
from steadysight.fusion.model import Model
from steadysight.fusion.outputs import Outputs
from steadysight.scene.boxes import turn
from steadysight.scene.files import write_atomically
from steadysight.scene.frame import Frame

OPSET = 18


def export(
    model: Model, path: Path, precision: str = "fp32", calibration: Iterable[Frame] = ()
) -> None:
    """`calibration` sets the ranges of INT8."""
    frames = _probe_frames(model.config.cameras)
    proto = to_onnx(model, frames[0])
    probes = [graph_inputs(frame, model.config, seed) for seed, frame in enumerate(frames)]
    runtime = Runtime(proto.SerializeToString())
    for inputs in probes:
        check_parity(run_torch(model, inputs), runtime(inputs), "the exported graph")
    if precision != "fp32":
        ranges = (graph_inputs(frame, model.config) for frame in calibration)
        proto = to_fp16(proto) if precision == "fp16" else to_int8(proto, ranges)
        lower = Runtime(proto.SerializeToString())(probes[0])
        check_parity(runtime(probes[0]), lower, f"the {precision} graph", precision)
    write_atomically(path, proto.SerializeToString())


def run_torch(model: Model, inputs: Arrays) -> Arrays:
    with torch.no_grad():
        outputs = model(**{name: torch.tensor(value) for name, value in inputs.items()})
    return {name: value.numpy() for name, value in outputs._asdict().items()}


def to_onnx(model: Model, example: Frame) -> onnx.ModelProto:
    arrays = graph_inputs(example, model.config)
    with TemporaryDirectory() as folder, warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # the tracer remarks on every size that it holds fixed
        traced, folded = Path(folder, "traced.onnx"), Path(folder, "folded.onnx")
        torch.onnx.export(
            model.eval(),
            tuple(map(torch.tensor, arrays.values())),
            traced,
            input_names=list(arrays),
            output_names=list(Outputs._fields),
            dynamic_axes={"points": {0: "N"}, "image": {1: "H", 2: "W"}},
            opset_version=OPSET,
            dynamo=False,  # the newer exporter takes twenty times as long on this graph
        )
        fold_constants(traced, folded)
        proto = onnx.load(folded)
    del proto.opset_import[:]
    proto.opset_import.append(onnx.helper.make_opsetid("", OPSET))
    shapes = {name: value.shape for name, value in run_torch(model, arrays).items()}
    for output in proto.graph.output:
        kind = output.type.tensor_type.elem_type
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, kind, shapes[output.name]))
    onnx.helper.set_model_props(proto, describe(model.config, asdict(model.defences)))
    onnx.checker.check_model(proto)
    return proto


def _probe_frames(cameras: int) -> list[Frame]:
    """The demo frame; with an image of another size; and with none, and points all round."""
    frame = open_dataset(shipped.DEMO)[0].frame()
    frame = replace(frame, other_cameras=frame.views * (cameras - 1))
    around = np.vstack([turn(frame.points[:, :3], yaw) for yaw in np.arange(4) * np.pi / 2])
    assert frame.image is not None
    cropped = replace(frame, image=frame.image[:300, :900])
    return [frame, cropped, replace(frame, points=around, image=None)]
