"""Boxes as a picture: the camera's view above a bird's-eye view."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from steadysight.scene.arrays import Floats, Names, Pixels
from steadysight.scene.boxes import EDGES, corners, transform_boxes, transform_points
from steadysight.scene.calibration import Calibration
from steadysight.scene.frame import Frame
from steadysight.scene.projection import NEAR_M, project_points
from steadysight.scene.result import CameraResult, Result

_WIDTH = 1120
_COLOURS = {"Car": "#4ade80", "Pedestrian": "#38bdf8", "Cyclist": "#e879f9"}
_TINTS = np.array(
    [[0, 0, 0], [140, 60, 220], [255, 110, 200], [30, 120, 255], [255, 40, 40], [255, 230, 0]],
    np.uint8,
)
_OTHER, _REJECTED, _OBSTACLE = "#fde047", "#f87171", "#b4691e"


class Mark(NamedTuple):
    box: Floats  # (7,), or (4,) pixels
    text: str
    colour: str


class TopView(NamedTuple):
    """A view from above, with x up the page."""

    middle_m: tuple[float, float]
    pixels_per_m: float
    size_wh: tuple[int, int]

    def pixels_of(self, xyz: Floats) -> Floats:
        offset_m = xyz[..., 1::-1] - self.middle_m[::-1]
        pixels: Floats = np.array(self.size_wh) / 2 - offset_m * self.pixels_per_m
        return pixels


_AHEAD, _ALL_ROUND = TopView((34.5, 0.0), 13.0, (_WIDTH, 949)), TopView((0, 0), 9.4, (_WIDTH, 949))


def marks_of(boxes: Floats, labels: Names, scores: Floats) -> list[Mark]:
    return [
        Mark(box, f"{label} {score:.2f}", _COLOURS.get(label.split()[0], _OTHER))
        for box, label, score in zip(boxes, labels, scores, strict=True)
    ]


def draw_result(frame: Frame, result: Result, caption: str, all_round: bool = False) -> Image.Image:
    marks = marks_of(result.boxes, result.labels, result.scores)
    marks += [
        Mark(r.box, f"rejected: {r.reason.replace('_', ' ')}", _REJECTED) for r in result.rejected
    ]
    calibration = frame.calibration or Calibration()
    to_sensor = np.linalg.inv(calibration.points_from_sensor)
    xyz = frame.points[np.isfinite(frame.points[:, :3]).all(1), :3]
    above = from_above(
        _ALL_ROUND if all_round else _AHEAD,
        transform_points(xyz, to_sensor),
        [mark._replace(box=transform_boxes(mark.box[None], to_sensor)[0]) for mark in marks],
        transform_boxes(result.obstacles, to_sensor),
    )
    health = f"LiDAR {result.health.lidar}, camera {result.health.camera}; obstacles in brown"
    captioned(above, f"{caption}\n{health}")
    shown = [(Image.fromarray(image), placed) for image, placed in frame.views if image is not None]
    across = min(len(shown), 3) or 1
    tiles = [
        from_camera(image, marks, placed or Calibration(), _WIDTH / across / max(image.size))
        for image, placed in shown
    ]
    rows = [stacked(tiles[first : first + across], 0) for first in range(0, len(tiles), across)]
    return stacked([*rows, above])


def tinted(image: Pixels, camera: CameraResult) -> Image.Image:
    """Road violet, sidewalk pink, vehicles blue, people red and signs yellow."""
    segments = camera.segmentation_at(image.shape)
    return Image.fromarray(
        np.where(segments[..., None] > 0, image // 2 + _TINTS[segments] // 2, image)
    )


def stacked(views: list[Image.Image], axis: int = 1) -> Image.Image:
    """Down the page, or across it along axis 0."""
    sizes = np.array([view.size for view in views])
    places = (sizes.cumsum(0) - sizes) * np.eye(2, dtype=int)[axis]
    picture = Image.new("RGB", tuple((places + sizes).max(0).tolist()))
    for view, (left, top) in zip(views, places.tolist(), strict=True):
        picture.paste(view, (left, top))
    return picture


def captioned(view: Image.Image, text: str) -> Image.Image:
    _write(ImageDraw.Draw(view), (10, 8), text, "white")
    return view


def _write(pen: ImageDraw.ImageDraw, at: Iterable[float], text: str, colour: str) -> None:
    left, top = at
    pen.text(
        (left, top), text, colour, ImageFont.load_default(14), stroke_width=1, stroke_fill="black"
    )


def dot(view: Image.Image, pixels: Floats, colour: str, size: int = 1) -> None:
    inside = pixels[((pixels >= 0) & (pixels < view.size)).all(1)].astype(int)
    for offset in np.ndindex(size, size):
        ImageDraw.Draw(view).point((inside + offset).flatten().tolist(), colour)


def from_camera(
    image: Image.Image, marks: list[Mark], calibration: Calibration, scale: float
) -> Image.Image:
    view = image.resize((max(round(image.width * scale), 1), max(round(image.height * scale), 1)))
    pen = ImageDraw.Draw(view)
    for box, text, colour in reversed(marks):
        if len(box) == 4:
            pen.rectangle((box * scale).tolist(), outline=colour, width=2)
            _write(pen, box[:2] * scale - (0, 17), text, colour)
            continue
        pixels, depth_m = project_points(corners(box), calibration.lidar_to_image)
        for edge in EDGES:
            if depth_m[list(edge)].min() > NEAR_M:
                pen.line((pixels[list(edge)] * scale).flatten().tolist(), colour, 2)
        if depth_m.min() > NEAR_M:
            _write(pen, pixels.min(0) * scale - (0, 17), text, colour)
    return view


def from_above(top: TopView, xyz: Floats, marks: list[Mark], obstacles: Floats) -> Image.Image:
    """Everything is in the sensor's frame."""

    def outline(boxes: Floats) -> Floats:
        return top.pixels_of(corners(boxes)[..., [0, 2, 6, 4], :])

    view = Image.new("RGB", top.size_wh, "#0b1020")
    pen = ImageDraw.Draw(view)
    for range_m in range(10, 80, 10):
        top_left, bottom_right = top.pixels_of(np.array([[range_m] * 3, [-range_m] * 3], float))
        pen.ellipse([*top_left, *bottom_right], outline="#1f2940")
    for square in outline(obstacles):
        pen.polygon(square.flatten().tolist(), _OBSTACLE)
    dot(view, top.pixels_of(xyz), "#b9c3d7")
    for box, text, colour in reversed(marks):
        shape = outline(box)
        pen.polygon(shape.flatten().tolist(), outline=colour, width=2)
        pen.line([*shape.mean(0), *shape[:2].mean(0)], colour, 2)
        _write(pen, np.add((shape[:, 0].max(), shape[:, 1].mean()), (4, -8)), text, colour)
    return view
