"""A result as JSON."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadysight.scene.errors import InputError
from steadysight.scene.files import read_json
from steadysight.scene.objects import Boxes
from steadysight.scene.result import Result

FORMAT_VERSION = 1


def format_result(result: Result, time_s: float | None = None) -> str:
    document = {"format_version": FORMAT_VERSION, "time_s": time_s, **asdict(result)}
    document["health"]["ok"] = result.health.ok
    for camera in filter(None, (document["camera"], *document["other_cameras"])):
        del camera["segmentation"]
    return json.dumps(document, default=listed, allow_nan=False) + "\n"


def read_result_boxes(path: Path) -> Boxes:
    document = read_json(path)
    try:
        boxes, scores = np.reshape(document["boxes"], (-1, 7)), np.array(document["scores"], float)
        found = Boxes(boxes.astype(float), np.array(document["labels"], np.str_), scores)
        if (
            found.labels.shape == scores.shape == (len(boxes),)
            and np.isfinite(boxes + scores[:, None]).all()
        ):
            return found
    except (KeyError, TypeError, ValueError):
        pass
    raise InputError(f"{path}: expected as many finite boxes, of 7 numbers, as labels and scores")


def listed(array: NDArray[Any]) -> Any:
    return (array.astype(np.float64).round(6) if array.dtype.kind == "f" else array).tolist()
