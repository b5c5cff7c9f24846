"""The three layouts hold some of the same frames, so each reader is the others' oracle."""

import csv

import numpy as np
import pytest

from steadysight import open_dataset
from steadysight.data.kitti_labels import format_objects
from steadysight.data.segmentation import open_segmentation
from steadysight.scene.boxes import wrap_angle
from steadysight.scene.objects import Objects
from steadysight.scene.overlap import iou_3d, iou_image
from steadysight.scene.segments import SEGMENT_CLASSES


def cars(sample):
    labels = sample.labels()
    return labels.where(labels.named("Car")).lidar_boxes(sample.calibration())


@pytest.mark.parametrize(
    ("folder", "split", "drive"),
    [
        ("kitti_raw", "0001", "0001"),
        ("kitti_tracking", "0003", "0013"),
        ("kitti_tracking", "0001", "0009"),
    ],
)
def test_sequences_agree_with_the_object_layout(data, folder, split, drive):
    sequence = open_dataset(data / folder, split)
    objects = {sample.name: sample for sample in open_dataset(data / "kitti")}
    with (data / "kitti" / "drives.tsv").open() as file:
        rows = [
            row
            for row in csv.DictReader(file, delimiter="\t")
            if f"26_drive_{drive}" in row["drive"]
        ]
    overlaps = []
    for row in [row for row in rows if int(row["frame"]) < len(sequence)][:10]:
        ours, theirs = sequence[int(row["frame"])], objects[row["id"]]
        np.testing.assert_allclose(
            ours.calibration().lidar_to_image, theirs.calibration().lidar_to_image, atol=1e-3
        )
        overlaps += list(iou_3d(cars(theirs)[:, None], cars(ours)[None]).max(1, initial=0))
    assert len(overlaps) > 10
    assert np.median(overlaps) > 0.9


def test_written_rectangles_and_alpha_match_kittis_own(data):
    overlaps, alphas = [], []
    for sample in open_dataset(data / "kitti", "train")[:40]:
        labels = sample.labels()
        wanted = labels.named("Car") & (labels.truncation == 0)
        kept = labels.where(wanted)
        boxes = kept.lidar_boxes(sample.calibration())
        ours = Objects.in_view(
            kept.names, boxes, kept.scores, sample.calibration(), sample.image_hw()
        )
        overlaps += list(iou_image(ours.image_boxes, kept.image_boxes))
        lines = np.array(
            (data / "kitti/training/label_2" / f"{sample.name}.txt").read_text().splitlines()
        )
        for mine, true in zip(format_objects(ours).splitlines(), lines[wanted], strict=True):
            alphas.append(float(mine.split()[3]) - float(true.split()[3]))
    assert np.median(overlaps) > 0.95
    assert np.abs(wrap_angle(np.array(alphas))).max() < 0.05


@pytest.mark.parametrize("folder", ["kitti/train", "camvid/train"])
def test_the_road_is_at_the_bottom_of_segmented_images(data, folder):
    bottoms = [
        image.segments()[-20, 200:280]
        for image in open_segmentation(data / "segmentation" / folder)[::10]
    ]
    assert np.mean(np.array(bottoms) == SEGMENT_CLASSES.index("road")) > 0.4
