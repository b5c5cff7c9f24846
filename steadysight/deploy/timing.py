"""Timing back ends beside the PointPillars baseline."""

import multiprocessing
import re
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from steadysight.deploy import shipped
from steadysight.deploy.backends import open_backend
from steadysight.deploy.detector import Detector
from steadysight.scene.arrays import Floats
from steadysight.scene.frame import Frame

CANVAS = (1, 64, 496, 432)  # PointPillars' input
_SETTLE_S = 0.2  # the last job's threads spin for a while after it


def taking_turns(
    jobs: Mapping[str, Sequence[Callable[[], object]]], rounds: int
) -> dict[str, Floats]:
    """Milliseconds for each call. Jobs take turns, so that a busy moment falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for turn in tqdm(range(rounds), "timing", leave=False, disable=None):
        for name, calls in jobs.items():
            time.sleep(_SETTLE_S)
            for call in calls[: 1 if turn else None]:
                call()
            for call in calls:
                start = time.perf_counter()
                call()
                times[name].append(time.perf_counter() - start)
    return {name: np.array(each) * 1000 for name, each in times.items()}


def baseline(backend: str, device: str, threads: int | None) -> Callable[[], object]:
    """PointPillars' network alone, in FP32. It has no boxes to check."""
    runner = open_backend(backend, shipped.POINTPILLARS[device], threads, {}, lambda *_: None)
    shape = CANVAS if device == "cpu" else (1, 1, 1, 1)
    return partial(runner, {"canvas": np.random.default_rng(0).random(shape, np.float32)})


def process_mb(field: str) -> float | None:
    """ "VmRSS" is the memory in use and "VmHWM" its peak. Only Linux tells."""
    status = Path("/proc/self/status")
    found = status.exists() and re.search(rf"{field}:\s*(\d+)", status.read_text())
    return int(found[1]) / 1024 if found else None


def peak_memory_mb(settings: dict[str, Any], frame: Frame) -> float | None:
    """Of the host, for a fresh process that holds one detector."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run_alone, settings, frame).result()


def _run_alone(settings: dict[str, Any], frame: Frame) -> float | None:
    detector = Detector(**settings)
    for _ in range(3):
        detector(frame)
    return process_mb("VmHWM")
