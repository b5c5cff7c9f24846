"""One loop for every stage: steps, progress, and a state file that survives a kill."""

import json
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, distributed, nn
from tqdm import tqdm

from steadysight.deploy.checkpoint import load_tensors, save_tensors
from steadysight.training.curves import History, save_curves
from steadysight.training.optimiser import Optimiser
from steadysight.training.stage import Stage

# Each round has its own seed, so a resumed run takes the same steps as an unbroken one.
_ROUNDS, _MAX_ROUND_STEPS = 20, 200


def process_rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def restore_weights(module: nn.Module, path: Path) -> tuple[dict[str, Tensor], History]:
    """Load a stage's state file into `module`; returns the optimiser's state and the losses."""
    tensors, metadata = load_tensors(path)
    module.load_state_dict({name: tensors.pop(name) for name in module.state_dict()})
    return tensors, json.loads(metadata["history"])


def run_stage(stage: Stage, path: Path, steps: int, learning_rate: float, seed: int) -> None:
    """Train to `steps`, starting from the state file at `path` if there is one."""
    module, leader = stage.module, process_rank() == 0
    optimiser = Optimiser(module, learning_rate, steps)
    history: History = []
    if path.exists():
        state, history = restore_weights(module, path)
        optimiser.restore(state)
    start = int(history[-1]["step"]) if history else 0
    round_steps = min(max(steps // _ROUNDS, 4), _MAX_ROUND_STEPS)
    bar = tqdm(desc=path.stem, total=steps, initial=start, disable=None if leader else True)
    for first in range(start, steps, round_steps):
        started, last = time.monotonic(), min(first + round_steps, steps)
        rng = np.random.default_rng([seed, process_rank(), first])
        torch.manual_seed(rng.integers(2**31))
        module.train()
        means: dict[str, float] = defaultdict(float)
        for step, losses in zip(range(first, last), stage.losses(rng), strict=False):
            torch.autograd.backward(torch.stack(list(losses.values())).sum())
            _average_gradients(module)
            optimiser.step(step)
            for name, loss in losses.items():
                means[name] += loss.item() / (last - first)
            bar.update()
        history.append({"step": last, **means})
        if leader:
            state = optimiser.state() if last < steps else {}
            save_tensors(path, module.state_dict() | state, history=json.dumps(history))
            save_curves(path.with_suffix(".png"), history)
            summary = "  ".join(f"{name} {mean:.3f}" for name, mean in means.items())
            bar.write(
                f"{path.stem} {last}/{steps}  {summary}  ({time.monotonic() - started:.0f} s)"
            )
    bar.close()
    module.eval()
    if distributed.is_initialized():  # batch statistics are the one thing that differs by process
        for buffer in module.buffers():
            distributed.broadcast(buffer, 0)


def _average_gradients(module: nn.Module) -> None:
    if distributed.is_initialized():
        weights = list(module.parameters())
        flat = torch.cat(
            [(w * 0 if w.grad is None else w.grad).detach().flatten() for w in weights]
        )
        distributed.all_reduce(flat)
        flat /= distributed.get_world_size()
        for weight, part in zip(
            weights, torch.split(flat, [w.numel() for w in weights]), strict=True
        ):
            weight.grad = torch.empty_like(weight).copy_(part.view(weight.shape))
