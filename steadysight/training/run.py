"""A training run: the stages in order, in one folder."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from torch import distributed, nn
from tqdm import tqdm

from steadysight.data.sample import Sample
from steadysight.data.segmentation import open_segmentation
from steadysight.deploy.checkpoint import (
    load_tensors,
    save_checkpoint,
    save_tensors,
)
from steadysight.scene.errors import InputError
from steadysight.training.bev_stage import BevStage
from steadysight.training.calibration import calibrate
from steadysight.training.camera_stage import CameraStage
from steadysight.training.fusion_stage import FusionStage
from steadysight.training.loop import process_rank, restore_weights, run_stage
from steadysight.training.networks import claim_folder
from steadysight.training.pasting import Paster
from steadysight.training.pictures import Pictures
from steadysight.training.recipe import STAGES, Recipe
from steadysight.training.refiner_stage import RefinerStage
from steadysight.training.scenes import Scenes
from steadysight.training.sources import check_samples, split_by_drive, training_samples
from steadysight.training.stage import Stage, device_of
from steadysight.training.start import parent_of, starting_model

_PACE = {"lidar": 1.0, "camera": 0.5, "refiners": 0.75, "fusion": 0.4, "polish": 0.25}
_FINE_TUNING_PACE = 0.25


def train(recipe: Recipe, folder: Path, device: str = "auto") -> Path:
    """Train, or carry on with the run in `folder`. Returns the path of the checkpoint."""
    run = Run(recipe, folder, _join_processes(device))
    try:
        for name in STAGES:
            run.advance(name)
        if process_rank() == 0:
            save_checkpoint(folder / "model.safetensors", run.model)
    finally:
        if distributed.is_initialized():
            distributed.destroy_process_group()
    return folder / "model.safetensors"


class Run:
    def __init__(self, recipe: Recipe, folder: Path, device: torch.device) -> None:
        self.recipe, self.folder = recipe, folder
        samples = [
            sample.facing_forward()
            for source in recipe.datasets
            for sample in training_samples(source)
        ]
        check_samples(samples, recipe.model.classes)
        self.fit, self.held_out = split_by_drive(samples, recipe.hold_out, recipe.seed)
        self.segmented = [i for path in recipe.segmentation for i in open_segmentation(Path(path))]
        self.paired = [sample for sample in self.fit if sample.scan_path and sample.image_path]
        self.has_images = bool(self.segmented) or any(sample.image_path for sample in self.fit)
        claim_folder(folder, asdict(recipe))
        self.model = starting_model(recipe, self.has_images).to(device).eval()
        for network in (self.model.bev, self.model.camera):
            network.to(memory_format=torch.channels_last)

    def advance(self, name: str) -> None:
        """Finish a stage, or load it if it is finished already."""
        path = self.folder / f"{name}.safetensors"
        if name == "calibration":
            self._calibrate(path)
            return
        steps = self.recipe.steps[name]
        needs = {"camera": self.has_images, "fusion": self.paired, "polish": self.held_out}
        if not steps or not needs.get(name, True):
            tqdm.write(f"{name}: skipped, with no {'data for it' if steps else 'steps'}")
        elif not path.exists() or restore_weights(self._module(name), path)[1][-1]["step"] < steps:
            parent = parent_of(self.recipe.init)
            fresh = parent is None or (
                name not in ("camera", "fusion")
                and parent.config.encoder != self.recipe.model.encoder
            )
            rate = self.recipe.learning_rate * _PACE[name] * (1 if fresh else _FINE_TUNING_PACE)
            run_stage(self._stage(name), path, steps, rate, self.recipe.seed + (name == "polish"))

    def _module(self, name: str) -> nn.Module:
        modules = {
            "lidar": self.model.bev,
            "camera": self.model.camera,
            "fusion": self.model.fusion,
        }
        return modules.get(name, self.model.refiners)

    def _stage(self, name: str) -> Stage:
        model, batch, hardening = self.model, self.recipe.batch, self.recipe.hardening
        if name == "camera":
            pictures = Pictures(self.fit, self.segmented, model.config.classes)
            return CameraStage(model.camera, pictures, model.config.image_hw[0], batch, hardening)
        if name == "fusion":
            return FusionStage(model, self._scenes(self.paired), batch, hardening)
        # Once the held-out drives have served for calibration, the refiners learn from them too.
        scenes = self._scenes(self.fit + self.held_out * (name == "polish"))
        paster = Paster(scenes, self.recipe.seed, hardening, self.recipe.simulated)
        if name == "lidar":
            return BevStage(model.bev, paster, batch)
        teacher = parent_of(self.recipe.init) if "distillation" in hardening else None
        return RefinerStage(model, paster, batch, teacher and teacher.to(device_of(model)))

    def _scenes(self, samples: Sequence[Sample]) -> Scenes:
        return Scenes(samples, self.model.config.classes)

    def _calibrate(self, path: Path) -> None:
        vote = self.model.vote
        if path.exists():
            vote.load_state_dict(load_tensors(path)[0])
            return
        torch.manual_seed(self.recipe.seed)
        if any(sample.scan_path for sample in self.held_out):
            calibrate(self.model, self._scenes(self.held_out))
        else:
            tqdm.write("calibration: skipped, with no drive held out (see --hold-out)")
        if self.paired or self.recipe.from_scratch:  # without images, fusion has learned nothing
            vote.camera_trained.fill_(bool(self.paired))
        if process_rank() == 0:
            save_tensors(path, vote.state_dict())


def _join_processes(choice: str) -> torch.device:
    """The device of this process, which joins its peers if torchrun started it."""
    if choice == "cuda" and not torch.cuda.is_available():
        raise InputError("--device cuda was asked for, but torch finds no GPU")
    device = torch.device("cpu")
    if choice != "cpu" and torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    return device
