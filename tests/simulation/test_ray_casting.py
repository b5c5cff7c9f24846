import numpy as np
import pytest

from steadysight.scene.boxes import points_inside
from steadysight.simulation.demo_frame import write_demo_frame
from steadysight.simulation.mesh import cuboid
from steadysight.simulation.ray_casting import RayCaster
from steadysight.simulation.sensors import Lidar
from steadysight.simulation.shapes import MAKERS


def test_a_wall_takes_exactly_the_rays_that_cross_it():
    rng = np.random.default_rng(0)
    xyz = rng.uniform([2, -6, -6], [30, 6, 6], (3000, 3))
    wall = RayCaster(cuboid((0, 0, 0), (2, 0.001, 2), (0, 0, 0)))
    hidden, returns = wall.intercept(
        np.array([10, 0, 0, 2, 0, 2, np.pi / 2]), np.zeros(3), xyz, rng
    )
    crosses = (xyz[:, 0] > 10) & (np.abs(xyz[:, 1:] / xyz[:, :1]).max(1) < 0.1)
    np.testing.assert_array_equal(hidden, np.flatnonzero(crosses))
    np.testing.assert_allclose(returns[:, 0], 10, atol=0.06)


@pytest.mark.parametrize("kind", MAKERS)
def test_shapes_lie_in_their_labels(kind):
    rng = np.random.default_rng(1)
    for _ in range(10):
        shape = MAKERS[kind](rng)
        box = np.array([10, 1, -1, *shape.size_m, rng.uniform(0, 6)])
        xyz = Lidar().scan(RayCaster(shape.mesh.placed(box)), rng)[:, :3]
        assert len(xyz) > 20
        assert points_inside(xyz, box, 0.12).mean() > 0.98


def test_the_embedded_frame_is_what_the_simulator_makes(tmp_path, demo):
    write_demo_frame(tmp_path)
    assert (tmp_path / "label_2/000000.txt").read_text() == (
        demo.scan_path.parents[1] / "label_2/000000.txt"
    ).read_text()
    # Another processor may round a grazing ray the other way.
    assert (tmp_path / "velodyne/000000.bin").stat().st_size == pytest.approx(
        demo.scan_path.stat().st_size, rel=0.01
    )
