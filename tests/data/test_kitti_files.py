import numpy as np
import pytest
from PIL import Image

from steadysight import Calibration, InputError, open_dataset
from steadysight.data.images import read_image
from steadysight.data.kitti_labels import format_objects, read_labels, read_results
from steadysight.scene.objects import KITTI_IMAGE_HW, Objects

LINE = "Car 0.1 1 0 10 20 110 90 1.5 1.6 4.0 2.0 1.7 30.0 0.0\n"
AS_SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "tabs": lambda text: text.replace(" ", "\t"),
    "upper case": str.upper,
    "lower case": str.lower,
    "no last newline": str.rstrip,
}


def test_a_label_becomes_a_centred_box(tmp_path):
    (tmp_path / "a.txt").write_text(LINE)
    boxes = read_labels(tmp_path / "a.txt").upright_boxes
    np.testing.assert_allclose(boxes, [[30, -2, -0.95, 4, 1.6, 1.5, -np.pi / 2]])


@pytest.mark.parametrize("change", AS_SAVED.values(), ids=AS_SAVED)
def test_files_as_users_save_them(dataset, demo, change):
    for path in dataset.rglob("*.txt"):
        path.write_bytes(change(path.read_text()).encode())
    samples = open_dataset(dataset, "val")
    assert [sample.name for sample in samples] == ["000000", "000001", "000002"]
    assert format_objects(samples[0].labels()) == format_objects(demo.labels())
    np.testing.assert_array_equal(
        samples[0].calibration().lidar_to_image, demo.calibration().lidar_to_image
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (LINE[:30], "expected 15 fields"),
        (LINE.replace("30.0", "30,0"), "30,0"),
        (LINE.replace("4.0", "nan"), "NaN"),
    ],
)
def test_a_broken_label_names_its_line(tmp_path, line, cause):
    (tmp_path / "a.txt").write_text(LINE + "\n" + line)
    with pytest.raises(InputError, match=rf"a\.txt:3: .*{cause}"):
        read_labels(tmp_path / "a.txt")


def test_a_result_needs_its_score(tmp_path):
    (tmp_path / "a.txt").write_text(LINE)
    with pytest.raises(InputError, match="score"):
        read_results(tmp_path / "a.txt")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text.replace("R0_rect", "R9"), "R0_rect is missing"),
        (lambda text: text.replace("P2: 720", "P2:"), "12 numbers"),
        (lambda text: text + "P2:" + " 1" * 12, "twice"),
    ],
)
def test_a_broken_calibration_names_its_key(tmp_path, demo, change, cause):
    (tmp_path / "c.txt").write_text(change(demo.calibration_path.read_text()))
    with pytest.raises(InputError, match=rf"c\.txt.*{cause}"):
        Calibration.from_kitti(tmp_path / "c.txt")


def test_random_boxes_survive_writing_and_reading(tmp_path, demo):
    rng = np.random.default_rng(0)
    boxes = rng.uniform([15, -8, -2, 1, 1, 1, -3], [60, 8, 0, 5, 2, 2, 3], (100, 7))
    written = Objects.in_view(
        np.full(100, "Car"), boxes, rng.random(100), demo.calibration(), KITTI_IMAGE_HW
    )
    (tmp_path / "r.txt").write_text(format_objects(written))
    read = read_results(tmp_path / "r.txt")
    gap = read.lidar_boxes(demo.calibration()) - boxes
    np.testing.assert_allclose(gap, 0, atol=1e-3)
    np.testing.assert_allclose(read.scores, written.scores, atol=1e-6)


def test_drives_as_a_spreadsheet_saves_them(dataset):
    (dataset / "drives.tsv").write_text(
        '"Drive"\t"ID"\tnote\r\nhigh street\t0\t\r\n\t\t\r\nb\t2\tx\r\n'
    )
    assert [sample.drive for sample in open_dataset(dataset)] == ["high street", "000001", "b"]


def test_a_frame_name_cannot_leave_the_folder(dataset):
    (dataset / "ImageSets" / "val.txt").write_text("../../outside\n")
    with pytest.raises(InputError, match="frame name"):
        open_dataset(dataset, "val")


@pytest.mark.parametrize(
    "pixels",
    [
        np.full((4, 6), 0x4000, np.uint16),
        np.full((4, 6, 4), 64, np.uint8),
        np.full((4, 6), 64, np.uint8),
    ],
)
def test_grey_deep_and_transparent_images_become_rgb(tmp_path, pixels):
    Image.fromarray(pixels).save(tmp_path / "i.png")
    np.testing.assert_array_equal(read_image(tmp_path / "i.png"), np.full((4, 6, 3), 64))


@pytest.mark.parametrize("side", [7100, 15000])
def test_a_huge_image_is_refused(tmp_path, side):
    Image.new("1", (side, side)).save(tmp_path / "i.png")
    with pytest.raises(InputError, match="50 megapixels"):
        read_image(tmp_path / "i.png")
