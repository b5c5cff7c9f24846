"""Checkpoints and ONNX files of the small networks, each of which is made from a few settings."""

import io
import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from steadysight.deploy.checkpoint import load_tensors, save_tensors
from steadysight.deploy.export import OPSET
from steadysight.deploy.parity import ParityError
from steadysight.deploy.runtime import FORMAT_VERSION, Runtime
from steadysight.scene.errors import InputError
from steadysight.scene.files import write_atomically

_TOLERANCE = 0.01


class Network(nn.Module):
    """`settings` are the arguments that make one like it."""

    task: ClassVar[str]
    outputs: ClassVar[tuple[str, ...]]
    free_axes: ClassVar[Mapping[str, Mapping[int, str]]]  # of the inputs

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = settings

    def example(self, size: int) -> dict[str, Tensor]:
        """Inputs by name, whose free axes grow with `size`."""
        raise NotImplementedError


Kind = TypeVar("Kind", bound=Network)


def load_network(kind: type[Kind], path: Path) -> Kind:
    tensors, metadata = load_tensors(path)
    if metadata.get("task") != kind.task:
        raise InputError(f"{path}: not a checkpoint for {kind.task}")
    network = kind(**json.loads(metadata["settings"]))
    network.load_state_dict(tensors)
    return network.eval()


def publish(network: Network, stem: Path) -> None:
    """Writes STEM.safetensors and, if it gives what torch gives at another size, STEM.onnx."""
    about = {"task": network.task, "settings": json.dumps(network.settings)}
    save_tensors(stem.with_suffix(".safetensors"), network.state_dict(), **about)
    traced, probe, buffer = network.example(2), network.example(3), io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.cpu().eval(),
            tuple(traced.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(traced),
            output_names=list(network.outputs),
            dynamic_axes=network.free_axes,
            opset_version=OPSET,
            dynamo=False,
        )
        expected = network(*probe.values())
    proto = onnx.load_from_string(buffer.getvalue())
    onnx.helper.set_model_props(proto, {"format_version": FORMAT_VERSION, **about})
    actual = Runtime(proto.SerializeToString())(
        {name: each.numpy() for name, each in probe.items()}
    )
    for name, value in zip(network.outputs, expected, strict=True):
        if not np.allclose(actual[name], value, atol=_TOLERANCE):
            raise ParityError(f"the exported {name} differ from torch's, so the file is refused")
    write_atomically(stem.with_suffix(".onnx"), proto.SerializeToString())
