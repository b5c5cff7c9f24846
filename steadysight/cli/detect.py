"""Find the objects in scans, and write one file for each frame.

examples:
  steadysight detect kitti --split val --out results --format kitti
  steadysight detect scan.bin --image photo.png --calibration calib.txt --out results --pictures
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from steadysight import Calibration, InputError, open_dataset
from steadysight.cli.common import add_model_options, detector_from, each_frame
from steadysight.data.drawing import draw_result
from steadysight.data.images import write_png
from steadysight.data.kitti_labels import format_objects
from steadysight.data.result_json import format_result
from steadysight.data.sample import Sample
from steadysight.scene.files import write_atomically
from steadysight.scene.result import MEMBERS

_DATA_FOLDERS = ("label_2", "calib", "image_2")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input",
        type=Path,
        metavar="INPUT",
        help="a KITTI folder, a folder of .bin scans, or one scan",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--format", choices=("json", "kitti"), default="json")
    parser.add_argument(
        "--min-score",
        type=float,
        default=0.3,
        metavar="S",
        help="default: 0.3; use 0 for results that will be evaluated",
    )
    parser.add_argument("--pictures", action="store_true", help="also draw each frame, as NAME.png")
    parser.add_argument("--image", type=Path, help="the image that goes with a single scan")
    parser.add_argument(
        "--calibration", type=Path, help="a KITTI calibration file, for every frame"
    )
    parser.add_argument("--member", choices=MEMBERS, help="one member's boxes, not the joint vote")
    add_model_options(parser)


def run(options: argparse.Namespace) -> int:
    samples = _samples(options)
    detector = detector_from(options, options.min_score, options.member)

    def detect(sample: Sample) -> bool:
        frame = sample.frame()
        result = detector(frame)
        if options.format == "kitti":
            objects = sample.objects_in_view(result)
            write_atomically(options.out / f"{sample.name}.txt", format_objects(objects))
        else:
            write_atomically(options.out / f"{sample.name}.json", format_result(result))
        if options.pictures:
            write_png(options.out / f"{sample.name}.png", draw_result(frame, result, sample.name))
        return result.health.ok

    healthy, failed = each_frame(samples, detect)
    if healthy:
        print(f"{len(healthy)} of {len(samples)} frames written to {options.out}")
    if not all(healthy):
        print(
            f"warning: a sensor was unhealthy in {healthy.count(False)} of them; "
            "see health in the JSON format",
            file=sys.stderr,
        )
    return int(bool(failed))


def _samples(options: argparse.Namespace) -> list[Sample]:
    samples = open_dataset(options.input, options.split)
    if options.image and len(samples) > 1:
        raise InputError("--image goes with a single scan")
    if options.image:
        samples = [replace(samples[0], image_path=options.image)]
    if options.calibration:
        Calibration.from_kitti(options.calibration)
        samples = [replace(sample, calibration_path=options.calibration) for sample in samples]
    out = options.out.resolve()
    suffixes = [".txt"] * (options.format == "kitti") + [".png"] * options.pictures
    inputs = {
        path.resolve() for s in samples for path in (s.image_path, s.calibration_path) if path
    }
    overwrites = any(out / f"{s.name}{suffix}" in inputs for s in samples for suffix in suffixes)
    if overwrites or (out.name in _DATA_FOLDERS and (out.parent / "velodyne").is_dir()):
        raise InputError(
            f"{options.out}: results there would overwrite input files; choose another --out"
        )
    return samples
