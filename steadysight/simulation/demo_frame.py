"""Makes the demo's frame: python -m steadysight.simulation.demo_frame steadysight/assets/demo"""

import sys
from pathlib import Path

import numpy as np

from steadysight.data.kitti_writer import kitti_files
from steadysight.scene.files import write_files
from steadysight.scene.frame import Frame
from steadysight.scene.objects import KITTI_IMAGE_HW, Objects
from steadysight.simulation.mesh import Mesh, cuboid
from steadysight.simulation.ray_casting import RayCaster
from steadysight.simulation.sensors import CAMERA, Lidar, photograph
from steadysight.simulation.spoofing import ghost_of, inject
from steadysight.simulation.street import ROAD_Z_M, street

_ROAD_USERS = [
    ("Car", 24.0, 3.6, np.pi),
    ("Car", 12.5, -5.3, 0.02),
    ("Car", 20.5, -5.3, -0.03),
    ("Car", 34.0, -1.6, 0.0),
    ("Cyclist", 14.0, 5.3, np.pi),
    ("Pedestrian", 13.0, 8.2, 0.4),
    ("Pedestrian", 18.0, -2.6, 1.6),
]
_CRATE = cuboid((15.0, 0.4, ROAD_Z_M + 0.3), (0.7, 0.7, 0.6), (0.62, 0.42, 0.2))


def write_demo_frame(folder: Path) -> None:
    rng = np.random.default_rng(7)
    scene = street(_ROAD_USERS, rng)
    world = RayCaster(Mesh.joined([scene.mesh, _CRATE]))
    points = Lidar().scan(world, rng)
    points = points[np.abs(points[:, 1]) < 0.9 * points[:, 0]]
    source = scene.boxes[0]
    ghost, _ = ghost_of(points[:, :3], source, np.array([19.0, 0.5, source[2]]), rng)
    frame = Frame(inject(points, ghost), photograph(world, CAMERA, KITTI_IMAGE_HW), CAMERA)
    count = len(scene.names)
    labels = Objects.in_view(
        scene.names, scene.boxes, np.ones(count), CAMERA, KITTI_IMAGE_HW, np.zeros(count)
    )
    write_files(folder, kitti_files("000000", frame, labels))


if __name__ == "__main__":
    write_demo_frame(Path(sys.argv[1]))
