"""The graph's outputs. docs/graph.md describes them for integrators."""

from typing import NamedTuple

from torch import Tensor


class Outputs(NamedTuple):
    boxes: Tensor  # (K, 7) in the frame of the input points, best score first
    scores: Tensor  # (K,) 0 in unused and rejected rows
    labels: Tensor  # (K,)
    box_std: Tensor  # (K, 7)
    class_uncertainty: Tensor  # (K, 2)
    doubt: Tensor  # (K,)
    rejected_scores: Tensor  # (K,) the score that a rejected row would have had
    rejections: Tensor  # (K,) 0, or the reason
    vote_boxes: Tensor  # (3, K, 7)
    vote_scores: Tensor  # (3, K)
    vote_kept: Tensor  # (3, K) 1 for the rows that a member would report alone
    camera_voted: Tensor  # (K,)
    obstacles: Tensor  # (M, 7)
    obstacle_cover: Tensor  # (M,)
    ground: (
        Tensor  # (4,) a, b, c of z = ax + by + c for the sensor; the share of near returns on it
    )
    lidar_health: Tensor  # (6,) see `scene.health.LIDAR_FIELDS`
    missing_bearings: Tensor  # (columns,)
    camera_health: Tensor  # (C, 6) see `scene.health.CAMERA_FAULTS`
    image_boxes: Tensor  # (C, D, 4) shares of the image
    image_scores: Tensor  # (C, D)
    image_labels: Tensor  # (C, D)
    segmentation: Tensor  # (C, h, w)
