"""A world in which the sensor and some things move. Each part is prepared once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from steadysight.scene.arrays import Floats
from steadysight.scene.boxes import to_box_frame, turn
from steadysight.simulation.mesh import Mesh
from steadysight.simulation.ray_casting import Hits, RayCaster


class MovingWorld(RayCaster):
    """It is cast in the sensor's frame, as a still world is."""

    def __init__(self, still: Mesh, movers: Sequence[Mesh]) -> None:
        super().__init__(still)
        self._still, self._movers = still, [RayCaster(mesh) for mesh in movers]
        self._sensor_m: Floats = np.zeros(3)
        self._boxes: Floats = np.zeros((0, 7))

    def place(self, sensor_m: Floats, boxes: Floats) -> None:
        """`boxes`, one for each mover, are in the sensor's frame."""
        self._sensor_m, self._boxes = sensor_m, boxes
        placed = [each.mesh.placed(box) for each, box in zip(self._movers, boxes, strict=True)]
        self.mesh = Mesh.joined(
            [replace(self._still, vertices=self._still.vertices - sensor_m), *placed]
        )

    def cast(self, origin: Floats, directions: Floats) -> Hits:
        hits, first = super().cast(origin + self._sensor_m, directions), len(self._still.triangles)
        for mover, box in zip(self._movers, self._boxes, strict=True):
            theirs = mover.cast(to_box_frame(np.atleast_2d(origin), box), turn(directions, -box[6]))
            rows = np.flatnonzero(theirs.range_m < hits.range_m)
            hits.range_m[rows], hits.corners[rows] = theirs.range_m[rows], theirs.corners[rows]
            hits.triangle[rows] = theirs.triangle[rows] + first
            first += len(mover.mesh.triangles)
        return hits
