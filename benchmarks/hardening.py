"""What each training option does, in a short run with that option alone.

Options are tried by fine-tuning `--checkpoint`, which should not have been hardened already.
Simulated road users are tried from scratch, since that checkpoint has learned from them.
"""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import exported, mean_aps, options
from steadysight import Detector
from steadysight.attacks.attempt import Attacker, Attempt
from steadysight.attacks.catalogue import ATTACKS
from steadysight.attacks.harness import attacked, run_attack
from steadysight.attacks.trials import trials
from steadysight.attacks.victims import Exported
from steadysight.corruptions.catalogue import corrupt
from steadysight.data.sample import Sample
from steadysight.defences.switches import Defences
from steadysight.deploy.checkpoint import load_checkpoint, save_checkpoint
from steadysight.training.recipe import HARDENING, Recipe
from steadysight.training.run import Run

_HELD_OUT = tuple(f"26_drive_{n:04}" for n in (20, 35, 36, 61, 84, 106, 117))
_STEPS = {"lidar": 400, "refiners": 600, "camera": 400}
_STAGES = {
    "none": ("lidar", "refiners", "camera"),
    "adversarial_image": ("camera",),
    **dict.fromkeys(("adversarial_points", "distillation", "noise_injection"), ("refiners",)),
}
_FROM_SCRATCH = {"lidar": 1200, "refiners": 1200}


def trained(name: str, data: Path, start: str, work: Path) -> Path:
    folder, scratch = work / name, name.endswith("simulated")
    recipe = Recipe(
        (f"{data}/kitti:train,train_camera", f"{data}/kitti_tracking:0000,0003,0012"),
        (f"{data}/segmentation/kitti/train",),
        _HELD_OUT,
        "random" if scratch else start,
        steps=_FROM_SCRATCH if scratch else _STEPS,
        hardening=(name,) if name in HARDENING else (),
        simulated=name != "not_simulated",
    )
    run = Run(recipe, folder, torch.device("cpu"))
    for stage in recipe.steps:
        if not scratch and stage not in _STAGES.get(name, ("lidar", "refiners")):
            shutil.copy(work / "none" / f"{stage}.safetensors", folder)  # the same as the control's
        run.advance(stage)
    save_checkpoint(folder / "model.safetensors", run.model)
    return folder / "model.safetensors"


def measured(name: str, checkpoint: Path, samples: Sequence[Sample]) -> dict[str, object]:
    """Undefended, so that the weights alone are what differs."""
    path, model = exported(str(checkpoint), "--without", "all"), load_checkpoint(checkpoint)
    model.requires_grad_(False).defences = Defences.none()
    every, victim = (
        Detector(path, threads=1, min_score=0, member="lidar"),
        Exported(Detector(path, threads=1), model, "lidar"),
    )

    def success(attack: str, budget: float, count: int) -> str:
        chosen = replace(ATTACKS[attack], budgets=(budget,), trials=count)
        outcomes = run_attack(chosen, Attacker(replace(victim, member=chosen.member)), samples)
        verdicts = [(o.attempt.goal.judge(o.clean, 0.3), o.verdicts[0]) for o in outcomes]
        won = [after.success for before, after in verdicts if not before.success]
        return f"{sum(won)}/{len(won)}"

    row: dict[str, object] = {}
    if name in ("none", "adversarial_image"):
        row["pgd 2"] = success("pgd", 2, 20)
    if name == "adversarial_image":
        return row
    frames = [replace(sample.frame(), image=None) for sample in samples]
    row["clean"] = np.round(mean_aps(samples, [every(frame) for frame in frames]), 1).tolist()
    if name.endswith("simulated"):
        return row
    for kind in ("rain", "jitter", "fewer_beams"):
        results = [every(corrupt(frame, kind, 4, seed)) for seed, frame in enumerate(frames)]
        row[kind] = round(mean_aps(samples, results)[0], 1)
    roof = ATTACKS["object-roof"]
    loaded = [
        trial.goal.judge(
            victim.findings(attacked(roof, Attempt(Attacker(victim), trial), 1.2)), 0.3
        )
        for trial in trials(samples, roof.pick, False, 0, 40)
    ]
    row["roof box, under IoU 0.7"] = f"{sum(v.iou < 0.7 for v in loaded)}/{len(loaded)}"
    return row | {"replay": success("replay", 200, 40), "shift 10": success("shift", 10, 20)}


def main() -> None:
    names = ["none", *HARDENING, "simulated", "not_simulated"]
    given = options(
        __doc__, work={"type": Path, "required": True}, only={"nargs": "+", "default": names}
    )
    torch.set_num_threads(1)
    for name in given.only:
        checkpoint = trained(name, given.data, given.checkpoint or "shipped", given.work)
        print(f"{name:20}{measured(name, checkpoint, given.samples)}", flush=True)


if __name__ == "__main__":
    main()
