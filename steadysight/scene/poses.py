"""Rigid transforms as 4x4 matrices, from the forms that files give them in."""

import numpy as np
from numpy.typing import ArrayLike

from steadysight.scene.arrays import Floats
from steadysight.scene.errors import InputError


def pose_of(rotation: Floats, position_m: ArrayLike = (0, 0, 0)) -> Floats:
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation, position_m
    return pose


def from_quaternion(wxyz: ArrayLike) -> Floats:
    if not (length := np.linalg.norm(np.asarray(wxyz, float))) > 1e-6:
        raise InputError("a quaternion of zeros or NaN is no rotation")
    w, x, y, z = np.asarray(wxyz, float) / length
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    rotation: Floats = np.eye(3) + 2 * w * cross + 2 * cross @ cross
    return rotation


def from_angles(roll: float, pitch: float, yaw: float) -> Floats:
    """About x, then y, then z, all fixed, as in ROS and URDF."""
    x, y, z = (
        from_quaternion([np.cos(angle / 2), *(np.sin(angle / 2) * axis)])
        for angle, axis in zip((roll, pitch, yaw), np.eye(3), strict=True)
    )
    return z @ y @ x


def to_angles(rotation: Floats) -> Floats:
    """Roll, pitch and yaw. Straight up or down, where two of them coincide, roll is 0."""
    level = np.hypot(rotation[0, 0], rotation[1, 0])
    pitch = np.arctan2(-rotation[2, 0], level)
    if level < 1e-8:
        return np.array([0, pitch, np.arctan2(-rotation[0, 1], rotation[1, 1])])
    roll, yaw = np.arctan2(rotation[2, 1], rotation[2, 2]), np.arctan2(*rotation[1::-1, 0])
    return np.array([roll, pitch, yaw])
