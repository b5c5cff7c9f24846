"""Training the camera network on crops of detection and segmentation images."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional

from steadysight.attacks.descent import descend
from steadysight.attacks.regions import Box
from steadysight.camera.image_net import STRIDE, ImageNet, decode_rectangles
from steadysight.scene.overlap import image_area, iou_image
from steadysight.scene.segments import VOID
from steadysight.training.bad_conditions import worsen_image
from steadysight.training.heat_targets import heat_loss, heat_targets
from steadysight.training.pictures import Picture, Pictures, recolour
from steadysight.training.stage import batched, device_of

_CROP_WH = np.array([224, 128])
_HEAT_STRIDE = STRIDE // 2
_MAX_LEVELS = 4.0
_SEGMENT_WEIGHTS = (0.6, 1.0, 1.5, 1.2, 3.0, 3.0)


class CameraStage:
    def __init__(
        self,
        module: ImageNet,
        pictures: Pictures,
        height: int,
        batch: int,
        hardening: Collection[str] = (),
    ) -> None:
        self.hardening = hardening
        self.module, self.pictures, self.height, self.batch = module, pictures, height, batch

    def losses(self, rng: Generator) -> Iterator[dict[str, Tensor]]:
        device = device_of(self.module)
        while True:
            crops = [self._crop(self.pictures.draw(rng), rng) for _ in range(self.batch)]
            rgb, segments, known, heat, rectangles, weight = batched(crops, device)
            rgb = recolour(rgb.permute(0, 3, 1, 2).float(), rng)
            rgb = rgb.contiguous(memory_format=torch.channels_last)
            if "adversarial_image" in self.hardening:
                rgb[::2] = self._attacked(rgb[::2], heat[::2], known[::2])
            maps = self.module(rgb)

            cells = weight > 0
            _, rows, columns = cells.nonzero().unbind(1)
            found = decode_rectangles(maps.codes.permute(0, 2, 3, 1)[cells], rows, columns)
            true = rectangles[cells]
            size = (true[:, 2:] - true[:, :2]).repeat(1, 2)
            error = (
                1 - iou_image(found, true, torch) + ((found - true).abs() / size).mean(1).log1p()
            )
            drawn = (segments != VOID).flatten(1).any(1)
            segment_error = functional.cross_entropy(
                maps.segments[drawn],
                segments[drawn].long(),
                rgb.new_tensor(_SEGMENT_WEIGHTS),
                ignore_index=VOID,
                reduction="sum",
            )
            yield {
                "heat": heat_loss(maps.heat, heat, known[:, None]),
                "box": 2.5 * (error * weight[cells]).sum() / weight.sum().clamp(min=1),
                "segments": 1.5 * segment_error / (segments != VOID).sum().clamp(min=1),
            }

    def _attacked(self, rgb: Tensor, heat: Tensor, known: Tensor) -> Tensor:
        """One step from a random start, which does about as well as many (Wong et al., 2020)."""

        def margin(pixels: Tensor, draw: int) -> Tensor:
            return -heat_loss(self.module(pixels).heat, heat, known[:, None]).reshape(1, 1)

        start = rgb + (2 * torch.rand_like(rgb) - 1) * _MAX_LEVELS
        return descend(margin, Box.around(rgb, _MAX_LEVELS, (0, 255)), start, 1, (1.25, 1.25), 0.0)

    def _crop(self, picture: Picture, rng: Generator) -> list[NDArray[Any]]:
        full_wh = np.array(picture.image.size)
        zoom = self.height / full_wh[1] * np.exp(rng.uniform(-0.5, 0.4) + rng.normal(0, 0.06, 2))
        window = np.minimum(_CROP_WH / zoom, full_wh)
        centres = (picture.rectangles[:, :2] + picture.rectangles[:, 2:]) / 2
        on_object = len(centres) and rng.random() < 0.7
        anchor = centres[rng.integers(len(centres))] if on_object else rng.random(2) * full_wh
        corner = np.clip(anchor - rng.uniform(0.1, 0.9, 2) * window, 0, full_wh - window)
        area = (*corner, *np.minimum(corner + window, full_wh))
        side = rng.choice([-1, 1])

        def cut(image: Image.Image, stride: int, method: Image.Resampling) -> NDArray[Any]:
            return np.asarray(image.resize(tuple(_CROP_WH // stride), method, area))[:, ::side]

        # The graph's resize does not smooth, so some crops are left as rough as it leaves them.
        method = Image.Resampling.BILINEAR if rng.random() < 0.6 else Image.Resampling.NEAREST
        masks = [
            cut(m, _HEAT_STRIDE, Image.Resampling.NEAREST)
            for m in (picture.segments, picture.known)
        ]
        known = masks[1].astype(np.float32)

        whole = (picture.rectangles - np.tile(corner, 2)) * np.tile(_CROP_WH / window, 2)
        if side < 0:
            whole[:, [0, 2]] = _CROP_WH[0] - whole[:, [2, 0]]
        rectangles = np.clip(whole, 0, np.tile(_CROP_WH, 2))
        shown = image_area(rectangles) > np.maximum(0.25 * image_area(whole), 16)
        for left, top, right, bottom in (rectangles[~shown] / _HEAT_STRIDE).round().astype(int):
            known[top:bottom, left:right] = 0
        rectangles = rectangles[shown]
        cells = rectangles[:, [1, 0, 3, 2]] / _HEAT_STRIDE
        targets = heat_targets(
            (len(self.pictures.classes), known.shape[0], known.shape[1]),
            (cells[:, :2] + cells[:, 2:]) / 2,
            np.maximum((cells[:, 2:] - cells[:, :2]) * 0.11, 0.6),
            picture.classes[shown],
        )
        owned = np.vstack([rectangles, np.zeros((1, 4))]).astype(np.float32)[targets.owner]
        rgb = worsen_image(cut(picture.image, 1, method), self.hardening, rng)
        return [rgb, masks[0], known, targets.heat, owned, targets.weight]
