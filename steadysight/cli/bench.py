"""Time each back end and precision on this machine, beside PointPillars.

examples:
  steadysight bench
  steadysight bench kitti --split val --model mine.onnx mine-int8.onnx --json times.json
"""

import argparse
import importlib.util
import math
import os
import platform
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from steadysight import Detector, Frame, InputError, open_dataset
from steadysight.cli.common import add_capacity_option
from steadysight.deploy import shipped
from steadysight.deploy.backends import BACKENDS
from steadysight.deploy.inputs import graph_inputs
from steadysight.deploy.runners import has_gpu
from steadysight.deploy.runtime import UnavailableError
from steadysight.deploy.timing import baseline, peak_memory_mb, taking_turns
from steadysight.fusion.config import ModelConfig
from steadysight.scene.files import write_atomically, write_json

FORMAT_VERSION = 1
_FRAMES_PER_ROUND, _BASELINES_PER_ROUND, _MAX_CALLS = 20, 3, 1_000_000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "dataset", type=Path, nargs="?", default=shipped.DEMO, help="default: the demo's frame"
    )
    parser.add_argument("--split")
    parser.add_argument(
        "--model", type=Path, nargs="+", help="default: the shipped model, in each precision"
    )
    parser.add_argument(
        "--backend", nargs="+", choices=BACKENDS, help="default: cpu, and those that use a GPU here"
    )
    parser.add_argument("--threads", type=int, help="CPU threads (default: one to a core)")
    parser.add_argument("--calls", type=int, default=200, help="to time, of each (default: 200)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows here")
    add_capacity_option(parser)


def run(options: argparse.Namespace) -> int:
    if not 1 <= options.calls <= _MAX_CALLS:
        raise InputError(f"--calls must be from 1 to {_MAX_CALLS:,}")
    samples = open_dataset(options.dataset, options.split)
    picks = np.linspace(0, len(samples) - 1, min(options.calls, _FRAMES_PER_ROUND)).round()
    frames = [samples[int(pick)].frame() for pick in picks]
    machine = f"{platform.machine()}, {os.cpu_count()} cores, threads: {options.threads or 'all'}"
    print(f"{machine}; median scan: {np.median([len(f.points) for f in frames]):,.0f} points")
    rows = []
    with TemporaryDirectory() as folder:
        models = options.model or _each_precision(Path(folder), frames[0])
        for backend in options.backend or (BACKENDS if has_gpu() else ["cpu"]):
            try:
                rows += _rows(backend, models, frames, options)
            except UnavailableError as error:
                if options.backend:
                    raise
                print(f"{backend}: left out; {error}")
    print("\nback end        precision   median ms   p99 ms  faster  host MB  model")
    for row in rows:
        print(
            f"{row['backend']:16}{row['precision']:11}{row['median_ms']:10.1f}{row['p99_ms']:9.1f}"
            f"{row['times_faster']:7.1f}x{round(row['host_mb'] or 0) or '':>9}  {row['model']}"
        )
    if options.json:
        write_json(
            options.json, {"format_version": FORMAT_VERSION, "machine": machine, "rows": rows}
        )
    return 0


def _each_precision(folder: Path, frame: Frame) -> list[Path]:
    """INT8 is calibrated on one frame, which is enough to time it."""
    if importlib.util.find_spec("onnx") is None:
        print("fp16 and int8: left out; pip install onnx, or name exported files with --model")
        return [shipped.MODEL]
    import onnx

    from steadysight.deploy.precision import to_fp16, to_int8

    proto = onnx.load(shipped.MODEL)
    lower = {"fp16": to_fp16(proto), "int8": to_int8(proto, [graph_inputs(frame, ModelConfig())])}
    for name, each in lower.items():
        write_atomically(folder / name / shipped.MODEL.name, each.SerializeToString())
    return [shipped.MODEL, *(folder / name / shipped.MODEL.name for name in lower)]


def _rows(
    backend: str, models: list[Path], frames: list[Frame], options: argparse.Namespace
) -> list[dict[str, Any]]:
    common = {"backend": backend, "threads": options.threads, "max_points": options.max_points}
    jobs: dict[str, list[Callable[[], object]]] = {}
    about: dict[str, dict[str, Any]] = {}
    for path in models:
        detector = Detector(path, **common)
        jobs[str(path)] = [partial(detector, frame) for frame in frames]
        memory = peak_memory_mb({"model": path, **common}, max(frames, key=lambda f: len(f.points)))
        about[str(path)] = {"model": path.name, "precision": detector.precision, "host_mb": memory}
    jobs[""] = [baseline(backend, detector.device, options.threads)] * _BASELINES_PER_ROUND
    about[""] = {"model": "PointPillars, network alone", "precision": "fp32", "host_mb": None}
    times = taking_turns(jobs, math.ceil(options.calls / len(frames)))
    return [
        about[name]
        | {
            "backend": backend,
            "device": detector.device,
            "median_ms": float(np.median(each)),
            "p99_ms": float(np.percentile(each, 99)),
            "times_faster": float(np.median(times[""]) / np.median(each)),
        }
        for name, each in times.items()
    ]
