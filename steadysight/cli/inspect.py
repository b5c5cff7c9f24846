"""Say what was read from a scan, data set or recording, and draw its points on its images.

examples:
  steadysight inspect scan.pcd
  steadysight inspect drive.bag --out look --frame 40
  steadysight inspect nuscenes --write-rig rig.json
"""

import argparse
from itertools import islice
from pathlib import Path

import numpy as np

from steadysight import Detector, InputError
from steadysight.cli.common import add_input_options, frames_from
from steadysight.data.drawing import draw_result
from steadysight.data.images import write_png
from steadysight.data.inspection import (
    angles_deg,
    count_beams,
    covered_bearings_deg,
    points_on_image,
)
from steadysight.data.recordings import Recording
from steadysight.data.rig_file import format_rig
from steadysight.scene.boxes import transform_points
from steadysight.scene.files import write_atomically
from steadysight.scene.health import MIN_GROUND_SHARE


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    parser.add_argument("--split")
    parser.add_argument("--frame", type=int, default=0, metavar="N", help="which, from 0")
    parser.add_argument(
        "--out", type=Path, default=Path("inspect"), metavar="DIR", help="default: inspect"
    )
    parser.add_argument("--write-rig", type=Path, metavar="FILE", help="the rig that was found")
    parser.add_argument("--model", type=Path, help="an exported file (default: the shipped model)")


def run(options: argparse.Namespace) -> int:
    frames = frames_from(options)
    if not 0 <= options.frame < len(frames):
        raise InputError(f"{options.input}: it has frames 0 to {len(frames) - 1}")
    if options.write_rig and options.write_rig.exists():
        raise InputError(f"{options.write_rig}: it exists already; choose another name")
    sample = next(islice(frames, options.frame, None))
    cloud = sample.cloud()
    print(f"frames: {len(frames)}; this is {sample.name}")
    if isinstance(frames, Recording):
        print(f"topics: {' '.join([frames.cloud_topic, *frames.cameras])}")
    print(f"fields: {' '.join(cloud.fields)}")
    frame, rig = sample.frame(), sample.rig()
    points = frame.points[np.isfinite(frame.points[:, :3]).all(1)]
    print(f"points: {len(points):,}, and {len(frame.points) - len(points):,} rays with no return")
    if options.write_rig:
        write_atomically(options.write_rig, format_rig(rig))
        print(f"rig: {options.write_rig}")
    if not len(points):
        return 0

    xyz = transform_points(points[:, :3], np.linalg.inv(rig.points_from_sensor))
    beams, known = count_beams(cloud, xyz)
    print(f"beams: {beams or 'unknown'} ({known})")
    print("bearings: {} to {} degrees".format(*covered_bearings_deg(xyz)))
    print(
        "elevations: {:.1f} to {:.1f} degrees".format(
            *np.percentile(angles_deg(xyz)[1], [0.1, 99.9])
        )
    )
    print(
        "range: median {:.1f} m, farthest {:.1f} m".format(
            *np.percentile(np.linalg.norm(xyz, axis=1), [50, 100])
        )
    )
    levels = np.nan_to_num(points[:, 3])
    print(f"intensity: {levels.min():g} to {levels.max():g}" if levels.any() else "intensity: none")

    detector = Detector(options.model, "cpu")
    outputs = detector.outputs(frame)
    result = detector.read(outputs, frame, detector.min_score, None)
    ahead, left, ground_m, share = outputs["ground"].tolist()
    tilt = "rising {:.1f} degrees ahead and {:.1f} to the left".format(
        *np.degrees(np.arctan([ahead, left]))
    )
    found = f"{-ground_m:.2f} m below the sensor, {tilt}"
    lost = "not found; is z up, and x forward? A rig file can say otherwise"
    print(f"ground: {found if share > MIN_GROUND_SHARE else lost}")
    checks = "on" if result.health.ray_checks else "off"
    print(f"health: LiDAR {result.health.lidar}, ray checks {checks}")
    for name, (image, calibration) in zip(rig.cameras, frame.views, strict=False):
        if image is None or calibration is None:
            print(f"camera {name}: no image")
            continue
        picture, count = points_on_image(points[:, :3], image, calibration)
        write_png(path := options.out / f"{sample.name}-{name}.png", picture)
        advice = "" if count else "; check camera_from_lidar, whose z must look forward"
        print(f"camera {name}: {count:,} points fall on its image{advice}: {path}")
    write_png(
        path := options.out / f"{sample.name}-result.png",
        draw_result(frame, result, sample.name, detector.config.grid.all_round),
    )
    print(f"boxes: {len(result.boxes)}, drawn in {path}")
    return 0
