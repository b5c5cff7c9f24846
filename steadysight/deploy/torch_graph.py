"""An ONNX graph, run operator by operator in torch.

Shapes and settings stay on the host, and each constant is copied to the device once, so a run
never waits for the device. That is what lets a CUDA graph record it.
"""

from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor

from steadysight.deploy.runtime import UnavailableError
from steadysight.deploy.torch_operators import OPERATORS, SETTINGS_FROM


def _tensor(value: Any) -> Any:
    is_tensor = isinstance(value, onnx.TensorProto)
    return torch.tensor(onnx.numpy_helper.to_array(value)) if is_tensor else value


class TorchGraph:
    def __init__(self, path: Path, device: torch.device) -> None:
        graph = onnx.load(path).graph
        if unknown := sorted({node.op_type for node in graph.node} - OPERATORS.keys()):
            raise UnavailableError(f"{path}: the torch back end has no {unknown[0]}; use another")
        self._device = device
        self._constants = {each.name: _tensor(each) for each in graph.initializer}
        self._outputs = [each.name for each in graph.output]
        self._nodes = [
            (
                node.op_type,
                list(node.input),
                list(node.output),
                {a.name: _tensor(onnx.helper.get_attribute_value(a)) for a in node.attribute},
            )
            for node in graph.node
        ]
        self._last_use = {name: i for i, node in enumerate(graph.node) for name in node.input}
        self._last_use |= dict.fromkeys(self._outputs, -1)
        self._shapes: list[torch.Size] = []
        self._copies: dict[str, Tensor] = {}

    @torch.inference_mode()
    def __call__(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        if (shapes := [value.shape for value in inputs.values()]) != self._shapes:
            self._shapes, self._copies = shapes, {}
        values = self._constants | inputs
        for number, (kind, sources, targets, settings) in enumerate(self._nodes):
            first = SETTINGS_FROM.get(kind, len(sources))
            data = [values[name] for name in sources[:first]]
            if any(each.device.type != "cpu" for each in data):
                data = [self._on_device(name, values[name]) for name in sources[:first]]
            listed = [values[name].tolist() if name else None for name in sources[first:]]
            results = OPERATORS[kind](*data, *listed, **settings)
            values.update(
                zip(targets, results if isinstance(results, tuple) else [results], strict=True)
            )
            for name in sources:
                if self._last_use[name] == number:
                    values.pop(name, None)
        return {name: self._on_device(name, values[name]) for name in self._outputs}

    def _on_device(self, name: str, value: Tensor) -> Tensor:
        if value.device.type == self._device.type:
            return value
        if name not in self._copies:
            self._copies[name] = value.to(self._device)
        return self._copies[name]
