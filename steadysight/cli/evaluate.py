"""Score a model, or a folder of KITTI result files, against labels.

examples:
  steadysight evaluate kitti --split val --json scores.json
  steadysight evaluate kitti --split val --member lidar
  steadysight evaluate kitti/training/label_2 --results results
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from steadysight import Detector, InputError, open_dataset
from steadysight.cli.common import add_model_options, detector_from, each_frame
from steadysight.data.kitti_labels import read_results
from steadysight.data.kitti_object import label_samples
from steadysight.data.kitti_raw import find_drives
from steadysight.data.sample import Sample, files_by_stem
from steadysight.fusion.config import ModelConfig
from steadysight.metrics.report import METRICS, detection_report, format_report
from steadysight.scene.files import write_json
from steadysight.scene.objects import Objects
from steadysight.scene.result import MEMBERS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "dataset",
        type=Path,
        metavar="DATASET",
        help="a KITTI folder or, with --results, a folder of labels",
    )
    parser.add_argument(
        "--results", type=Path, metavar="RESULT_DIR", help="score these files and run no model"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the scores here")
    parser.add_argument(
        "--member",
        choices=(*MEMBERS, "camera"),
        help="one member, or the camera branch's 2D boxes, alone",
    )
    parser.add_argument(
        "--classes", nargs="+", metavar="NAME", help="default: the model's, or KITTI's three"
    )
    add_model_options(parser)


def run(options: argparse.Namespace) -> int:
    find: Callable[[Sample], Objects]
    if options.results:
        if options.model or options.member:
            raise InputError("--results runs no model, so --model and --member do not go with it")
        samples, classes = _answered_samples(options), ModelConfig().classes
        find = partial(_stored, options.results)
    else:
        samples, camera = open_dataset(options.dataset, options.split), options.member == "camera"
        member = None if camera else options.member
        detector = detector_from(options, 0.0, member)
        samples = [sample for sample in samples if sample.image_path or not camera]
        find, classes = partial(_detected, detector, camera), detector.config.classes
    if not samples:
        raise InputError(f"{options.dataset}: no frame has an image")

    frames, failed = each_frame(
        samples, lambda sample: (sample.labels(), find(sample), sample.drive)
    )
    if frames:
        labels, detections, drives = zip(*frames, strict=True)
        report = detection_report(labels, detections, drives, options.classes or classes)
        print(format_report(report, METRICS[:2] if options.member == "camera" else METRICS))
        if failed:
            print(f"these scores leave out {len(failed)} unreadable frames")
        if options.json:
            write_json(options.json, {**report, "failed_frames": failed})
    return int(bool(failed))


def _detected(detector: Detector, camera_alone: bool, sample: Sample) -> Objects:
    result = detector(sample.frame())
    if camera_alone and result.camera is not None:
        return Objects.flat(result.camera.labels, result.camera.boxes, result.camera.scores)
    return sample.objects_in_view(result)


def _stored(folder: Path, sample: Sample) -> Objects:
    return read_results(folder / f"{sample.name}.txt")


def _answered_samples(options: argparse.Namespace) -> list[Sample]:
    """All frames of a split; with none named, those that have a result file, as KITTI does."""
    folder, split = options.dataset, options.split
    raw = folder.is_dir() and find_drives(folder)
    samples = (not raw and label_samples(folder, split)) or open_dataset(folder, split)
    results = files_by_stem(options.results, ".txt")
    if not results:
        raise InputError(f"{options.results}: found no .txt result files")
    if options.split:
        return samples
    if strays := sorted(results.keys() - {sample.name for sample in samples}):
        raise InputError(f"{results[strays[0]]}: {options.dataset} has no labels for this frame")
    if len(results) < len(samples):
        print(
            f"warning: only the {len(results)} of {len(samples)} labelled frames "
            "that have a result file are scored",
            file=sys.stderr,
        )
    return [sample for sample in samples if sample.name in results]
