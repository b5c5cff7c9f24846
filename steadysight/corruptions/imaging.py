"""What weather and light do to an image. Images are (H, W, 3) uint8."""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter

from steadysight.scene.arrays import Floats, Pixels

_GAMMA = 2.2
_LEVELS = np.arange(256, dtype=np.float32)
_AIRLIGHT = 205.0


def _whole(image: Floats) -> Pixels:
    return (image + 0.5).clip(0, 255).astype(np.uint8)


def _full_size(cells: Floats, image: Pixels) -> Floats:
    coarse = Image.fromarray(cells.astype(np.float32))
    return np.asarray(coarse.resize(image.shape[1::-1], Image.Resampling.BILINEAR))[..., None]


def haze(image: Pixels, depth_cells_m: Floats, extinction_per_m: float) -> Pixels:
    """Koschmieder's law: what is lost of the scene on the way is made up by the air's own light."""
    clear = _full_size(np.exp(-extinction_per_m * depth_cells_m), image)
    return _whole((image - np.float32(_AIRLIGHT)) * clear + _AIRLIGHT)


def particles(image: Pixels, count: float, streak: float, rng: Generator) -> Pixels:
    """Drops or flakes near the lens. `streak` is how far each falls in the exposure, in widths."""
    height, width = image.shape[:2]
    mask = Image.new("L", (width, height))
    pen, slant = ImageDraw.Draw(mask), rng.normal(0, 0.2)
    for x, y, nearness in rng.random((round(count), 3)):
        size = max(round(height / 375 * (1 + 3 * nearness**4) / streak**0.25), 1)
        x, y = x * width, y * height
        pen.line(
            [x, y, x + slant * streak * size, y + streak * size], round(230 / streak**0.35), size
        )
    return np.asarray(
        Image.composite(Image.new("RGB", mask.size, (235,) * 3), Image.fromarray(image), mask)
    )


def darkened(image: Pixels, wet_cells: Floats) -> Pixels:
    """Water traps light in a rough surface, and takes up to half of it."""
    return _whole(image * _full_size((1 - 0.5 * wet_cells) ** (1 / _GAMMA), image))


def night(image: Pixels, light: float, rng: Generator) -> Pixels:
    """A share of the daylight. The camera's gain wins back its root, and lifts the noise too."""
    electrons, gain = (_LEVELS / 255) ** _GAMMA * 4000 * light, light**-0.5 / 4000
    spread = np.sqrt(electrons + 4)
    counted = electrons[image] + spread[image] * rng.standard_normal(image.shape, np.float32)
    return _whole((counted.clip(0) * gain) ** (1 / _GAMMA) * 255)


def glare(image: Pixels, strength: float, rng: Generator) -> Pixels:
    """A low sun's veil, which falls with the square of the angle from it (Stiles and Holladay)."""
    rows, columns = np.indices((24, 24)) / 23
    aspect = image.shape[1] / image.shape[0]
    away = np.hypot(rows - rng.uniform(0.1, 0.4), (columns - rng.uniform(0.2, 0.8)) * aspect)
    veil = _full_size(strength / (away**2 + 0.02), image)
    return _whole((((_LEVELS / 255) ** _GAMMA)[image] + veil) ** (1 / _GAMMA) * 255)


def brightness(image: Pixels, added: float, rng: Generator) -> Pixels:
    """Added to the value of HSV."""
    value = np.maximum(np.maximum(image[..., 0], image[..., 1]), image[..., 2])
    levels = _LEVELS + 1e-3
    ratio = np.minimum(levels + added * 255, 255) / levels
    return _whole((image + np.float32(1e-3)) * ratio[value][..., None])


def contrast(image: Pixels, kept: float, rng: Generator) -> Pixels:
    mean = image.reshape(len(image), -1).mean(0).reshape(-1, 3).mean(0).astype(np.float32)
    tables = _whole((_LEVELS - mean[:, None]) * kept + mean[:, None])
    return np.asarray(Image.fromarray(image).point(tables.flatten().tolist()))


def blur(image: Pixels, pixels: float, rng: Generator) -> Pixels:
    return np.asarray(Image.fromarray(image).filter(ImageFilter.GaussianBlur(pixels)))


def noise(image: Pixels, spread: float, rng: Generator) -> Pixels:
    return _whole(image + rng.standard_normal(image.shape, np.float32) * (255 * spread))
