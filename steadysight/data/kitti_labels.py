"""KITTI's label and result lines."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from steadysight.scene.boxes import wrap_angle
from steadysight.scene.errors import InputError
from steadysight.scene.files import parse_numbers, read_rows
from steadysight.scene.objects import Objects

_NAMES = "Car Van Truck Pedestrian Person_sitting Cyclist Tram Misc DontCare"
_KITTI_NAMES = {name.lower(): name for name in _NAMES.split()}


def canonical_name(name: str) -> str:
    return _KITTI_NAMES.get(name.lower(), name)


def parse_objects(rows: Sequence[tuple[str, list[str]]], scored: bool = False) -> Objects:
    """Rows of: type, truncation, occlusion, alpha, 2D box, h w l, x y z, rotation[, score]."""
    table = np.ones((len(rows), 15))
    for values, (where, words) in zip(table, rows, strict=True):
        if len(words) != 16 and (scored or len(words) != 15):
            expected = "16 fields, the last a score" if scored else "15 fields"
            raise InputError(f"{where}: expected {expected}, found {len(words)}")
        values[: len(words) - 1] = parse_numbers(words[1:], where)
    height, width, length, right, down, forward, rotation = table[:, 7:14].T
    boxes = [forward, -right, height / 2 - down, length, width, height, -rotation - np.pi / 2]
    return Objects(
        names=np.array([canonical_name(words[0]) for _, words in rows], dtype=np.str_),
        upright_boxes=np.stack(boxes, axis=1),
        image_boxes=table[:, 3:7],
        truncation=table[:, 0],
        occlusion=table[:, 1],
        scores=table[:, 14],
        ids=np.full(len(rows), -1),
    )


def read_labels(path: Path) -> Objects:
    return parse_objects(read_rows(path))


def read_results(path: Path) -> Objects:
    return parse_objects(read_rows(path), scored=True)


def format_objects(objects: Objects, scored: bool = True) -> str:
    forward, left, up, length, width, height, yaw = objects.upright_boxes.T
    rotation = wrap_angle(-yaw - np.pi / 2)
    alpha = wrap_angle(rotation + np.arctan2(left, forward))
    table = np.column_stack(
        [
            alpha,
            objects.image_boxes,
            height,
            width,
            length,
            -left,
            height / 2 - up,
            forward,
            rotation,
        ]
    )
    lines = []
    for index, values in enumerate(table):
        start = f"{objects.names[index]} {objects.truncation[index]:.2f}"
        numbers = " ".join(f"{value:.4f}" for value in values)
        score = f" {objects.scores[index]:.6f}" if scored else ""
        lines.append(f"{start} {objects.occlusion[index]:.0f} {numbers}{score}\n")
    return "".join(lines)
