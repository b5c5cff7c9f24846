"""What the benchmarks share."""

import argparse
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from steadysight import Detector, Result, open_dataset
from steadysight.cli.main import main
from steadysight.data.sample import Sample
from steadysight.metrics.average_precision import mean_ap
from steadysight.metrics.matching import Corpus
from steadysight.scene.arrays import Floats
from steadysight.scene.overlap import iou_3d

CLASSES = ("Car", "Pedestrian", "Cyclist")


def options(description: str | None, **more: dict[str, Any]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    for name, settings in more.items():
        parser.add_argument(f"--{name}", **settings)
    parser.add_argument(
        "data", type=Path, help="the folder that holds kitti/, kitti_full/ and the rest"
    )
    parser.add_argument("--split", default="val")
    parser.add_argument("--checkpoint", help="default: the shipped model")
    parsed = parser.parse_args()
    parsed.samples = open_dataset(parsed.data / "kitti", parsed.split)
    return parsed


@cache
def _exports() -> TemporaryDirectory[str]:
    return TemporaryDirectory()


@cache
def exported(checkpoint: str | None, *switches: str) -> Path | None:
    """The file that `steadysight export` writes with these switches; None is the shipped one."""
    if checkpoint is None and not switches:
        return None
    path = Path(_exports().name, f"{abs(hash((checkpoint, switches)))}.onnx")
    source = ["--checkpoint", checkpoint] if checkpoint else []
    if main(["export", "--out", str(path), *source, *switches]):
        raise SystemExit(1)
    return path


def run(detector: Detector, samples: Sequence[Sample]) -> list[Result]:
    return [detector(sample.frame()) for sample in samples]


def mean_aps(samples: Sequence[Sample], results: Sequence[Result]) -> list[float]:
    found = [
        sample.objects_in_view(result) for sample, result in zip(samples, results, strict=True)
    ]
    corpus = Corpus([sample.labels() for sample in samples], found)
    return [mean_ap(corpus, name, [sample.drive for sample in samples])[0] for name in CLASSES]


def best_overlap(boxes: Floats, others: Floats) -> Floats:
    overlap: Floats = iou_3d(boxes[:, None], np.reshape(others, (1, -1, 7))).max(1, initial=0)
    return overlap


def share(name: str, flags: Sequence[object]) -> None:
    count = int(np.count_nonzero(np.array(flags)))
    print(f"{name}: {count}/{len(flags)} = {100 * count / max(len(flags), 1):.1f}%")
