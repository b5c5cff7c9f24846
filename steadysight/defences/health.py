"""Whether each sensor can be believed."""

import torch
from torch import Tensor
from torch.nn import functional

from steadysight.defences.range_image import LOWEST_SLOPE, ROW_SLOPE, RangeImage, bin_start_m
from steadysight.lidar.scan import Scan
from steadysight.scene.boxes import is_vehicle

_MIN_DIRECTIONS = 150  # with an echo from beyond the vehicle itself
_OWN_VEHICLE_M = 3.0
_MAX_AIRBORNE = 0.005
_MIN_SIGHT_M, _MIN_FAR_SHARE = 15.0, 0.02
_MIN_ECHO_RATE = 0.15  # a 16-beam sensor fills a quarter of the range image
_GROUND_RANGE_M, _GROUND_BAND_M = 30.0, 0.2
_ROAD_SLOPES = (-0.25, -0.07)  # rays that meet a level road 7 to 25 m away, if nothing sooner
_WEDGE_COLUMNS = 5  # 2 degrees

_BLACK, _WHITE, _MIN_CONTRAST, _MAX_ROUGHNESS = 20.0, 235.0, 14.0, 0.6
_WITNESS_RANGE_M, _WITNESS_SCORE = 50.0, 0.8
_MIN_WITNESSES, _MIN_AGREEMENT = 1.5, 0.5


def lidar_is_blind(rays: RangeImage) -> Tensor:
    return (bin_start_m(rays.farthest.relu()) > _OWN_VEHICLE_M).float().sum() < _MIN_DIRECTIONS


def lidar_is_degraded(rays: RangeImage, airborne_share: Tensor) -> Tensor:
    """Weather in the air, most echoes lost, or nothing seen at a distance."""
    filled = rays.filled.sum()
    far = (bin_start_m(rays.farthest.relu()) > _MIN_SIGHT_M).float().sum()
    sparse = filled < _MIN_ECHO_RATE * rays.swept().sum()
    return (airborne_share > _MAX_AIRBORNE) | sparse | (far < _MIN_FAR_SHARE * filled)


def ground_share(scan: Scan) -> Tensor:
    """Low for noise, or for axes that are not what they were said to be, from any origin."""
    near = (scan.range_m < _GROUND_RANGE_M).float()
    on_ground = (scan.xyz[2].abs() < _GROUND_BAND_M).float()
    return (near * on_ground).sum() / near.sum().clamp(min=1)


def missing_bearings(rays: RangeImage, expected_deg: tuple[float, float] | None = None) -> Tensor:
    """(columns,) 1 in a wedge where rays aimed at the road bring nothing back.

    Unless the bearings to expect are given, a wedge has returns on both sides, so
    a scan that is cropped to a sector has none.
    """
    low, high = (round((slope - LOWEST_SLOPE) / ROW_SLOPE) for slope in _ROAD_SLOPES)
    # An echo from the sensor's own window is no sight of the road.
    echoes = (bin_start_m(rays.farthest[:, low:high].relu()) > 1.0).float().sum(1)
    alive = (echoes > 0).float()
    columns = torch.arange(len(alive), dtype=alive.dtype, device=alive.device)
    last, first = (alive * columns).amax(0), len(alive) - (alive * (len(alive) - columns)).amax(0)
    expected = (columns > first) & (columns < last)
    if expected_deg is not None:
        past_deg = (rays.voxels.centres_m(0, alive) - expected_deg[0]) % 360
        expected = past_deg < expected_deg[1] - expected_deg[0]
    dead = (echoes <= 0.08 * echoes.sum() / (alive.sum() + 1)) & expected

    def widened(flags: Tensor) -> Tensor:
        return functional.max_pool2d(
            flags[None, None, None], (1, _WEDGE_COLUMNS), 1, (0, _WEDGE_COLUMNS // 2)
        ).flatten()

    return widened(1 - widened(1 - dead.float()))


def image_faults(rgb: Tensor) -> Tensor:
    """(C, 4) flags for (C, 3, H, W) images: black, white, washed out, noise."""
    rows = rgb[:, :, ::4]
    grey = (rows[:, 0] + rows[:, 1] + rows[:, 2]) / 3
    brightness = grey.mean((1, 2))
    contrast = ((grey - brightness[:, None, None]) ** 2).mean((1, 2)).sqrt()
    roughness = (grey[..., 2:] - grey[..., :-2]).abs().mean((1, 2)) / (contrast + 1)
    flat = contrast < _MIN_CONTRAST
    black, white = (brightness < _BLACK) & flat, brightness > _WHITE
    return torch.stack([black, white, flat, roughness > _MAX_ROUGHNESS], 1).float()


def witnesses(boxes: Tensor, scores: Tensor) -> Tensor:
    """(K,) 1 for the vehicles that a working camera would hardly miss."""
    near = (boxes[:, :2] ** 2).sum(1) < _WITNESS_RANGE_M**2
    vehicle: Tensor = is_vehicle(boxes)
    return (near & vehicle & (scores > _WITNESS_SCORE)).float()


def agreement(overlap: Tensor, witness: Tensor) -> Tensor:
    """(C,): negative if the camera finds little where the LiDAR is sure of several objects.

    overlap: (C, K) image IoU of each box with the camera's best match. witness: (C, K) weights.
    """
    total = witness.sum(1)
    mean = (overlap * witness).sum(1) / total.clamp(min=1)
    return torch.where(total >= _MIN_WITNESSES, mean - _MIN_AGREEMENT, 1.0)
