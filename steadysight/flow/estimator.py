"""Optical flow from an exported file, or from OpenCV. Neither needs torch."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image

from steadysight.deploy import shipped
from steadysight.deploy.runtime import open_network
from steadysight.scene.arrays import Floats, Pixels
from steadysight.scene.errors import InputError
from steadysight.scene.frame import checked_image

BLOCK, MAX_PIXELS = 64, 9_000_000
Flow = Callable[[Pixels, Pixels], Floats]  # two RGB images to (H, W, 2) pixels, right and down


def grey(image: Pixels) -> Pixels:
    return np.asarray(Image.fromarray(checked_image(image)).convert("L"))


class FlowEstimator:
    def __init__(
        self, model: str | PathLike[str] | None = None, threads: int | None = None
    ) -> None:
        path = shipped.FLOW.with_suffix(".onnx") if model is None else Path(model)
        self._runtime = open_network(path, "flow", threads)[0]

    def __call__(self, first: Pixels, second: Pixels) -> Floats:
        """(H, W, 2): how far each pixel of `first` moves, to the right and down."""
        pair = {"first": grey(first), "second": grey(second)}
        height, width = pair["first"].shape
        if pair["second"].shape != (height, width) or height * width > MAX_PIXELS:
            raise InputError("the two images must have one size, of 9 megapixels at most")
        more = ((0, -height % BLOCK), (0, -width % BLOCK))
        inputs = {
            name: np.pad(each, more, "edge")[None, None].astype(np.float32)
            for name, each in pair.items()
        }
        return self._runtime(inputs)["flow"][0, :, :height, :width].transpose(1, 2, 0)


def classical(first: Pixels, second: Pixels) -> Floats:
    """OpenCV's dense inverse search (Kroeger et al., 2016), at its most accurate preset."""
    import cv2

    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    return np.asarray(search.calc(grey(first), grey(second), None))  # type: ignore[call-overload]


def coloured(flow: Floats) -> Image.Image:
    """Hue is direction, and saturation is speed."""
    speed = np.hypot(flow[..., 0], flow[..., 1])
    hue = (np.arctan2(flow[..., 1], flow[..., 0]) / (2 * np.pi)) % 1
    planes = [hue, (speed / max(np.percentile(speed, 99), 1)).clip(max=1) ** 0.5, np.ones_like(hue)]
    return Image.merge(
        "HSV", [Image.fromarray((p * 255).astype(np.uint8)) for p in planes]
    ).convert("RGB")
