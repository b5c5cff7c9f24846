"""A graph's steps as a few branches, which a GPU runs side by side and torch can compile."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch._dynamo.exc import TorchDynamoException
from torch.fx.experimental.proxy_tensor import make_fx

from steadysight.deploy.runtime import UnavailableError
from steadysight.deploy.torch_graph import Plan, Step, Tensors, spent_after

Work: TypeAlias = Callable[..., Sequence[Tensor]]
_SENSORS, _GOALS = ("points", "image"), ("boxes", "obstacles")


class Branch(NamedTuple):
    steps: list[Step]
    sources: list[str]  # apart from weights
    targets: list[str]
    sized_by_image: bool

    def work(self, weights: Tensors) -> Work:
        def run(*given: Tensor) -> list[Tensor]:
            values = weights | dict(zip(self.sources, given, strict=True))
            for step, spent in zip(self.steps, spent_after(self.steps, self.targets), strict=True):
                values |= step.results(values)
                for name in spent:
                    del values[name]
            return [values[name] for name in self.targets]

        return run


def branches(plan: Plan) -> list[Branch]:
    """Steps that read the same sensors and serve the same goals, each after those that it needs."""
    sensors: dict[str, frozenset[str]] = defaultdict(frozenset)
    goals: dict[str, frozenset[str]] = defaultdict(frozenset)
    sensors |= {name: frozenset([name]) for name in _SENSORS}
    goals |= {name: frozenset([name]) for name in _GOALS}
    for step in reversed(plan.steps):
        served = frozenset[str]().union(*(goals[name] for name in step.targets))
        goals |= dict.fromkeys(step.targets, served)
        goals |= {name: goals[name] | served for name in step.sources}

    unresized, groups = {"image"}, defaultdict(list)
    for step in plan.steps:
        read = frozenset[str]().union(*(sensors[name] for name in step.sources))
        sensors |= dict.fromkeys(step.targets, read)
        sized = not unresized.isdisjoint(step.sources)
        unresized.update(step.targets * (sized and step.kind != "Resize"))
        groups[read, sized, goals[step.targets[0]]].append(step)

    found: list[Branch] = []
    wanted = set(plan.outputs)
    for key in sorted(groups, key=lambda key: (-len(key[0]), key[1], len(key[2]))):
        made = [name for step in groups[key] for name in step.targets]
        at_hand = {*made, *plan.weights}
        sources = {n: None for step in groups[key] for n in step.sources if n not in at_hand}
        found.append(Branch(groups[key], [*sources], [n for n in made if n in wanted], key[1]))
        wanted.update(sources)
    return found[::-1]


class Compiler:
    """Fuses each branch's steps into few kernels. Another size of image compiles nothing anew."""

    def __init__(self) -> None:
        self._compiled: dict[str, Work] = {}

    def __call__(self, branch: Branch, work: Work, example: list[Tensor]) -> Work:
        if branch.sized_by_image:
            return work
        key = repr((branch, [(each.shape, each.stride()) for each in example]))
        if key not in self._compiled:
            self._compiled[key] = torch.compile(
                make_fx(work)(*example), fullgraph=True, dynamic=False
            )
        try:
            self._compiled[key](*example)
        except TorchDynamoException as error:
            raise UnavailableError(
                f"torch could not compile the graph ({str(error).splitlines()[0]}); "
                "check that a C compiler and Python's headers are installed"
            ) from error
        return self._compiled[key]
