"""Crops of signs and lights: their classes, their files, and cutting them from a frame."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from steadysight.data.images import IMAGE_SUFFIXES, read_image
from steadysight.scene.arrays import Bools, Floats, Ints, Pixels
from steadysight.scene.errors import InputError
from steadysight.scene.segments import SEGMENT_CLASSES

SIDE = 32
LABELS: tuple[int | str | None, ...] = (
    *range(43),
    "red",
    "yellow",
    "green",
    None,
)  # GTSRB's numbers
NOT_A_SIGN, SIGN_SEGMENT = len(LABELS) - 1, SEGMENT_CLASSES.index("sign")
_MIN_CELLS, _BORDER = 3, 0.1


def resized(crops: Sequence[Pixels]) -> Floats:
    """(N, 3, SIDE, SIDE), from 0 to 255."""
    small = [
        np.asarray(Image.fromarray(crop).resize((SIDE, SIDE), Image.Resampling.BILINEAR))
        for crop in crops
    ]
    return np.reshape(small, (-1, SIDE, SIDE, 3)).transpose(0, 3, 1, 2).astype(np.float32)


def image_files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    files = sorted(path.rglob("[!.]*")) if path.is_dir() else [path]
    if not (files := [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]):
        raise InputError(f"{path}: found no image ({' '.join(IMAGE_SUFFIXES)})")
    return files


def class_of(file: Path) -> int | None:
    """By the name of its folder: a GTSRB number, red, yellow, green or other."""
    name = file.resolve().parent.name.lower()
    label = int(name) if name.isdecimal() else None if name == "other" else name
    return LABELS.index(label) if label in LABELS else None


def labelled_crops(folders: Sequence[Path]) -> tuple[Floats, Ints]:
    files = [file for folder in folders for file in image_files(folder)]
    classes = [class_of(file) for file in files]
    if None in classes:
        raise InputError(
            f"{files[classes.index(None)]}: its folder is not named "
            "0 to 42, red, yellow, green or other"
        )
    progress = tqdm(files, "reading", leave=False, disable=None)
    return np.concatenate([resized([read_image(file)]) for file in progress]), np.array(classes)


def regions(mask: Bools) -> tuple[Floats, Ints]:
    """Rectangles round the connected parts of a mask, as shares of it; and their areas in cells."""
    left_over, found = set(zip(*np.nonzero(mask), strict=True)), []
    while left_over:
        cells = [left_over.pop()]
        for row, column in cells:
            near = {(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)}
            cells += near & left_over
            left_over -= near
        found.append([*np.min(cells, 0)[::-1], *(np.max(cells, 0)[::-1] + 1), len(cells)])
    table = np.reshape(sorted(found), (-1, 5))
    return table[:, :4] / (mask.shape[::-1] * 2), table[:, 4].astype(int)


def sign_rectangles(segmentation: Pixels, size_hw: tuple[int, ...]) -> Floats:
    """(N, 4) pixels of an image, from the camera branch's segmentation of it."""
    shares, cells = regions(segmentation == SIGN_SEGMENT)
    rectangles: Floats = shares[cells >= _MIN_CELLS] * (size_hw[1::-1] * 2)
    return rectangles


def cut_out(image: Pixels, rectangle: Floats) -> Pixels:
    """With the border that GTSRB's crops have."""
    border = (rectangle[2:] - rectangle[:2]) * _BORDER
    left, top = (rectangle[:2] - border).clip(0).astype(int)
    right, bottom = np.ceil(rectangle[2:] + border).astype(int)
    return image[top:bottom, left:right]
