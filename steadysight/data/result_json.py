"""A result as JSON."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadysight.scene.result import Result

FORMAT_VERSION = 1


def format_result(result: Result) -> str:
    document = {"format_version": FORMAT_VERSION, **asdict(result)}
    document["health"]["ok"] = result.health.ok
    if result.camera is not None:
        del document["camera"]["segmentation"]
    return json.dumps(document, default=_listed, allow_nan=False) + "\n"


def _listed(array: NDArray[Any]) -> Any:
    return (array.astype(np.float64).round(6) if array.dtype.kind == "f" else array).tolist()
