"""Score a model, or a folder of result files, against labels.

examples:
  steadysight evaluate kitti --split val --json scores.json
  steadysight evaluate kitti --split val --member lidar
  steadysight evaluate kitti/training/label_2 --results results
  steadysight evaluate argoverse2/sensor --split val --model all-round.onnx
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from steadysight import Detector, InputError, open_dataset
from steadysight.cli.common import (
    add_model_options,
    add_rig_option,
    detector_from,
    each_frame,
    warn_of_blind_spots,
)
from steadysight.data.argoverse2 import find_logs
from steadysight.data.kitti_labels import read_results
from steadysight.data.kitti_object import label_samples
from steadysight.data.kitti_raw import find_drives
from steadysight.data.nuscenes import find_versions
from steadysight.data.plain_folder import SCAN_FOLDERS, read_boxes
from steadysight.data.result_json import read_result_boxes
from steadysight.data.rig_file import read_rig
from steadysight.data.rig_sample import RigSample
from steadysight.data.sample import Sample, files_by_stem
from steadysight.data.scans import scans_by_name
from steadysight.fusion.config import ModelConfig
from steadysight.metrics.by_range import Scored, format_range_report, range_report
from steadysight.metrics.report import METRICS, detection_report, format_report
from steadysight.scene.boxes import count_inside, transform_boxes
from steadysight.scene.files import write_json
from steadysight.scene.objects import Boxes, Objects
from steadysight.scene.result import MEMBERS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "dataset",
        type=Path,
        metavar="DATASET",
        help="a data set or, with --results, a folder of KITTI labels",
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
    parser.add_argument(
        "--by-range", action="store_true", help="with no camera; the default for all but KITTI"
    )
    add_rig_option(parser)
    add_model_options(parser)


def run(options: argparse.Namespace) -> int:
    if options.results and (options.model or options.member):
        raise InputError("--results runs no model, so --model and --member do not go with it")
    if options.results and _is_kitti_labels(options.dataset) and not options.by_range:
        return _in_view(options, [])
    samples = open_dataset(options.dataset, options.split, options.rig and read_rig(options.rig))
    if options.by_range or (isinstance(samples[0], RigSample) and options.member != "camera"):
        return _by_range(options, samples)
    return _in_view(options, samples)


def _is_kitti_labels(folder: Path) -> bool:
    """Label files, and no scans."""
    if not folder.is_dir() or any(find(folder) for find in (find_drives, find_versions, find_logs)):
        return False
    has_scans = scans_by_name(list(folder.iterdir())) or any(
        (folder / n).is_dir() for n in SCAN_FOLDERS
    )
    return not has_scans and bool(label_samples(folder, None))


def _finish(
    options: argparse.Namespace, report: dict[str, Any], text: str, failed: list[str]
) -> None:
    print(text)
    if failed:
        print(f"these scores leave out {len(failed)} unreadable frames")
    if options.json:
        write_json(options.json, {**report, "failed_frames": failed})


def _by_range(options: argparse.Namespace, samples: list[Sample]) -> int:
    if options.member == "camera":
        raise InputError("--by-range scores 3D boxes, which the camera alone does not give")
    detector = None if options.results else detector_from(options, 0.0, options.member)

    def score(sample: Sample) -> Scored:
        frame, truth = sample.frame(), sample.boxes()
        if detector is not None:
            if sample is samples[0]:
                warn_of_blind_spots(detector, frame)
            result = detector(frame)
            found = Boxes(result.boxes, result.labels, result.scores)
        elif (path := options.results / f"{sample.name}.json").exists():
            found = read_result_boxes(path)
        else:
            found = read_boxes(path.with_suffix(".txt"))
        covered, left_open = sample.labelled(found.boxes[:, :3])
        to_sensor = np.linalg.inv(sample.rig().points_from_sensor)
        ours, theirs = (
            b._replace(boxes=transform_boxes(b.boxes, to_sensor)) for b in (found, truth)
        )
        return Scored(
            theirs, count_inside(frame.points, truth.boxes) > 0, ours, covered & ~left_open
        )

    frames, failed = each_frame(samples, score)
    if frames:
        classes = options.classes or (detector.config if detector else ModelConfig()).classes
        report = range_report(frames, classes)
        _finish(options, report, format_range_report(report), failed)
    return int(bool(failed))


def _in_view(options: argparse.Namespace, samples: list[Sample]) -> int:
    find: Callable[[Sample], Objects]
    if options.results:
        samples, classes = _answered_samples(options, samples), ModelConfig().classes
        find = partial(_stored, options.results)
    else:
        camera = options.member == "camera"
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
        text = format_report(report, METRICS[:2] if options.member == "camera" else METRICS)
        _finish(options, report, text, failed)
    return int(bool(failed))


def _detected(detector: Detector, camera_alone: bool, sample: Sample) -> Objects:
    result = detector(sample.frame())
    if camera_alone and result.camera is not None:
        return Objects.flat(result.camera.labels, result.camera.boxes, result.camera.scores)
    return sample.objects_in_view(result)


def _stored(folder: Path, sample: Sample) -> Objects:
    return read_results(folder / f"{sample.name}.txt")


def _answered_samples(options: argparse.Namespace, samples: list[Sample]) -> list[Sample]:
    """All frames of a split; with none named, those that have a result file, as KITTI does."""
    samples = samples or label_samples(options.dataset, options.split)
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
