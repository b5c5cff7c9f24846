"""What several commands share."""

import argparse
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
from tqdm import tqdm

from steadysight.data.datasets import open_frames
from steadysight.data.kitti_sample import KittiSample
from steadysight.data.recordings import Recording
from steadysight.data.rig_file import read_rig
from steadysight.data.rig_sample import RigSample
from steadysight.data.sample import Sample
from steadysight.deploy.backends import BACKENDS
from steadysight.deploy.detector import DEFAULT_MAX_POINTS, Detector
from steadysight.scene.boxes import transform_points
from steadysight.scene.calibration import Calibration
from steadysight.scene.errors import InputError
from steadysight.scene.frame import Frame

Outcome = TypeVar("Outcome")


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"error: {error.filename2 or error.filename}: {error.strerror}"
    return f"error: {error}"


def each_frame(
    samples: Iterable[Sample], work: Callable[[Sample], Outcome]
) -> tuple[list[Outcome], list[str]]:
    """Returns the outcomes, and the names of the frames that failed. Each fault is told once."""
    outcomes, failed, told = [], [], set()
    for sample in tqdm(samples, unit="frame", leave=False, disable=None):
        try:
            outcomes.append(work(sample))
        except (InputError, OSError) as error:
            failed.append(sample.name)
            if (message := describe(error)) not in told:
                told.add(message)
                tqdm.write(message, sys.stderr)
    return outcomes, failed


def add_rig_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rig",
        type=Path,
        metavar="FILE",
        help="the sensors, in place of the input's own calibration",
    )


def add_input_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input",
        type=Path,
        metavar="INPUT",
        help="a scan, a folder of them, a data set or a recording",
    )
    add_rig_option(parser)
    parser.add_argument(
        "--topics", nargs="+", default=[], help="a recording's points and images (default: found)"
    )
    parser.add_argument("--image", type=Path, help="the image that goes with a single scan")
    parser.add_argument(
        "--calibration", type=Path, help="a KITTI calibration file, for every frame"
    )


def frames_from(options: argparse.Namespace) -> list[Sample] | Recording:
    rig = read_rig(options.rig) if options.rig else None
    frames = open_frames(options.input, options.split, rig, options.topics)
    if options.image and len(frames) > 1:
        raise InputError("--image goes with a single scan")
    if options.calibration:
        Calibration.from_kitti(options.calibration)
    if isinstance(frames, Recording):
        if options.image or options.calibration:
            raise InputError("a recording takes --rig, and neither --image nor --calibration")
        return frames
    if rig and options.calibration:
        raise InputError("give --rig or --calibration, not both")
    return [_with_image(sample, options.image, options.calibration) for sample in frames]


def _with_image(sample: Sample, image: Path | None, calibration: Path | None) -> Sample:
    if not (image or calibration):
        return sample
    if image and not calibration and isinstance(sample, RigSample) and sample.sensors.cameras:
        return replace(sample, images={**sample.images, next(iter(sample.sensors.cameras)): image})
    image, calibration = (
        image or sample.image_path,
        calibration or getattr(sample, "calibration_path", None),
    )
    return KittiSample(
        sample.name, sample.drive, sample.scan_path, image, calibration, time_s=sample.time_s
    )


def warn_of_blind_spots(detector: Detector, frame: Frame) -> None:
    pose = (frame.calibration or Calibration()).points_from_sensor
    ahead_m = transform_points(frame.points[::7, :3], np.linalg.inv(pose))[:, 0]
    missed = []
    if not detector.config.grid.all_round and (ahead_m < 0).sum() > 0.2 * len(ahead_m):
        missed.append("looks only ahead, though the scan reaches behind")
    if len(frame.views) > detector.config.cameras:
        missed.append(f"uses {detector.config.cameras} of the {len(frame.views)} cameras")
    if missed:
        tqdm.write(f"note: this model {', and '.join(missed)}; see `export --rig`")


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--split", help="image sets, sequences or drives, with commas between")
    parser.add_argument("--model", type=Path, help="an exported file (default: the shipped model)")
    parser.add_argument("--backend", default="auto", choices=("auto", *BACKENDS))
    add_capacity_option(parser)
    parser.add_argument("--threads", type=int, help="CPU threads (default: one to a core)")
    parser.add_argument(
        "--seed", type=seed, default=0, help='a number, or "secret" for a fresh one each frame'
    )


def add_capacity_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-points",
        type=int,
        default=DEFAULT_MAX_POINTS,
        metavar="N",
        help="the longest scan that a GPU has room for (default: %(default)s)",
    )


def detector_from(
    options: argparse.Namespace, min_score: float, member: str | None = None
) -> Detector:
    detector = Detector(
        options.model,
        options.backend,
        options.threads,
        min_score,
        member,
        options.seed,
        options.max_points,
    )
    print(f"back end: {detector.backend}, {detector.precision}, on {detector.device}")
    return detector


def seed(text: str) -> int | Literal["secret"]:
    return "secret" if text == "secret" else int(text)


def add_range_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--range",
        type=float,
        nargs=4,
        metavar=("X_MIN", "X_MAX", "Y_MIN", "Y_MAX"),
        help="metres from the sensor (the shipped model's: 0 70 -40 40)",
    )
