"""An ONNX graph, run operator by operator in torch.

Whatever follows from shapes and constants alone is worked out on the host. The steps that remain
never wait for the device, which is what lets a CUDA graph record them.
"""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import onnx
import torch
from torch import Tensor

from steadysight.deploy.runtime import UnavailableError
from steadysight.deploy.torch_operators import OPERATORS, SETTINGS_FROM

Tensors: TypeAlias = dict[str, Tensor]


class Step(NamedTuple):
    kind: str
    sources: list[str]
    targets: list[str]
    attributes: dict[str, Any]
    settings: Sequence[Any] = ()

    def results(self, values: Tensors) -> Tensors:
        data = (values[name] for name in self.sources)
        made = OPERATORS[self.kind](*data, *self.settings, **self.attributes)
        return dict(zip(self.targets, made if isinstance(made, tuple) else [made], strict=True))


class Plan(NamedTuple):
    """The work for inputs of certain shapes."""

    steps: list[Step]
    weights: Tensors
    by_shape: Tensors  # constants that change with those shapes
    outputs: Tensors  # for the inputs that it was made with


def spent_after(steps: Sequence[Step], wanted: Collection[str]) -> list[list[str]]:
    """For each step, the values that no later one needs."""
    spent: list[list[str]] = [[] for _ in steps]
    for name, number in {n: i for i, step in enumerate(steps) for n in step.sources}.items():
        spent[number] += [name] * (name not in wanted)
    return spent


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
        self._nodes = list(map(self._step, graph.node))
        self._spent = spent_after(self._nodes, self._outputs)
        self._weights: Tensors = {}

    def _step(self, node: onnx.NodeProto) -> Step:
        index = self._constants.get(node.input[-1])
        is_view = node.op_type == "Gather" and index is not None and index.ndim == 0
        attributes = {a.name: _tensor(onnx.helper.get_attribute_value(a)) for a in node.attribute}
        return Step(
            "Select" if is_view else node.op_type, [*node.input], [*node.output], attributes
        )

    @torch.no_grad()
    def run(self, inputs: Tensors) -> Plan:
        known, live, plan = dict(self._constants), dict(inputs), Plan([], self._weights, {}, {})

        def placed(name: str) -> Tensor:
            if name in live:
                return live[name]
            kept = plan.weights if name in self._constants else plan.by_shape
            if name not in kept:
                kept[name] = self._uploaded(known[name])
            return kept[name]

        for node, spent in zip(self._nodes, self._spent, strict=True):
            first = SETTINGS_FROM.get(node.kind, len(node.sources))
            settings = [known[name].tolist() if name else None for name in node.sources[first:]]
            step = node._replace(sources=node.sources[:first], settings=settings)
            if live.keys().isdisjoint(step.sources):
                known |= step.results(known)
            elif step.kind == "Shape":
                known |= step.results(live)
            else:
                live |= step.results({name: placed(name) for name in step.sources})
                plan.steps.append(step)
            for name in spent:
                live.pop(name, None)
        return plan._replace(outputs={name: placed(name) for name in self._outputs})

    def _uploaded(self, value: Tensor) -> Tensor:
        if value.ndim == 4 and value.dtype == torch.float16:  # the layout that tensor cores read
            value = value.contiguous(memory_format=torch.channels_last)
        return value.to(self._device)
