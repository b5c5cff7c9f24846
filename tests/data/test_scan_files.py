"""Each format is written by another library, or by hand from its specification."""

import numpy as np
import open3d
import pyarrow as pa
import pypcd4
import pytest
from pyarrow import feather

from steadysight import InputError, Rig, read_scan
from steadysight.data.scans import read_cloud

NAMES = ("x", "y", "z", "intensity")


def with_pypcd4(encoding):
    def write(path, points):
        """Fields out of order, with one more between them."""
        columns = [points[:, 3], points[:, 2], np.arange(len(points)) % 64, *points[:, :2].T]
        types = [np.float32, np.float64, np.uint16, np.float32, np.float32]
        cloud = pypcd4.PointCloud.from_points(columns, ("intensity", "z", "ring", "x", "y"), types)
        cloud.save(path, pypcd4.Encoding(encoding))

    return write


def with_open3d(**settings):
    def write(path, points):
        cloud = open3d.t.geometry.PointCloud(points[:, :3].copy())
        cloud.point.intensity = points[:, 3:].copy()
        assert open3d.t.io.write_point_cloud(str(path), cloud, **settings)

    return write


def organised_and_padded(path, points):
    records = np.zeros(len(points), "<f4,<f4,<f4,4u1,<f4,12u1")
    for name, column in zip(("f0", "f1", "f2", "f4"), points.T, strict=True):
        records[name] = column
    header = (
        "VERSION .7\r\nFIELDS x y z _ intensity _\r\nSIZE 4 4 4 1 4 1\r\nTYPE F F F U F U\r\n"
        f"COUNT 1 1 1 4 1 12\r\nWIDTH {len(points) // 2}\r\nHEIGHT 2\r\n\r\n"
        f"VIEWPOINT 0 0 0 1 0 0 0\r\nPOINTS {len(points)}\r\nDATA binary\r\n"
    )
    path.write_bytes(header.encode() + records.tobytes())


def big_endian_ply(path, points):
    fields = "".join(f"property double {name}\n" for name in NAMES)
    header = f"ply\nformat binary_big_endian 1.0\nelement vertex {len(points)}\n{fields}"
    header += "element face 0\nproperty list uchar int vertex_indices\nend_header\n"
    path.write_bytes(header.encode() + points.astype(">f8").tobytes())


WRITERS = {
    "a.bin": lambda path, points: points.tofile(path),
    "a.pcd.bin": lambda path, points: np.pad(points, ((0, 0), (0, 1)), constant_values=7).tofile(
        path
    ),
    "ascii.pcd": with_pypcd4("ascii"),
    "binary.pcd": with_pypcd4("binary"),
    "compressed.pcd": with_pypcd4("binary_compressed"),
    "open3d_ascii.pcd": with_open3d(write_ascii=True),
    "open3d_compressed.pcd": with_open3d(compressed=True),
    "organised.PCD": organised_and_padded,
    "ascii.ply": with_open3d(write_ascii=True),
    "binary.ply": with_open3d(),
    "big.ply": big_endian_ply,
    "wide.npy": lambda path, points: np.save(path, np.asfortranarray(np.tile(points, 2), float)),
    "records.npy": lambda path, points: np.save(path, np.rec.fromarrays(points.T, names=NAMES)),
    "a.feather": lambda path, points: feather.write_feather(pa.table(list(points.T), NAMES), path),
}


def some_points(frame, seed):
    rng = np.random.default_rng(seed)
    return frame.points[np.sort(rng.choice(len(frame.points), 2 * rng.integers(150, 900), False))]


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_points_and_the_boxes(tmp_path, frame, detector, name):
    for points in (
        some_points(frame, 0),
        some_points(frame, 1),
        frame.points[: -1 if len(frame.points) % 2 else None],
    ):
        WRITERS[name](tmp_path / name, points)
        np.testing.assert_allclose(read_scan(tmp_path / name), points, atol=1e-4)
    ours, theirs = (detector(Rig().frame(each)) for each in (read_scan(tmp_path / name), points))
    np.testing.assert_allclose(ours.boxes, theirs.boxes, atol=0.03)


@pytest.mark.parametrize("name", [name for name in WRITERS if "bin" not in name[-3:]])
def test_a_file_cut_anywhere_is_refused_by_name(tmp_path, frame, name):
    WRITERS[name](path := tmp_path / name, some_points(frame, 2))
    content = path.read_bytes()
    cuts = [0, 20, *np.random.default_rng(0).integers(len(content) - 60, size=20)]
    for cut in [*cuts, content.rfind(b"\n", 0, len(content) // 2) + 1]:
        path.write_bytes(content[:cut])
        with pytest.raises(InputError, match=name):
            read_scan(path)


@pytest.mark.parametrize("width", [3, 5, 6, 8])
@pytest.mark.parametrize("seed", range(3))
def test_another_width_is_never_read_as_four(tmp_path, frame, width, seed):
    rng, points = np.random.default_rng(seed), some_points(frame, seed)[:300]
    points = np.column_stack([points, rng.integers(32, size=(len(points), 4))]).astype("f4")
    points[:, :width].tofile(path := tmp_path / "scan.bin")
    with pytest.raises(InputError, match=rf"scan\.bin.*{width} floats to a point"):
        read_scan(path)
    np.testing.assert_array_equal(
        read_scan(path, Rig(floats_per_point=width))[:, :3], points[:, :3]
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path, points: WRITERS["binary.pcd"](path, points), "PCD file under another name"),
        (lambda path, points: (points * 1000).tofile(path), "millimetres"),
        (lambda path, points: (points * 100).tofile(path), "centimetres"),
        (lambda path, points: (points.astype(float) * 1.1).tofile(path), "not little-endian"),
        (lambda path, points: points.astype(">f4").tofile(path), "not little-endian"),
    ],
)
def test_a_mistaken_scan_gets_its_cause_and_no_boxes(cli, tmp_path, frame, spoil, cause):
    spoil(tmp_path / "scan.bin", frame.points)
    status, _, (error,) = cli("detect", tmp_path / "scan.bin", "--out", tmp_path / "out")
    assert (status, "scan.bin" in error, cause in error) == (1, True, True)
    assert not (tmp_path / "out").exists()


def test_a_header_past_the_limit_is_refused_before_any_point_is_read(tmp_path):
    header = "ply\nformat ascii 1.0\nelement vertex 9000000000\nproperty float x\nend_header\n"
    (tmp_path / "a.ply").write_text(header)
    with pytest.raises(InputError, match="over the limit"):
        read_scan(tmp_path / "a.ply")


def test_real_files_agree_with_open3d(data):
    for path in [*(data / "clouds").iterdir(), data / "rigs/lyft/000/lidar.pcd"]:
        theirs = np.asarray(open3d.io.read_point_cloud(str(path)).points)
        theirs = np.where(theirs.any(1, keepdims=True), theirs, np.nan)
        np.testing.assert_allclose(read_scan(path)[:, :3], theirs, atol=1e-5, err_msg=path.name)
    assert len(np.unique(read_cloud(data / "clouds/ouster_os1.ply").beams)) == 64


def test_real_scans_pass_as_they_are_and_not_under_the_wrong_name(data, tmp_path):
    for path in data.glob("kitti*/**/*0.bin"):
        assert len(read_scan(path)) == path.stat().st_size // 16
    nuscenes = data / "rigs/nuscenes/000/lidar.pcd.bin"
    assert len(read_scan(nuscenes)) == 34_688
    (tmp_path / "a.bin").symlink_to(nuscenes)
    with pytest.raises(InputError, match="5 floats"):
        read_scan(tmp_path / "a.bin")
