"""PNG and JPEG files."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from steadysight.scene.arrays import Pixels
from steadysight.scene.errors import InputError
from steadysight.scene.files import write_atomically
from steadysight.scene.frame import check_image_size

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")


@contextmanager
def open_image(source: Path | io.BytesIO) -> Iterator[Image.Image]:
    """The size is checked from the header, before any pixel is decoded."""
    path = source if isinstance(source, Path) else source.name
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            image = Image.open(source, formats=["PNG", "JPEG"])
        with image:
            check_image_size(image.height, image.width, path)
            yield image
    except Image.DecompressionBombError:
        raise InputError(f"{path}: over 50 megapixels") from None
    except (OSError, SyntaxError) as error:
        raise InputError(f"{path}: not a readable image ({error})") from None


def read_image(source: Path | io.BytesIO) -> Pixels:
    with open_image(source) as image:
        if image.mode.startswith("I"):  # Pillow would clip 16-bit grey to white
            return np.repeat((np.asarray(image) >> 8).astype(np.uint8)[..., None], 3, axis=2)
        return np.asarray(image.convert("RGB"))


def encode_image(image: Image.Image, kind: str) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, compress_level=1, quality=85)  # each kind reads its own setting
    return buffer.getvalue()


def write_png(path: Path, image: Image.Image) -> None:
    write_atomically(path, encode_image(image, "PNG"))
