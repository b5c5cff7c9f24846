"""The torch back end: on a GPU, one CUDA graph from pinned inputs to pinned outputs."""

from pathlib import Path
from threading import Lock

import torch
from torch import Tensor

from steadysight.deploy.runtime import Arrays
from steadysight.deploy.torch_graph import TorchGraph


class TorchRunner:
    """`threads` is torch's own setting, which holds for the whole process."""

    def __init__(self, path: Path, threads: int | None) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        if threads is not None:
            torch.set_num_threads(threads)
        self._graph, self._lock = TorchGraph(path, torch.device(self.device)), Lock()
        self._inputs: dict[str, Tensor] = {}

    def __call__(self, inputs: Arrays) -> Arrays:
        with self._lock:
            if self.device == "cpu":
                outputs = self._graph({name: torch.tensor(each) for name, each in inputs.items()})
            else:
                outputs = self._replayed(inputs)
            return {name: value.numpy().copy() for name, value in outputs.items()}

    def _replayed(self, inputs: Arrays) -> dict[str, Tensor]:
        shapes = {name: tuple(each.shape) for name, each in self._inputs.items()}
        if shapes != {name: each.shape for name, each in inputs.items()}:
            self._record({name: torch.tensor(each).pin_memory() for name, each in inputs.items()})
        for name, pinned in self._inputs.items():
            pinned.numpy()[...] = inputs[name]
        self._recording.replay()
        torch.cuda.current_stream().synchronize()
        return self._outputs

    def _record(self, pinned: dict[str, Tensor]) -> None:
        def run() -> dict[str, Tensor]:
            return self._graph(
                {name: each.cuda(non_blocking=True) for name, each in pinned.items()}
            )

        self._inputs = {}
        stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        with torch.cuda.stream(stream):  # the first run uploads the constants
            self._outputs = {
                name: each.cpu().contiguous().pin_memory() for name, each in run().items()
            }
        self._recording = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._recording, stream=stream, capture_error_mode="thread_local"):
            for name, value in run().items():
                self._outputs[name].copy_(value, non_blocking=True)
        self._inputs = pinned
