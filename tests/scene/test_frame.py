import numpy as np
import pytest

from steadysight import Calibration, Frame, InputError
from steadysight.scene.files import write_atomically


@pytest.mark.parametrize(
    ("points", "image", "cause"),
    [
        (np.zeros((5, 2)), None, r"\(N, 3\)"),
        (np.zeros(12), None, r"\(N, 3\)"),
        (np.broadcast_to(0.0, (5_000_001, 4)), None, "over the limit"),
        (np.zeros((5, 3)), np.zeros((9, 9, 3)), "uint8"),
        (np.zeros((5, 3)), np.zeros((3, 9, 9), np.uint8), "RGB"),
        (np.zeros((5, 3)), np.broadcast_to(np.uint8(0), (7100, 7100, 3)), "50 megapixels"),
    ],
)
def test_refusals_name_the_cause(points, image, cause):
    with pytest.raises(InputError, match=cause):
        Frame(points, image)


def test_a_pose_must_be_rigid():
    with pytest.raises(InputError, match="rotation"):
        Calibration(points_from_sensor=np.diag([1000, 1000, 1000, 1]))


def test_a_failed_write_leaves_the_old_file(tmp_path):
    write_atomically(tmp_path / "file", "old")
    with pytest.raises(TypeError):
        write_atomically(tmp_path / "file", None)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
