"""Run the shipped model on a simulated frame, print the boxes and draw them.

example:
  steadysight demo --out demo
"""

import argparse
from pathlib import Path

import numpy as np

from steadysight import Detector, open_dataset
from steadysight.data.drawing import draw_result
from steadysight.data.images import write_png
from steadysight.deploy import shipped

_LANE_HALF_WIDTH_M = 1.75


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("demo"),
        metavar="DIR",
        help="folder for demo.png (default: demo)",
    )


def run(options: argparse.Namespace) -> int:
    frame = open_dataset(shipped.DEMO)[0].frame()
    result = Detector()(frame)
    print("A simulated frame, not a recording: a street, a crate in the lane and a spoofed car.\n")
    print(
        f"{'':12}{'score':>6}"
        + "".join(f"{name:>7}" for name in ("x", "y", "z", "l", "w", "h", "yaw"))
    )
    for box, label, score in zip(result.boxes, result.labels, result.scores, strict=True):
        print(f"{label:12}{score:6.2f}" + "".join(f"{value:7.2f}" for value in box))
    print()
    for refused in result.rejected:
        print(f"rejected: {refused.label} {refused.box[0]:.1f} m ahead: {refused.reason}")
    in_lane = result.obstacles[np.abs(result.obstacles[:, 1]) < _LANE_HALF_WIDTH_M]
    ranges = ", ".join(f"{x:.0f}" for x in np.unique(in_lane[:, 0].round()))
    print(f"obstacles: {len(result.obstacles)} columns; in the lane ahead at {ranges} m")
    print(f"health: LiDAR {result.health.lidar}, camera {result.health.camera}")
    write_png(options.out / "demo.png", draw_result(frame, result, "Simulated frame"))
    print(f"picture: {options.out / 'demo.png'}")
    return 0
