"""ROS messages, as `rosbags` gives them, to arrays and cameras."""

import io
from typing import Any

import numpy as np

from steadysight.data.cloud import Cloud, check_count
from steadysight.data.images import read_image
from steadysight.scene.arrays import Floats, Pixels
from steadysight.scene.camera import Camera
from steadysight.scene.errors import InputError
from steadysight.scene.frame import check_image_size, check_point_count
from steadysight.scene.poses import from_quaternion, pose_of

_FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), 1))
# Bytes to a pixel, and which of them are red, green and blue.
_PLAIN = {
    "rgb8": (3, [0, 1, 2]),
    "rgba8": (4, [0, 1, 2]),
    "bgr8": (3, [2, 1, 0]),
    "8uc3": (3, [2, 1, 0]),
    "bgra8": (4, [2, 1, 0]),
    "mono8": (1, [0, 0, 0]),
    "8uc1": (1, [0, 0, 0]),
    "mono16": (2, [1, 1, 1]),
}
# Bytes to a pixel, and OpenCV's name for the conversion.
_CONVERTED = {
    f"bayer_{cell}8": (1, f"Bayer{cell.upper()}2RGB") for cell in ("rggb", "bggr", "gbrg", "grbg")
}
_CONVERTED |= dict.fromkeys(("yuv422", "uyvy"), (2, "YUV2RGB_UYVY"))
_CONVERTED |= dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, "YUV2RGB_YUY2"))


def _rows(message: Any, step: int, item_bytes: int) -> Pixels:
    """(height, width * item_bytes), without the padding that may end each row."""
    rows: Pixels = message.data[: message.height * step].reshape(message.height, step)
    return np.ascontiguousarray(rows[:, : message.width * item_bytes])


def cloud_of(message: Any, source: str) -> Cloud:
    count, size = message.height * message.width, message.point_step
    check_point_count(count, source)
    step = max(message.row_step, message.width * size) if message.height > 1 else count * size
    if len(message.data) < message.height * step:
        check_count(len(message.data) * message.width // step, count, source)
    fields = {field.name: field for field in message.fields if field.datatype in _FIELD_TYPES}
    order = ">" if message.is_bigendian else "<"
    layout: Any = {
        "names": list(fields),
        "formats": [order + _FIELD_TYPES[field.datatype] for field in fields.values()],
        "offsets": [field.offset for field in fields.values()],
        "itemsize": size,
    }
    if not count:
        return Cloud(np.zeros((0, 4), np.float32), tuple(fields))
    try:
        records = _rows(message, step, size).reshape(-1).view(np.dtype(layout))
    except ValueError:
        raise InputError(f"{source}: its fields do not fit in a point_step of {size}") from None
    return Cloud.of_records(records, source)


def image_of(message: Any, source: str) -> Pixels:
    if not hasattr(message, "encoding"):
        content = io.BytesIO(message.data)
        content.name = source
        return read_image(content)
    encoding = message.encoding.lower()
    if encoding not in _PLAIN and encoding not in _CONVERTED:
        raise InputError(f"{source}: images encoded as {message.encoding} cannot be read")
    check_image_size(message.height, message.width, source)
    depth = (_PLAIN.get(encoding) or _CONVERTED[encoding])[0]
    if len(message.data) < message.height * message.step or message.step < message.width * depth:
        raise InputError(f"{source}: the image is shorter than its header says")
    pixels = _rows(message, message.step, depth).reshape(message.height, message.width, depth)
    if encoding in _PLAIN:
        return pixels[..., [0] * 3 if depth == 2 and message.is_bigendian else _PLAIN[encoding][1]]
    import cv2

    return np.asarray(cv2.cvtColor(pixels, getattr(cv2, f"COLOR_{_CONVERTED[encoding][1]}")))


def transform_of(rotation: Any, position: Any) -> Floats:
    wxyz = [rotation.w, rotation.x, rotation.y, rotation.z]
    return pose_of(from_quaternion(wxyz), [position.x, position.y, position.z])


def camera_of(info: Any, camera_from_lidar: Floats, rectified: bool) -> Camera:
    """ROS 1 spells the matrices in capitals, and ROS 2 does not."""
    k, d, r, p = (
        np.array(getattr(info, name if hasattr(info, "k") else name.upper())) for name in "kdrp"
    )
    if rectified and p.any():
        rotation = r.reshape(3, 3) if r.any() else np.eye(3)
        return Camera.projecting(p.reshape(3, 4), pose_of(rotation) @ camera_from_lidar)
    if not k.any():
        raise InputError("its CameraInfo is all zeros, so the camera was not calibrated")
    if info.distortion_model not in (
        "",
        "plumb_bob",
        "rational_polynomial",
        "equidistant",
        "fisheye",
    ):
        raise InputError(f"its distortion model, {info.distortion_model}, is unknown")
    fisheye = info.distortion_model in ("equidistant", "fisheye")
    distortion = d[:4] if fisheye else d if d.any() else d[:0]
    size_wh = (info.width, info.height) if info.width else None
    lens = "fisheye" if fisheye else "pinhole"
    return Camera(k.reshape(3, 3), camera_from_lidar, tuple(distortion.tolist()), lens, size_wh)
