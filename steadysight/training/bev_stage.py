"""Training the bird's-eye network on crops of augmented scans."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from steadysight.lidar.bev_net import FEATURE_CELL_M, BevNet, encode_boxes
from steadysight.lidar.grid import CELL_M, FLOOR_M, SLICE_M, SLICES
from steadysight.lidar.occupancy import Voxels
from steadysight.training.heat_targets import heat_loss, heat_targets
from steadysight.training.pasting import Paster
from steadysight.training.scan_augmentation import augment_scene
from steadysight.training.scenes import BACKGROUND, Scene
from steadysight.training.stage import batched, device_of, half_precision

_CROP_CELLS = 64
_CROP = Voxels((0, 0, FLOOR_M), (CELL_M, CELL_M, SLICE_M), (_CROP_CELLS, _CROP_CELLS, SLICES))
_SCENE_REUSE = 8  # building a scene costs more than learning from one crop of it
_CODE_WEIGHTS = (1.0, 1.0, 1.5, 2.0, 2.0, 2.0, 1.0, 1.0)


class BevStage:
    def __init__(self, module: BevNet, paster: Paster, batch: int) -> None:
        self.module, self.paster, self.batch = module, paster, batch

    def losses(self, rng: Generator) -> Iterator[dict[str, Tensor]]:
        while True:
            scenes = [self.paster.draw(rng) for _ in range(self.batch // 2)]
            for _ in range(_SCENE_REUSE):
                # Any bearing, since the model covers more than the camera's view.
                turned = [
                    augment_scene(s, rng, np.pi if rng.random() < 0.4 else 0.4) for s in scenes
                ]
                yield self._losses([self._crop(scene, rng) for scene in turned * 2])

    def _crop(self, scene: Scene, rng: Generator) -> list[NDArray[Any]]:
        real = scene.classes != BACKGROUND
        boxes, classes = scene.boxes[real], scene.classes[real]
        anchors = boxes if len(boxes) and rng.random() < 0.8 else scene.xyz[scene.xyz[:, 2] > 0.4]
        anchor = anchors[rng.integers(len(anchors)), :2] if len(anchors) else np.zeros(2)
        corner = np.append(anchor - rng.uniform(0.15, 0.85, 2) * _CROP_CELLS * CELL_M, 0)
        corner = corner.astype(np.float32)
        index = _CROP.index(_CROP.position(torch.from_numpy((scene.xyz - corner).T.copy())))
        unlabelled = np.zeros(_CROP_CELLS**2, np.float32)
        unlabelled[index.numpy()[scene.unlabelled] % _CROP_CELLS**2] = 1

        boxes = boxes - np.pad(corner, (0, 4))
        spreads = np.clip(np.sqrt(boxes[:, 3:4] * boxes[:, 4:5]) / CELL_M / 6, 0.8, 3).repeat(2, 1)
        shape = (len(self.paster.scenes.classes), _CROP_CELLS, _CROP_CELLS)
        targets = heat_targets(shape, boxes[:, :2] / CELL_M, spreads, classes)
        owned = np.vstack([boxes, np.ones((1, 7), np.float32)])[targets.owner]
        occupancy = _CROP.fill(index).permute(1, 2, 0).numpy()
        return [occupancy, unlabelled.reshape(1, *shape[1:]), targets.heat, owned, targets.weight]

    def _losses(self, crops: list[list[NDArray[Any]]]) -> dict[str, Tensor]:
        device = device_of(self.module)
        occupancy, unlabelled, heat, boxes, weight = batched(crops, device)
        with half_precision(device):
            maps = self.module(
                occupancy.permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last)
            )
        known = 1 - functional.max_pool2d(
            functional.max_pool2d(unlabelled, (9, 1), 1, (4, 0)), (1, 9), 1, (0, 4)
        )
        cells = weight > 0
        cell_xy_m = (cells.nonzero()[:, 1:] + 0.5) * FEATURE_CELL_M
        error = (
            maps.codes.permute(0, 2, 3, 1)[cells] - encode_boxes(boxes[cells], cell_xy_m)
        ).abs()
        box = (error @ error.new_tensor(_CODE_WEIGHTS) * weight[cells]).sum() / weight.sum().clamp(
            min=1
        )
        return {"heat": heat_loss(maps.heat, heat, known), "box": 0.6 * box}
