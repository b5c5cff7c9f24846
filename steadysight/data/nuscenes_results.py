"""Results in the form that nuScenes' devkit scores."""

from typing import Any

import numpy as np

from steadysight.data.sample import Sample
from steadysight.scene.boxes import transform_boxes
from steadysight.scene.errors import InputError
from steadysight.scene.result import Result

# Its ten classes, each with its usual attribute. One frame shows no motion, so speeds are 0.
_ATTRIBUTES = dict.fromkeys(
    ("car", "truck", "bus", "trailer", "construction_vehicle"), "vehicle.parked"
)
_ATTRIBUTES |= dict.fromkeys(("bicycle", "motorcycle"), "cycle.without_rider")
_ATTRIBUTES |= {"pedestrian": "pedestrian.moving", "traffic_cone": "", "barrier": ""}
_NAMES = {
    "cyclist": "bicycle",
    "construction": "construction_vehicle",
    "trafficcone": "traffic_cone",
}


def nuscenes_entries(sample: Sample, result: Result) -> list[dict[str, Any]]:
    if (pose := sample.pose()) is None:
        raise InputError(
            f"{sample.scan_path}: nuScenes' results are in the world's frame; it has no pose"
        )
    entries = []
    rows = zip(
        transform_boxes(result.boxes.astype(float), pose), result.labels, result.scores, strict=True
    )
    for (x, y, z, length, width, height, yaw), label, score in rows:
        if (name := _NAMES.get(label.lower(), label.lower())) in _ATTRIBUTES:
            entries.append(
                {
                    "sample_token": sample.name,
                    "translation": [x, y, z],
                    "size": [width, length, height],
                    "rotation": [np.cos(yaw / 2), 0.0, 0.0, np.sin(yaw / 2)],
                    "velocity": [0.0, 0.0],
                    "detection_name": name,
                    "detection_score": float(score),
                    "attribute_name": "cycle.with_rider"
                    if label == "Cyclist"
                    else _ATTRIBUTES[name],
                }
            )
    return entries


def nuscenes_document(
    entries: dict[str, list[dict[str, Any]]], used_camera: bool
) -> dict[str, Any]:
    used = {"camera": used_camera, "lidar": True, "radar": False, "map": False, "external": True}
    return {"meta": {f"use_{name}": value for name, value in used.items()}, "results": entries}
