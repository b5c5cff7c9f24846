"""The torch back ends: on a GPU, one CUDA graph from pinned inputs to pinned outputs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock

import torch
from torch import Tensor

from steadysight.deploy.inputs import Staging
from steadysight.deploy.runners import Profile
from steadysight.deploy.runtime import Arrays, UnavailableError
from steadysight.deploy.torch_branches import Compiler, Work, branches
from steadysight.deploy.torch_graph import Plan, Tensors, TorchGraph

_RECORDINGS = 4  # one to a size of image, so that a camera may drop out and return
_RECORDING = Lock()  # torch allows one at a time in a process


@contextmanager
def _in_the_files_precision() -> Iterator[None]:
    """torch would round convolutions to TF32, and matrix products too if the program has asked."""
    kinds = (torch.backends.cudnn.conv, torch.backends.cuda.matmul)  # type: ignore[attr-defined]
    before = [kind.fp32_precision for kind in kinds]
    for kind in kinds:
        kind.fp32_precision = "ieee"
    try:
        with torch.autocast("cuda", enabled=False):
            yield
    finally:
        for kind, precision in zip(kinds, before, strict=True):
            kind.fp32_precision = precision


class Replay:
    """`work` as a CUDA graph, on `inputs`, which are on the GPU and give the buffers' shapes."""

    def __init__(self, work: Callable[[Tensors], Tensors], inputs: Tensors) -> None:
        self._work, self._inputs = work, inputs  # the graph holds only their addresses
        self._pinned = {name: each.cpu().pin_memory() for name, each in inputs.items()}
        self._staged = {name: Staging(each.numpy()) for name, each in self._pinned.items()}
        self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        self._graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):  # the first run compiles and tunes
            outputs = {name: v.contiguous().cpu().pin_memory() for name, v in work(inputs).items()}
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            for name, value in work(inputs).items():
                outputs[name].copy_(value, non_blocking=True)
        self._outputs = {name: each.numpy() for name, each in outputs.items()}

    def __call__(self, inputs: Arrays) -> Arrays:
        with torch.cuda.stream(self._stream):
            for name, staged in self._staged.items():
                rows = staged.fill(inputs[name])
                self._inputs[name][:rows].copy_(self._pinned[name][:rows], non_blocking=True)
            self._graph.replay()
        self._stream.synchronize()
        return {name: each.copy() for name, each in self._outputs.items()}


class _SideBySide:
    """Each branch on a stream of its own."""

    def __init__(self, plan: Plan, compiler: Compiler | None) -> None:
        self._plan, self._compiler, self._branches = plan, compiler, branches(plan)
        self._streams = [torch.cuda.Stream() for _ in self._branches]  # type: ignore[no-untyped-call]
        self._works: dict[int, Work] = {}

    @torch.no_grad()
    def __call__(self, inputs: Tensors) -> Tensors:
        values, main = (
            self._plan.outputs | self._plan.by_shape | inputs,
            torch.cuda.current_stream(),
        )
        start = main.record_event()
        ready: dict[str, torch.Event] = {}
        for number, (branch, stream) in enumerate(zip(self._branches, self._streams, strict=True)):
            for event in {start, *(ready.get(name, start) for name in branch.sources)}:
                stream.wait_event(event)
            with torch.cuda.stream(stream):
                made = self._run(number, [values[name] for name in branch.sources])
            values.update(zip(branch.targets, made, strict=True))
            ready |= dict.fromkeys(branch.targets, stream.record_event())
        for stream in self._streams:
            main.wait_stream(stream)
        return {name: values[name] for name in self._plan.outputs}

    def _run(self, number: int, given: list[Tensor]) -> list[Tensor]:
        if number not in self._works:
            branch = self._branches[number]
            work = branch.work(self._plan.weights)
            self._works[number] = self._compiler(branch, work, given) if self._compiler else work
        return list(self._works[number](*given))


class TorchRunner:
    """`threads` is torch's own setting, which holds for the whole process."""

    def __init__(self, path: Path, threads: int | None, profile: Profile, compiled: bool) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        if compiled and self.device == "cpu":
            raise UnavailableError("torch-compiled needs a GPU, and a build of torch for CUDA")
        if threads is not None:
            torch.set_num_threads(threads)
        self._graph, self._lock = TorchGraph(path, torch.device(self.device)), Lock()
        self._compiler = Compiler() if compiled else None
        self._padded = {"points": profile["points"][-1]} if profile else {}
        self._replays: dict[tuple[tuple[int, ...], ...], Replay] = {}

    def __call__(self, inputs: Arrays) -> Arrays:
        with self._lock:
            if self.device == "cuda":
                return self._replay(inputs)(inputs)
            plan = self._graph.run({name: torch.tensor(each) for name, each in inputs.items()})
            return {name: value.numpy().copy() for name, value in plan.outputs.items()}

    def _replay(self, inputs: Arrays) -> Replay:
        shapes = {name: each.shape for name, each in inputs.items()} | self._padded
        key = tuple(shapes.values())
        if (replay := self._replays.pop(key, None)) is None:
            with _RECORDING, _in_the_files_precision():
                if len(self._replays) == _RECORDINGS:
                    del self._replays[next(iter(self._replays))]
                blank = {
                    name: torch.tensor(each[:0]).new_zeros(shapes[name]).cuda()
                    for name, each in inputs.items()
                }
                replay = Replay(_SideBySide(self._graph.run(blank), self._compiler), blank)
        self._replays[key] = replay  # the last used is the last dropped
        return replay
