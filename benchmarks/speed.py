"""The Detector call beside PointPillars; memory and start-up; the commands; the evaluator."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import exported, options
from steadysight import Detector, open_dataset
from steadysight.deploy import shipped
from steadysight.deploy.runtime import Runtime
from steadysight.deploy.timing import CANVAS, taking_turns

_THREADS, _ROUNDS = 2, 8
_REPORT_MEMORY = """
import re, sys
from steadysight.cli.main import main
assert main(sys.argv[1:]) == 0
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def command(name: str, *arguments: object) -> None:
    start = time.perf_counter()
    line = [sys.executable, "-c", _REPORT_MEMORY, *map(str, arguments)]
    peak_kb = int(subprocess.check_output(line, text=True).split()[-1])
    print(f"{name}: {time.perf_counter() - start:.2f} s, {peak_kb / 1024:.0f} MB")


def main() -> None:
    given = options(__doc__)
    cropped = [sample.frame() for sample in given.samples if sample.image_path][::5]
    full = [sample.frame() for sample in open_dataset(given.data / "kitti_full")]
    defended = Detector(exported(given.checkpoint), "cpu", _THREADS)
    undefended = Detector(exported(given.checkpoint, "--without", "all"), "cpu", _THREADS)
    baseline = Runtime(shipped.POINTPILLARS["cpu"], _THREADS)
    canvas = np.random.default_rng(0).random(CANVAS, np.float32)
    jobs: dict[str, list[Callable[[], object]]] = {
        "PointPillars": [partial(baseline, {"canvas": canvas})] * 4
    }
    for name, detector in (("defended", defended), ("undefended", undefended)):
        jobs[f"{name}, cropped"] = [partial(detector, frame) for frame in cropped]
        jobs[f"{name}, full"] = [partial(detector, frame) for frame in full * 2]
    jobs["defended, 100 points"] = [
        partial(defended, replace(full[0], points=full[0].points[:100]))
    ]
    dense = np.vstack([frame.points for frame in full * 2])
    jobs[f"defended, {len(dense):,} points"] = [partial(defended, replace(full[0], points=dense))]
    large = np.zeros((3000, 4000, 3), np.uint8)
    jobs["defended, 12 megapixels"] = [partial(defended, replace(cropped[0], image=large))]
    times = {name: np.median(each) for name, each in taking_turns(jobs, _ROUNDS).items()}
    for name, milliseconds in times.items():
        print(f"{name}: {milliseconds:.1f} ms, {times['PointPillars'] / milliseconds:.1f}x")

    files = (shipped.MODEL, shipped.CHECKPOINT)
    print(f"shipped model files: {sum(path.stat().st_size for path in files) / 1e6:.1f} MB")
    with TemporaryDirectory() as out:
        scan = open_dataset(given.data / "kitti_full")[0].scan_path
        command(
            "detect, one full scan with its image, process start to exit",
            "detect",
            scan,
            "--out",
            out,
        )
        dataset = (given.data / "kitti", "--split", given.split)
        command(f"detect, {len(given.samples)} frames", "detect", *dataset, "--out", out)
        command(f"evaluate, {len(given.samples)} frames", "evaluate", *dataset)
        reference, scores = given.data / "kitti_reference", Path(out, "scores.json")
        results = ("--results", reference / "frustum_pointnet", "--json", scores)
        command("evaluate, 3,769 result files", "evaluate", reference / "label_2", *results)
        ours, theirs = (
            json.loads(path.read_text()) for path in (scores, reference / "expected.json")
        )
    gaps = [
        abs(ours[m][c][d] - ap) for m in theirs for c in theirs[m] for d, ap in theirs[m][c].items()
    ]
    print(f"largest gap to KITTI's evaluator over {len(gaps)} values: {max(gaps):.4f}")


if __name__ == "__main__":
    main()
