"""Ray-casting simulated road users into a recorded frame: its scan, its image and its labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from steadysight.scene.arrays import Floats, Pixels
from steadysight.scene.boxes import points_inside
from steadysight.scene.calibration import Calibration
from steadysight.scene.frame import Frame
from steadysight.scene.objects import KITTI_IMAGE_HW, Objects
from steadysight.scene.overlap import footprint_intersection_m2
from steadysight.simulation.depth import DEPTH_CELL, depth_cells_m
from steadysight.simulation.mesh import Mesh
from steadysight.simulation.ray_casting import RayCaster, road_height_m
from steadysight.simulation.rays import Rays, pixel_rays
from steadysight.simulation.scenes import occlusion_level
from steadysight.simulation.sensors import SUN, face_light
from steadysight.simulation.shapes import MAKERS

_KINDS = {"Pedestrian": 0.45, "Cyclist": 0.3, "Car": 0.15, "Clutter": 0.1}
_TRIES, _MIN_POINTS = 12, 5
_MAX_HIDDEN = 0.15  # of an object that is there already, so that its label stays true


def standing_box(
    xyz: Floats,
    xy: Floats,
    size_m: Sequence[float],
    yaw: float,
    others: Sequence[Floats],
    clearance_m: float = 0.3,
) -> Floats | None:
    """A box on the ground at `xy`, if the scan shows ground there with nothing on it."""
    road_m = road_height_m(xyz, xy, 2.0 + size_m[0] / 2)
    box = np.array([*xy, road_m + size_m[2] / 2, *size_m, yaw])
    if np.isnan(road_m) or points_inside(xyz[xyz[:, 2] > road_m + 0.2], box, clearance_m).any():
        return None
    return (
        None if (footprint_intersection_m2(box, np.reshape(others, (-1, 7))) > 1e-6).any() else box
    )


def insert(frame: Frame, labels: Objects, count: int, rng: Generator) -> tuple[Frame, Objects]:
    """Up to `count` objects, on free ground in the camera's view."""
    assert frame.calibration is not None
    calibration, points = frame.calibration, frame.points[np.isfinite(frame.points).all(1)]
    frame = replace(frame, points=points)
    image = None if frame.image is None else frame.image.copy()
    depth_m = None if image is None else depth_cells_m(frame)
    rays = Rays(points)
    ends = rays.directions * rays.range_m.clip(max=500)[:, None]
    hidden, parts = np.zeros(len(ends), bool), [labels]
    added: list[Floats] = []
    boxes = list(labels.where(~labels.named("DontCare")).lidar_boxes(calibration))
    owned = [np.flatnonzero(points_inside(points[:, :3], box)) for box in boxes]
    for _ in range(_TRIES * count):
        if len(added) == count:
            break
        shape = MAKERS[str(rng.choice(list(_KINDS), p=list(_KINDS.values())))](rng)
        range_m, bearing = rng.triangular(6, 14, 45), rng.uniform(-0.6, 0.6)
        xy = range_m * np.array([np.cos(bearing), np.sin(bearing)])
        box = standing_box(points[:, :3], xy, list(shape.size_m), rng.uniform(-np.pi, np.pi), boxes)
        if box is None:
            continue
        near, caster = (
            rays.towards(box[:3], float(np.linalg.norm(box[3:6])) / 2),
            RayCaster(shape.mesh),
        )
        rows, returns = caster.intercept(box, np.zeros(3), ends[near], rng)
        outline, _ = caster.intercept(box, np.zeros(3), rays.directions[near] * 500, rng)
        spoils = any(np.isin(own, near[rows]).sum() > _MAX_HIDDEN * len(own) for own in owned)
        if len(returns) < _MIN_POINTS or spoils or hidden[near[outline]].any():
            continue
        hidden[near[rows]] = True
        boxes.append(box)
        added.append(np.column_stack([returns, rng.choice(points[:, 3], len(returns))]))
        level = occlusion_level(np.array([len(rows) / len(outline)]))
        size_hw = KITTI_IMAGE_HW if image is None else (image.shape[0], image.shape[1])
        label = Objects.in_view(
            np.array([shape.name]), box[None], np.ones(1), calibration, size_hw, level
        )
        parts.append(label.where(label.names != "Clutter"))
        if image is not None and depth_m is not None and len(label):
            _draw(image, depth_m, calibration, shape.mesh.placed(box), label.image_boxes[0])
    points = np.vstack([points[~hidden[: len(points)]], *added]).astype(np.float32)
    return Frame(points, image, calibration), Objects.joined(parts)


def _draw(
    image: Pixels, depth_m: Floats, calibration: Calibration, mesh: Mesh, rectangle: Floats
) -> None:
    """Behind whatever the scan shows to be nearer, and as bright as its surroundings."""
    left, top, right, bottom = rectangle.astype(int)
    rows, columns = np.mgrid[top : bottom + 1, left : right + 1].reshape(2, -1)
    origin, directions = pixel_rays(calibration, rows, columns)
    hits = RayCaster(mesh).cast(origin, directions)
    seen = hits.range_m < depth_m[rows // DEPTH_CELL, columns // DEPTH_CELL] * 1.1 + 1
    colours = mesh.colours * face_light(mesh, origin, np.array(SUN))[:, None]
    exposure = np.clip(2 * image[rows, columns].mean(), 70, 300)
    image[rows[seen], columns[seen]] = (colours[hits.triangle[seen]] * exposure).clip(0, 255)
