"""Pictures to a GIF or a video, one at a time, so that memory does not grow with their number."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import GifImagePlugin, Image, ImageOps

from steadysight.scene.errors import InputError
from steadysight.scene.files import replacing

FRAMES_PER_S = 10


class Gif:
    """The first picture sets the size."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, (0, 0)

    def add(self, picture: Image.Image) -> None:
        first, self._size = not self._size[0], self._size if self._size[0] else picture.size
        picture = ImageOps.pad(picture, self._size).quantize(method=Image.Quantize.FASTOCTREE)
        if first:
            self._file.writelines(GifImagePlugin.getheader(picture, info={"loop": 0})[0])
        settings: Any = {"duration": 1000 // FRAMES_PER_S, "include_color_table": True}
        self._file.writelines(GifImagePlugin.getdata(picture, **settings))

    def close(self) -> None:
        self._file.write(b";")
        self._file.flush()


class _Mp4:
    def __init__(self, path: Path) -> None:
        import cv2

        self._path, self._writer, self._size = path, cv2.VideoWriter(), (0, 0)
        self._codec = cv2.VideoWriter.fourcc(*"mp4v")

    def add(self, picture: Image.Image) -> None:
        if not self._writer.isOpened():
            self._size = (picture.width // 2 * 2, picture.height // 2 * 2)
            if not self._writer.open(str(self._path), self._codec, FRAMES_PER_S, self._size):
                raise InputError("this OpenCV cannot write MP4; write a .gif")
        self._writer.write(np.asarray(ImageOps.pad(picture, self._size))[..., ::-1])

    def close(self) -> None:
        self._writer.release()


@contextmanager
def movie(path: Path) -> Iterator[Callable[[Image.Image], None]]:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise InputError(f"{path}: a movie's name ends in .gif or .mp4")
    with replacing(path) as partial, partial.open("wb") as file:
        writer = Gif(file) if path.suffix.lower() == ".gif" else _Mp4(partial)
        yield writer.add
        writer.close()
