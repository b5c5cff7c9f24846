"""The settings of a graph for a rig. The weights stay as they are."""

import math
from dataclasses import replace

import numpy as np

from steadysight.fusion.config import ModelConfig
from steadysight.lidar.grid import Grid
from steadysight.scene.rig import Rig

_BLOCK = 32  # the camera network's coarsest stride
_FOCAL_PER_WIDTH = 0.58  # of the camera that it was trained on


def config_for(rig: Rig, trained: ModelConfig) -> ModelConfig:
    grid, own = Grid(*rig.range_m), rig.own_vehicle_m
    if own is not None:
        x, y, _ = rig.vehicle_from_lidar[:3, 3].tolist()
        own = (own[0] - x, own[1] - x, own[2] - y, own[3] - y)
    return replace(
        trained,
        grid=grid,
        proposals=min(trained.proposals * (2 if grid.all_round else 1), 256),
        cameras=max(len(rig.cameras), 1),
        image_hw=_image_hw(rig, trained.image_hw),
        field_of_view_deg=rig.field_of_view_deg,
        own_vehicle_m=own,
    )


def _image_hw(rig: Rig, trained_hw: tuple[int, int]) -> tuple[int, int]:
    """The cameras' own shape, with objects as large as in training, at no more than its cost."""
    if not rig.cameras:
        return _BLOCK, _BLOCK
    cameras = rig.cameras.values()
    width, height = np.median([camera.usual_size_wh for camera in cameras], axis=0)
    focal = np.median([camera.intrinsics[0][0] for camera in cameras])
    scale = min(
        _FOCAL_PER_WIDTH * trained_hw[1] / focal, (math.prod(trained_hw) / width / height) ** 0.5
    )
    rows, columns = (max(round(side * scale / _BLOCK), 1) * _BLOCK for side in (height, width))
    return rows, columns
