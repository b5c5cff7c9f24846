"""The graph's fixed-size outputs as a `Result`. Nothing is decided here but the cut on scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadysight.deploy.runtime import Arrays
from steadysight.scene.arrays import Names
from steadysight.scene.frame import Frame, View
from steadysight.scene.health import CAMERA_FAULTS, LIDAR_FIELDS, Health
from steadysight.scene.result import (
    MEMBERS,
    REJECTION_REASONS,
    CameraResult,
    MemberVote,
    Rejected,
    Result,
)


def read_outputs(
    out: Arrays,
    frame: Frame,
    classes: Names,
    half_view_deg: float,
    min_score: float,
    member: str | None,
) -> Result:
    cut = max(min_score, 1e-30)  # a score of 0 marks an unused row
    boxes, scores = out["boxes"], out["scores"]
    if member is not None:
        index = MEMBERS.index(member)
        boxes, scores = out["vote_boxes"][index], (out["vote_scores"] * out["vote_kept"])[index]
    rows, labels = _best_first(scores, cut), classes[out["labels"]]
    cast = [np.ones(len(rows), bool), *[out["camera_voted"][rows] > 0] * 2]
    cameras = [_camera(out, index, view, classes, cut) for index, view in enumerate(frame.views)]
    return Result(
        boxes=boxes[rows],
        labels=labels[rows],
        scores=scores[rows],
        box_std=out["box_std"][rows],
        class_uncertainty=out["class_uncertainty"][rows],
        doubt=out["doubt"][rows],
        votes={
            name: MemberVote(
                out["vote_boxes"][index, rows], out["vote_scores"][index, rows], cast[index]
            )
            for index, name in enumerate(MEMBERS)
        },
        rejected=tuple(
            Rejected(
                out["boxes"][row],
                str(labels[row]),
                float(out["rejected_scores"][row]),
                REJECTION_REASONS[out["rejections"][row] - 1],
            )
            for row in _best_first(out["rejected_scores"], cut)
        ),
        obstacles=out["obstacles"][(out["obstacles"][:, 3] > 0) & (out["obstacle_cover"] < cut)],
        health=_health(out, frame, half_view_deg),
        camera=cameras[0],
        other_cameras=tuple(cameras[1:]),
    )


def _best_first(scores: NDArray[Any], cut: float) -> NDArray[Any]:
    return np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= cut)]


def _camera(out: Arrays, index: int, view: View, classes: Names, cut: float) -> CameraResult | None:
    if view.image is None or index >= len(out["image_scores"]):
        return None
    rows = _best_first(out["image_scores"][index], cut)
    return CameraResult(
        out["image_boxes"][index, rows] * np.array(view.image.shape[1::-1] * 2, np.float32),
        classes[out["image_labels"][index, rows]],
        out["image_scores"][index, rows],
        out["segmentation"][index].astype(np.uint8),
    )


def _camera_state(out: Arrays, index: int, view: View) -> str:
    if index >= len(out["camera_health"]):
        return "unused"
    if view.image is not None and not (view.calibration and view.calibration.projection.any()):
        return "uncalibrated"
    faults = np.flatnonzero(out["camera_health"][index])
    return CAMERA_FAULTS[faults[0]] if len(faults) else "ok"


def _health(out: Arrays, frame: Frame, half_view_deg: float) -> Health:
    lidar = dict(zip(LIDAR_FIELDS, out["lidar_health"].tolist(), strict=True))
    missing = out["missing_bearings"]
    edges = np.flatnonzero(np.diff(missing, prepend=0, append=0)).reshape(-1, 2)
    wedges = ((edges / len(missing) * 2 - 1) * half_view_deg).round(1).tolist()
    state = "degraded" if lidar["degraded"] or wedges else "ok"
    camera, *others = (_camera_state(out, index, view) for index, view in enumerate(frame.views))
    return Health(
        lidar="blind" if lidar["blind"] or not lidar["points"] else state,
        camera=camera,
        other_cameras=tuple(others),
        ray_checks=bool(lidar["ray_checks"]),
        missing_wedges_deg=tuple((start, end) for start, end in wedges),
        airborne_share=lidar["airborne_share"],
        dropped_points=len(frame.points) - int(lidar["points"]),
        obstacles_omitted=int(lidar["obstacles_omitted"]),
    )
