"""Mean AP of each member and of each defence, and what must not change the boxes."""

from dataclasses import replace

import numpy as np

from benchmarks.common import CLASSES, exported, mean_aps, options, run
from steadysight import Detector, Result, open_dataset
from steadysight.defences.switches import Defences
from steadysight.scene.projection import project_points
from steadysight.scene.result import MEMBERS


def largest_move_m(ours: Result, theirs: Result, max_bearing_deg: float = 180) -> float:
    """From any box of either, over 0.3 and within a bearing, to the other's nearest."""
    moves = [0.0]
    for one, other in ((ours, theirs), (theirs, ours)):
        bearing_deg = np.degrees(np.arctan2(one.boxes[:, 1], one.boxes[:, 0]))
        for box in one.boxes[(one.scores >= 0.3) & (np.abs(bearing_deg) <= max_bearing_deg)]:
            moves.append(np.abs(other.boxes[:, :6] - box[:6]).max(1).min(initial=np.inf))
    return max(moves)


def main() -> None:
    given = options(__doc__)
    model = exported(given.checkpoint)
    rows = {
        member or "all together": Detector(model, min_score=0, member=member)
        for member in (*MEMBERS, None)
    }
    rows["no defences"] = Detector(exported(given.checkpoint, "--without", "all"), min_score=0)
    for name in Defences.names():
        switch = "--without" if getattr(Defences(), name) else "--with"
        if name != "obstacles":  # they change no box
            rows[f"{switch} {name}"] = Detector(
                exported(given.checkpoint, switch, name), min_score=0
            )
    print(f"{'mean AP':32}" + "".join(f"{name:>12}" for name in CLASSES))
    for name, detector in rows.items():
        scores = mean_aps(given.samples, run(detector, given.samples))
        print(f"{name:32}" + "".join(f"{score:12.2f}" for score in scores), flush=True)

    detector, rng = rows["all together"], np.random.default_rng(0)
    again, shuffled, cropped = [], [], []
    full = open_dataset(given.data / "kitti_full")
    for sample in given.samples + full:
        frame = sample.frame()
        result = detector(frame)
        again.append(largest_move_m(result, detector(frame)))
        shuffled.append(
            largest_move_m(result, detector(replace(frame, points=rng.permutation(frame.points))))
        )
        if sample in full:
            pixels, depth_m = project_points(
                frame.points[:, :3], sample.calibration().lidar_to_image
            )
            seen = (depth_m > 0) & ((pixels >= 0) & (pixels < sample.image_hw()[::-1])).all(1)
            cropped.append(
                largest_move_m(result, detector(replace(frame, points=frame.points[seen])), 30)
            )
    print(f"largest move: same frame {max(again):.4f} m, points shuffled {max(shuffled):.4f} m")
    print(
        "full scan against cropped, within 30 degrees:",
        " ".join(f"{move:.4f}" for move in cropped),
        "m",
    )


if __name__ == "__main__":
    main()
