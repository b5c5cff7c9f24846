"""Frames and their results as a Rerun recording."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np

from steadysight.scene.arrays import Floats
from steadysight.scene.files import replacing
from steadysight.scene.frame import Frame
from steadysight.scene.result import Result


@contextmanager
def rerun_log(path: Path) -> Iterator[Callable[[Frame, Result], None]]:
    """It writes a file, and starts no viewer or connection."""
    import rerun

    stream, numbers = rerun.RecordingStream("steadysight"), count()

    def log_boxes(name: str, boxes: Floats, colour: tuple[int, ...], labels: list[str]) -> None:
        xyzw = np.zeros((len(boxes), 4))
        xyzw[:, 2], xyzw[:, 3] = np.sin(boxes[:, 6] / 2), np.cos(boxes[:, 6] / 2)
        shapes = rerun.Boxes3D(
            centers=boxes[:, :3],
            sizes=boxes[:, 3:6],
            quaternions=xyzw,
            colors=colour,
            labels=labels,
        )
        stream.log(f"lidar/{name}", shapes)

    def add(frame: Frame, result: Result) -> None:
        stream.set_time("frame", sequence=next(numbers))
        xyz = frame.points[:, :3]
        stream.log("lidar/points", rerun.Points3D(xyz[np.isfinite(xyz).all(1)]))
        texts = [
            f"{name} {score:.2f}" for name, score in zip(result.labels, result.scores, strict=True)
        ]
        log_boxes("boxes", result.boxes, (74, 222, 128), texts)
        refused = np.reshape([each.box for each in result.rejected], (-1, 7))
        log_boxes("rejected", refused, (248, 113, 113), [each.reason for each in result.rejected])
        log_boxes("obstacles", result.obstacles, (180, 105, 30), [])
        for number, view in enumerate(frame.views):
            if view.image is not None:
                stream.log(f"cameras/{number}", rerun.Image(view.image).compress(jpeg_quality=80))

    with replacing(path) as partial:
        stream.save(partial)
        yield add
        stream.disconnect()
