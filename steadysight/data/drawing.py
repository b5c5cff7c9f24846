"""A result as a picture: the camera's view above a bird's-eye view."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from steadysight.scene.arrays import Floats
from steadysight.scene.boxes import EDGES, corners, transform_boxes, transform_points
from steadysight.scene.calibration import Calibration
from steadysight.scene.frame import Frame
from steadysight.scene.projection import NEAR_M, project_points
from steadysight.scene.result import Result

_WIDTH, _PIXELS_PER_M, _AHEAD_M, _BEHIND_M = 1120, 13.0, 71.0, 2.0
_COLOURS = {"Car": "#4ade80", "Pedestrian": "#38bdf8", "Cyclist": "#e879f9"}
_OTHER, _REJECTED, _OBSTACLE = "#fde047", "#f87171", "#b4691e"


def draw_result(frame: Frame, result: Result, caption: str) -> Image.Image:
    marks = [
        (box, f"{label} {score:.2f}", _COLOURS.get(label, _OTHER))
        for box, label, score in zip(result.boxes, result.labels, result.scores, strict=True)
    ]
    marks += [
        (r.box, f"rejected: {r.reason.replace('_', ' ')}", _REJECTED) for r in result.rejected
    ]
    calibration = frame.calibration or Calibration()
    views = [_from_above(frame, result, marks, calibration)]
    health = f"LiDAR {result.health.lidar}, camera {result.health.camera}; obstacles in brown"
    _write(ImageDraw.Draw(views[0]), (10, 8), f"{caption}\n{health}", "white")
    if frame.image is not None:
        views.insert(0, _from_camera(Image.fromarray(frame.image), marks, calibration))
    picture = Image.new("RGB", (_WIDTH, sum(view.height for view in views)))
    picture.paste(views[0])
    picture.paste(views[-1], (0, picture.height - views[-1].height))
    return picture


def _write(pen: ImageDraw.ImageDraw, at: tuple[float, float], text: str, colour: str) -> None:
    pen.text(at, text, colour, ImageFont.load_default(14), stroke_width=1, stroke_fill="black")


def _from_camera(
    image: Image.Image, marks: list[tuple[Floats, str, str]], calibration: Calibration
) -> Image.Image:
    scale = _WIDTH / max(image.size)
    view = image.resize((max(round(image.width * scale), 1), max(round(image.height * scale), 1)))
    pen = ImageDraw.Draw(view)
    for box, text, colour in reversed(marks):
        pixels, depth_m = project_points(corners(box), calibration.lidar_to_image)
        for edge in EDGES:
            if depth_m[list(edge)].min() > NEAR_M:
                pen.line((pixels[list(edge)] * scale).flatten().tolist(), colour, 2)
        if depth_m.min() > NEAR_M:
            left, top = pixels.min(0) * scale
            _write(pen, (left, top - 17), text, colour)
    return view


def _from_above(
    frame: Frame, result: Result, marks: list[tuple[Floats, str, str]], calibration: Calibration
) -> Image.Image:
    sensor_from_points = np.linalg.inv(calibration.points_from_sensor)
    height = round((_AHEAD_M + _BEHIND_M) * _PIXELS_PER_M)

    def pixels_of(xyz: Floats) -> Floats:
        origin: Floats = np.array([_WIDTH / 2, _AHEAD_M * _PIXELS_PER_M])
        return origin - xyz[..., 1::-1] * _PIXELS_PER_M

    def outline(boxes: Floats) -> Floats:
        return pixels_of(corners(transform_boxes(boxes, sensor_from_points))[:, [0, 2, 6, 4]])

    view = Image.new("RGB", (_WIDTH, height), "#0b1020")
    pen = ImageDraw.Draw(view)
    for range_m in range(10, 80, 10):
        top_left, bottom_right = pixels_of(np.array([[range_m] * 3, [-range_m] * 3], float))
        pen.ellipse([*top_left, *bottom_right], outline="#1f2940")
    for square in outline(result.obstacles):
        pen.polygon(square.flatten().tolist(), _OBSTACLE)
    xyz = frame.points[np.isfinite(frame.points[:, :3]).all(1), :3]
    dots = pixels_of(transform_points(xyz, sensor_from_points))
    column, row = dots[((dots >= 0) & (dots < (_WIDTH, height))).all(1)].astype(int).T
    canvas = np.array(view)
    canvas[row, column] = (185, 195, 215)
    view = Image.fromarray(canvas)
    pen = ImageDraw.Draw(view)
    for box, text, colour in reversed(marks):
        shape = outline(box[None])[0]
        pen.polygon(shape.flatten().tolist(), outline=colour, width=2)
        pen.line([*shape.mean(0), *shape[:2].mean(0)], colour, 2)
        _write(pen, (shape[:, 0].max() + 4, shape[:, 1].mean() - 8), text, colour)
    return view
