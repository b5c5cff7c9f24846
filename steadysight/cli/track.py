"""Follow objects through sequences, and write one file for each: NAME.jsonl or NAME.txt.

examples:
  steadysight track kitti_tracking --sequence 0001 --out tracks --format kitti
  steadysight track drive.bag --out tracks --forecast --movie tracks.gif
"""

import argparse
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import chain, count, groupby
from pathlib import Path

import numpy as np
from PIL import Image

from steadysight import Detector, InputError
from steadysight.cli.common import (
    add_input_options,
    add_model_options,
    detector_from,
    each_frame,
    frames_from,
)
from steadysight.data.drawing import draw_result
from steadysight.data.kitti_sample import KittiSample
from steadysight.data.movies import movie
from steadysight.data.sample import Sample
from steadysight.metrics.tracking import clear_mot
from steadysight.safety.forecaster import Forecaster
from steadysight.safety.sequences import follow, json_line, kitti_lines, tracks_in_view
from steadysight.safety.tracker import Tracker
from steadysight.scene.files import replacing
from steadysight.scene.objects import Objects


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    parser.add_argument("--sequence", dest="split", metavar="NAME", help="default: each in turn")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--format", choices=("json", "kitti"), default="json")
    parser.add_argument("--min-score", type=float, default=0.3, metavar="S")
    parser.add_argument("--forecast", action="store_true", help="add futures to the JSON")
    parser.add_argument("--movie", type=Path, metavar="FILE", help="also draw a .gif or .mp4")
    add_model_options(parser)


def run(options: argparse.Namespace) -> int:
    frames = frames_from(options)
    if options.out.resolve().name in ("label_02", "calib", "oxts"):
        raise InputError(
            f"{options.out}: tracks there would overwrite input files; choose another --out"
        )
    if options.forecast and options.format != "json":
        raise InputError("--forecast goes with the JSON format")
    sequences: Iterable[tuple[str, Iterable[Sample]]] = groupby(frames, lambda sample: sample.drive)
    if isinstance(frames, list):
        if isinstance(frames[0], KittiSample) and frames[0].time_s is None:
            raise InputError(f"{options.input}: KITTI's object frames are no sequence")
        if all(sample.drive == sample.name for sample in frames):  # a plain folder is one sequence
            sequences = [(options.split or options.input.resolve().stem, frames)]
        elif len(list(groupby(frames, lambda s: s.drive))) > len({s.drive for s in frames}):
            sequences = groupby(sorted(frames, key=lambda s: s.drive), lambda s: s.drive)
    detector = detector_from(options, options.min_score)
    with ExitStack() as stack:
        film = stack.enter_context(movie(options.movie)) if options.movie else None
        failures = [
            _track(Path(name).name, each, detector, film, options) for name, each in sequences
        ]
    return int(any(failures))


def _track(
    name: str,
    samples: Iterable[Sample],
    detector: Detector,
    film: Callable[[Image.Image], None] | None,
    options: argparse.Namespace,
) -> bool:
    first = next(samples := iter(samples))
    tracker, numbers = Tracker(points_from_sensor=first.rig().points_from_sensor), count()
    forecaster = Forecaster() if options.forecast else None
    path = options.out / f"{name}.{'txt' if options.format == 'kitti' else 'jsonl'}"
    scored: list[tuple[Objects, Objects]] = []
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as file:

        def step(sample: Sample) -> None:
            number, frame = next(numbers), sample.frame()
            result = detector(frame)
            tracks = follow(tracker, sample, result, number)
            if options.format == "kitti":
                digits = sample.name.rpartition("_")[2]
                is_numbered = isinstance(sample, KittiSample) and digits.isdecimal()
                file.write(
                    kitti_lines(
                        int(digits) if is_numbered else number, tracks_in_view(sample, tracks)
                    )
                )
            else:
                forecast = forecaster(tracker.histories(tracks.objects.ids)) if forecaster else None
                file.write(json_line(sample, tracks, tracker.over_ground, forecast))
            if film:
                shown = tracks.objects
                names = np.array(
                    [f"{label} {n}" for label, n in zip(shown.labels, shown.ids, strict=True)]
                )
                drawn = replace(result, boxes=shown.boxes, labels=names, scores=shown.scores)
                film(draw_result(frame, drawn, sample.name, detector.config.grid.all_round))
            if isinstance(sample, KittiSample):
                with suppress(FileNotFoundError):
                    scored.append((sample.labels(), tracks_in_view(sample, tracks)))

        done, failed = each_frame(chain([first], samples), step)
    print(
        f"{path}: {len(done)} frames"
        + ("" if tracker.over_ground else "; no poses, so velocities are relative")
    )
    for label in detector.config.classes if scored else ():
        score = clear_mot([truth for truth, _ in scored], [found for _, found in scored], label)
        if score["objects"]:
            counts = ", ".join(f"{key} {value}" for key, value in score.items() if key != "mota")
            print(f"  {label}: MOTA {score['mota']:.1f} at 3D IoU 0.25 ({counts})")
    return bool(failed)
