"""Find the objects in scans, data sets or recordings, and write one file for each frame.

examples:
  steadysight detect kitti --split val --out results --format kitti
  steadysight detect scan.bin --image photo.png --calibration calib.txt --out results --pictures
  steadysight detect drive.bag --model all-round.onnx --out results --movie drive.mp4
  steadysight detect scans --rig rig.json --out results
"""

import argparse
import json
import warnings
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from PIL import Image

from steadysight import Frame, InputError, Result
from steadysight.cli.common import (
    add_input_options,
    add_model_options,
    detector_from,
    each_frame,
    frames_from,
    warn_of_blind_spots,
)
from steadysight.data.drawing import draw_result, tinted
from steadysight.data.images import write_png
from steadysight.data.kitti_labels import format_objects
from steadysight.data.movies import movie
from steadysight.data.nuscenes_results import nuscenes_document, nuscenes_entries
from steadysight.data.plain_folder import plain_files
from steadysight.data.rerun_log import rerun_log
from steadysight.data.result_json import format_result
from steadysight.data.sample import Sample
from steadysight.scene.files import write_atomically, write_files
from steadysight.scene.objects import Boxes
from steadysight.scene.result import MEMBERS

_DATA_FOLDERS = ("label_2", "calib", "image_2", "labels")


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--format",
        choices=("json", "kitti", "nuscenes", "dataset"),
        default="json",
        help="nuscenes is one file for all frames; dataset is a plain folder, model-labelled",
    )
    parser.add_argument(
        "--min-score",
        type=float,
        default=0.3,
        metavar="S",
        help="default: 0.3; use 0 for results that will be evaluated",
    )
    parser.add_argument("--pictures", action="store_true", help="also draw each frame, as NAME.png")
    parser.add_argument(
        "--movie", type=Path, metavar="FILE", help="also draw them as a .gif or .mp4"
    )
    parser.add_argument(
        "--segmentation", action="store_true", help="also NAME-classes.png and NAME-segments.png"
    )
    parser.add_argument("--rerun", type=Path, metavar="FILE.rrd", help="also log them for Rerun")
    parser.add_argument("--member", choices=MEMBERS, help="one member's boxes, not the joint vote")
    add_model_options(parser)


def run(options: argparse.Namespace) -> int:
    frames = frames_from(options)
    _protect_inputs(frames if isinstance(frames, list) else [], options)
    detector = detector_from(options, options.min_score, options.member)
    entries: dict[str, list[dict[str, Any]]] = {}
    tally: Counter[str] = Counter()
    with ExitStack() as stack:
        film = stack.enter_context(movie(options.movie)) if options.movie else None
        log = stack.enter_context(rerun_log(options.rerun)) if options.rerun else None

        def detect(sample: Sample) -> None:
            frame = sample.frame()
            result = detector(frame)
            if not tally:
                warn_of_blind_spots(detector, frame)
            if options.format == "nuscenes":
                entries[sample.name] = nuscenes_entries(sample, result)
            else:
                write_files(options.out, _files(options.format, sample, result))
            if options.pictures or film:
                picture = draw_result(frame, result, sample.name, detector.config.grid.all_round)
            if options.pictures:
                write_png(options.out / f"{sample.name}.png", picture)
            if options.segmentation:
                _write_segments(options.out / sample.name, frame, result)
            if film:
                film(picture)
            if log:
                log(frame, result)
            tally.update(written=1, unhealthy=not result.health.ok, pictured=_has_image(frame))

        _, failed = each_frame(frames, detect)
    if entries:
        document = nuscenes_document(entries, bool(tally["pictured"]))
        write_atomically(options.out / "results_nusc.json", json.dumps(document))
    if tally:
        print(f"{tally['written']} of {len(frames)} frames written to {options.out}")
    if tally["unhealthy"]:
        warnings.warn(
            f"a sensor was unhealthy in {tally['unhealthy']} of them; see health in the JSON",
            stacklevel=1,
        )
    return int(bool(failed))


def _write_segments(stem: Path, frame: Frame, result: Result) -> None:
    """Class numbers and a picture; for cameras after the first, with the camera's number."""
    for number, (view, camera) in enumerate(
        zip(frame.views, (result.camera, *result.other_cameras), strict=True)
    ):
        if camera is not None and view.image is not None:
            name = f"{stem}-{number}" if number else str(stem)
            write_png(
                Path(f"{name}-classes.png"),
                Image.fromarray(camera.segmentation_at(view.image.shape)),
            )
            write_png(Path(f"{name}-segments.png"), tinted(view.image, camera))


def _has_image(frame: Frame) -> bool:
    return any(view.image is not None for view in frame.views)


def _files(kind: str, sample: Sample, result: Result) -> dict[str, bytes]:
    if kind == "dataset":
        return plain_files(sample, Boxes(result.boxes, result.labels, result.scores))
    if kind == "kitti":
        return {f"{sample.name}.txt": format_objects(sample.objects_in_view(result)).encode()}
    return {f"{sample.name}.json": format_result(result, sample.time_s).encode()}


def _protect_inputs(samples: list[Sample], options: argparse.Namespace) -> None:
    out = options.out.resolve()
    if options.format == "dataset" and any(
        (out / name).exists() for name in ("labels", "rig.json")
    ):
        raise InputError(f"{options.out} holds a data set already; choose another --out")
    suffixes = [f".{options.format}".replace("kitti", "txt")] + [".png"] * options.pictures
    paths = [
        options.rig,
        *(p for s in samples for p in (s.image_path, getattr(s, "calibration_path", None))),
    ]
    paths += [s.scan_path.with_name(f"{s.name}.txt") for s in samples if s.scan_path]  # its labels
    inputs = {path.resolve() for path in paths if path and path.exists()}
    overwrites = any(out / f"{s.name}{suffix}" in inputs for s in samples for suffix in suffixes)
    in_layout = any(
        (out.parent / name).is_dir() for name in ("velodyne", "points", "scans", "lidar")
    )
    if overwrites or (out.name in _DATA_FOLDERS and in_layout):
        raise InputError(
            f"{options.out}: results there would overwrite input files; choose another --out"
        )
