"""End-point error on the real pairs with true flow, beside OpenCV's."""

import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import options
from steadysight import FlowEstimator
from steadysight.data.images import read_image
from steadysight.flow.estimator import Flow, classical


def real_pairs(data: Path) -> list[tuple[Path, Path, Path]]:
    kitti, toolkit = data / "flow/kitti2012/training", data / "flow/toolkit_example"
    pairs = [
        (
            kitti / "image_0" / truth.name,
            kitti / "image_0" / truth.name.replace("_10", "_11"),
            truth,
        )
        for truth in sorted(kitti.glob("flow_noc/*.png"))
    ]
    return [*pairs, (toolkit / "frame1.png", toolkit / "frame2.png", toolkit / "flow_gt.png")]


def end_point_error(flow: Flow, first: Path, second: Path, truth: Path) -> float:
    packed = cv2.imread(str(truth), cv2.IMREAD_UNCHANGED).astype(float)
    error = flow(read_image(first), read_image(second)) - (packed[..., :0:-1] - 2**15) / 64
    return float(np.linalg.norm(error, axis=2)[packed[..., 0] > 0].mean())


def main() -> None:
    given = options(__doc__, models={"nargs": "+", "default": [], "help": "more exported files"})
    flows = {"OpenCV's DIS": classical, "shipped": FlowEstimator()}
    pairs = real_pairs(given.data)
    for name, flow in (flows | {path: FlowEstimator(path) for path in given.models}).items():
        errors, image = [end_point_error(flow, *pair) for pair in pairs], read_image(pairs[0][0])
        start = time.perf_counter()
        still = np.linalg.norm(flow(image, image), axis=2).mean()
        took = f"{1000 * (time.perf_counter() - start):.0f} ms"
        print(
            f"{name}: {np.round(errors, 2)}, mean {np.mean(errors):.2f} px;"
            f" identical {still:.4f} px; {took}"
        )


if __name__ == "__main__":
    main()
