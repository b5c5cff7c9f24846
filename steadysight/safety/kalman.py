"""Constant-velocity Kalman filters, many at once. States are (N, 4): x, y, vx, vy."""

import numpy as np

from steadysight.scene.arrays import Floats


def ellipses(spreads: Floats, yaw: Floats) -> Floats:
    """(N, 2, 2) covariances from (N, 2) spreads along `yaw` and across it."""
    cos, sin = np.cos(yaw), np.sin(yaw)
    along, across = (spreads**2).T
    mixed = (along - across) * cos * sin
    cells = [
        across + (along - across) * cos * cos,
        mixed,
        mixed,
        across + (along - across) * sin * sin,
    ]
    return np.array(cells).T.reshape(-1, 2, 2)


def predicted(
    state: Floats, covariance: Floats, push: Floats, gap_s: float
) -> tuple[Floats, Floats]:
    """`push` is the (N, 2, 2) covariance of acceleration."""
    motion = np.eye(4) + gap_s * np.eye(4, k=2)
    effect = np.eye(4, 2) * gap_s**2 / 2 + np.eye(4, 2, -2) * gap_s
    return state @ motion.T, motion @ covariance @ motion.T + effect @ push @ effect.T


def surprise(offset_m: Floats, spread: Floats) -> Floats:
    """Squared Mahalanobis lengths of (N, 2) offsets, under (N, 2, 2) covariances."""
    lengths: Floats = (offset_m[:, None] @ _inverse(spread) @ offset_m[..., None])[:, 0, 0]
    return lengths


def corrected(
    state: Floats, covariance: Floats, xy: Floats, noise: Floats
) -> tuple[Floats, Floats]:
    gain = covariance[:, :, :2] @ _inverse(covariance[:, :2, :2] + noise)
    state = state + (gain @ (xy - state[:, :2])[..., None])[..., 0]
    covariance = covariance - gain @ covariance[:, :2]
    return state, (covariance + covariance.transpose(0, 2, 1)) / 2  # or rounding would build up


def _inverse(matrix: Floats) -> Floats:
    """Of symmetric 2x2 matrices; several times quicker than `np.linalg.inv`."""
    determinant = matrix[:, 0, 0] * matrix[:, 1, 1] - matrix[:, 0, 1] ** 2
    inverse: Floats = matrix[:, ::-1, ::-1] * [[1, -1], [-1, 1]] / determinant[:, None, None]
    return inverse
