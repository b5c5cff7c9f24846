"""A scan that objects are being added to."""

import numpy as np

from steadysight.scene.arrays import Floats, Ints
from steadysight.scene.boxes import points_inside
from steadysight.scene.overlap import footprint_intersection_m2
from steadysight.simulation.ray_casting import road_height_m
from steadysight.training.scenes import Scene


class Canvas:
    """Points are kept by bearing, so an object's wedge is one slice."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        bearing = np.arctan2(scene.xyz[:, 1], scene.xyz[:, 0])
        order = np.argsort(bearing)
        self.bearing, self.xyz = bearing[order], scene.xyz[order]
        self.unlabelled, self.reflectance = scene.unlabelled[order], scene.reflectance[order]
        self.kept = np.ones(len(order), bool)
        self.boxes, self.classes = scene.boxes, scene.classes

    def wedge(self, box: Floats, radius_m: float) -> Ints:
        half_rad = np.arcsin(min(radius_m / np.hypot(box[0], box[1]), 1))
        ends = np.arctan2(box[1], box[0]) + np.array([-half_rad, half_rad], np.float32)
        rows = np.arange(*np.searchsorted(self.bearing, ends))
        return rows[self.kept[rows]]

    def settle(self, box: Floats) -> Ints | None:
        """Stand `box` on the ground and give the rows in its wedge, or None if there is no room."""
        radius_m = np.hypot(box[3], box[4]) / 2 + 0.3
        crowd = self.boxes[np.hypot(*(self.boxes[:, :2] - box[:2]).T) < radius_m + self.boxes[:, 3]]
        roomy = box + np.array([0, 0, 0, 0.2, 0.2, 0, 0], np.float32)
        if len(crowd) and footprint_intersection_m2(roomy, crowd).max() > 1e-3:
            return None
        rows = self.wedge(box, radius_m)
        xyz = self.xyz[rows]
        ground_m = road_height_m(xyz, box, radius_m + 1.5)
        ground_m = 0.0 if np.isnan(ground_m) else ground_m
        near = xyz[np.abs(xyz[:, 0] - box[0]) < radius_m]
        box[2] = ground_m + box[5] / 2
        solid = points_inside(near[near[:, 2] > ground_m + 0.3], box, 0.05).sum()
        return rows if len(rows) and abs(ground_m) < 1.0 and solid <= 2 else None

    def add(self, box: Floats, number: int, xyz: Floats, reflectance: Floats, hidden: Ints) -> None:
        self.kept[hidden] = False
        bearing = np.arctan2(xyz[:, 1], xyz[:, 0])
        order = np.argsort(bearing)
        at = np.searchsorted(self.bearing, bearing[order])
        self.bearing = np.insert(self.bearing, at, bearing[order])
        self.xyz = np.insert(self.xyz, at, xyz[order], axis=0)
        self.reflectance = np.insert(self.reflectance, at, reflectance[order])
        self.kept = np.insert(self.kept, at, True)
        self.unlabelled = np.insert(self.unlabelled, at, False)
        self.boxes, self.classes = np.vstack([self.boxes, box]), np.append(self.classes, number)

    def finished(self) -> Scene:
        whole = Scene(
            self.xyz, self.reflectance, self.unlabelled, self.boxes, self.classes, self.scene.plane
        )
        return whole.where(self.kept).pruned()  # later objects may have hidden earlier ones
