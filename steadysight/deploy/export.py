"""A model to one ONNX file of standard operators, checked against torch before it is written."""

import json
import warnings
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray

from steadysight.data.datasets import open_dataset
from steadysight.deploy import shipped
from steadysight.deploy.inputs import graph_inputs
from steadysight.deploy.runtime import FORMAT_VERSION, Runtime, fold_constants
from steadysight.fusion.model import Model
from steadysight.fusion.outputs import Outputs
from steadysight.scene.boxes import turn, wrap_angle
from steadysight.scene.errors import InputError
from steadysight.scene.files import write_atomically
from steadysight.scene.frame import Frame

OPSET = 18
# Rounding can move one point into or out of a proposal's sample, which is worth a few millimetres.
_TOLERANCE = 0.03


class ParityError(InputError):
    """The exported graph and the torch model disagree."""


def export(model: Model, path: Path) -> None:
    frames = _probe_frames()
    content = to_onnx(model, frames[0]).SerializeToString()
    runtime = Runtime(content, "cpu")
    for seed, frame in enumerate(frames):
        inputs = graph_inputs(frame, model.config.image_hw, seed)
        check_parity(run_torch(model, inputs), runtime(inputs))
    write_atomically(path, content)


def run_torch(model: Model, inputs: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    with torch.no_grad():
        outputs = model(**{name: torch.tensor(value) for name, value in inputs.items()})
    return {name: value.numpy() for name, value in outputs._asdict().items()}


def to_onnx(model: Model, example: Frame) -> onnx.ModelProto:
    arrays = graph_inputs(example, model.config.image_hw)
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
    config, defences = json.dumps(asdict(model.config)), json.dumps(asdict(model.defences))
    onnx.helper.set_model_props(
        proto, {"format_version": FORMAT_VERSION, "config": config, "defences": defences}
    )
    onnx.checker.check_model(proto)
    return proto


def check_parity(expected: dict[str, NDArray[Any]], actual: dict[str, NDArray[Any]]) -> None:
    """Each box that either gives must be in the other. Row order is free, since scores can tie."""
    if not all(np.isfinite(value).all() for value in actual.values()):
        raise ParityError("the exported graph gives NaN or infinity; nothing was written")
    for ours, theirs in ((expected, actual), (actual, expected)):
        for key in ("scores", "rejected_scores"):
            for row in np.flatnonzero(ours[key] > min(0.2, ours["scores"].max() * 0.99)):
                gaps = np.column_stack([theirs[k] - ours[k][row] for k in ("boxes", key, "labels")])
                gaps[:, 6] = wrap_angle(gaps[:, 6])
                if (gap := np.abs(gaps).max(1).min()) > _TOLERANCE:
                    raise ParityError(
                        f"the exported graph's boxes differ from torch's by {gap:.3f}; "
                        "nothing was written"
                    )


def _probe_frames() -> list[Frame]:
    """The demo frame; with an image of another size; and with none, and points all round."""
    frame = open_dataset(shipped.DEMO)[0].frame()
    around = np.vstack([turn(frame.points[:, :3], yaw) for yaw in np.arange(4) * np.pi / 2])
    assert frame.image is not None
    cropped = replace(frame, image=frame.image[:300, :900])
    return [frame, cropped, replace(frame, points=around, image=None)]
