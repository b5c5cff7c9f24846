"""The harness's own checks that an attacked frame kept to its budget. They trust no attack."""

import numpy as np

from steadysight.attacks.trials import Trial
from steadysight.scene.arrays import Floats, Ints
from steadysight.scene.boxes import points_inside
from steadysight.scene.frame import Frame
from steadysight.scene.overlap import image_area
from steadysight.simulation.rays import angles_of

RADIANS_PER_M = 0.1  # of a trajectory's budget: FLAT pairs 10 cm with 0.01 rad
_ROUNDING_M, _ROUNDING_RAD = 1e-4, 1e-5


class BudgetError(RuntimeError):
    """An attack did more than it was allowed to, so its result would mean nothing."""


def require(kept: object, what: str) -> None:
    if not kept:
        raise BudgetError(f"the attack broke its budget: {what}")


def same_image(trial: Trial, attacked: Frame) -> None:
    clean = trial.scene.frame.image
    require(attacked.image is clean or np.array_equal(attacked.image, clean), "the image changed")  # type: ignore[arg-type]


def _pixel_changes(trial: Trial, attacked: Frame, alone: bool = True) -> Ints:
    clean = trial.scene.frame
    require(not alone or np.array_equal(attacked.points, clean.points), "the scan changed")
    assert attacked.image is not None and clean.image is not None
    require(attacked.image.shape == clean.image.shape, "the image's size changed")
    changes: Ints = np.abs(attacked.image.astype(np.int16) - clean.image)
    return changes


def pixel_levels(trial: Trial, attacked: Frame, levels: float) -> None:
    require(
        _pixel_changes(trial, attacked).max() <= levels, f"a pixel moved over {levels:g} levels"
    )


def pixel_distance(trial: Trial, attacked: Frame, distance: float) -> None:
    moved = np.linalg.norm(_pixel_changes(trial, attacked) / 255)
    require(moved <= distance + 1e-6, f"the image moved {moved:.2f}, not {distance:g}")


def pixel_count(trial: Trial, attacked: Frame, count: float) -> None:
    require(_pixel_changes(trial, attacked).any(2).sum() <= count, f"over {count:g} pixels changed")


def patch_share(trial: Trial, attacked: Frame, share: float) -> None:
    rows, columns = np.nonzero(_pixel_changes(trial, attacked).any(2))
    left, top, right, bottom = trial.goal.rectangle
    inside = (columns >= left - 1) & (columns <= right) & (rows >= top - 1) & (rows <= bottom)
    require(inside.all(), "the patch left its object")
    require(len(rows) <= share * image_area(trial.goal.rectangle), "the patch is too large")


def _differences(trial: Trial, attacked: Frame) -> tuple[Ints, Floats]:
    """The rows of the clean scan that are gone, and the points that are new."""
    clean, new = trial.scene.frame.points, attacked.points
    require(np.isfinite(new).all(), "a point is not finite")
    ours, theirs = (np.ascontiguousarray(p, np.float32).view("V16")[:, 0] for p in (clean, new))
    return np.flatnonzero(~np.isin(ours, theirs)), new[~np.isin(theirs, ours), :3]


def spoofed_points(trial: Trial, attacked: Frame, count: float) -> None:
    same_image(trial, attacked)
    rays = trial.scene.rays
    gone, new = _differences(trial, attacked)
    require(len(new) <= count, f"{len(new)} points were added, not {count:g}")
    off_rad, _ = rays.tree.query(angles_of(new))
    require((off_rad < _ROUNDING_RAD).all(), "a point lies on none of the sensor's rays")
    # Counted, and not matched one to one, since two real rays can all but coincide.
    near = rays.tree.query_ball_point(angles_of(new), _ROUNDING_RAD) if len(new) else []
    taken = np.unique(np.concatenate([[], *near])).astype(int)
    require(np.isin(gone, taken).all(), "a return was removed and not replaced")
    left = np.setdiff1d(taken[taken < rays.returns], gone)
    require(len(new) + len(left) <= len(taken), "a ray has two returns")


def removed_wedge(trial: Trial, attacked: Frame, width_deg: float) -> None:
    same_image(trial, attacked)
    gone, new = _differences(trial, attacked)
    require(not len(new), "a point was added")
    bearings = np.sort(angles_of(trial.scene.frame.points[gone])[:, 0])
    span = 2 * np.pi - np.diff(bearings, append=bearings[:1] + 2 * np.pi).max(initial=0)
    require(not len(gone) or span <= np.radians(width_deg) + _ROUNDING_RAD, "the wedge is too wide")


def _shifts_m(trial: Trial, attacked: Frame) -> Floats:
    clean = trial.scene.frame.points
    require(attacked.points.shape == clean.shape, "points were added or removed")
    require(np.array_equal(attacked.points[:, 3], clean[:, 3]), "an intensity changed")
    return attacked.points[:, :3].astype(np.float64) - clean[:, :3]


def _shifted(trial: Trial, attacked: Frame, limit_m: Floats | float) -> None:
    moved_m = np.linalg.norm(_shifts_m(trial, attacked), axis=1)
    require((moved_m <= limit_m + _ROUNDING_M).all(), "a point moved too far")


def shifted_points(trial: Trial, attacked: Frame, limit_cm: float) -> None:
    same_image(trial, attacked)
    _shifted(trial, attacked, limit_cm / 100)


def skewed_sweep(trial: Trial, attacked: Frame, limit_cm: float) -> None:
    """As far as poses that are each within the limit, on every axis, could move a point."""
    same_image(trial, attacked)
    range_m = np.linalg.norm(trial.scene.frame.points[:, :3], axis=1)
    _shifted(trial, attacked, 3**0.5 * limit_cm / 100 * (1 + RADIANS_PER_M * range_m))


def both_sensors(trial: Trial, attacked: Frame, amount: float) -> None:
    _shifted(trial, attacked, amount / 100)
    require(_pixel_changes(trial, attacked, False).max() <= amount, "a pixel moved too far")


def solid_object(trial: Trial, attacked: Frame, bounds: Floats) -> None:
    """New returns lie within the (7,) box `bounds`, and only what is behind it is hidden."""
    gone, new = _differences(trial, attacked)
    require(points_inside(new, bounds, 0.12).all(), "a return lies outside the object's bounds")
    behind = trial.scene.rays.towards(bounds[:3], float(np.linalg.norm(bounds[3:6])) / 2 + 0.01)
    require(np.isin(gone, behind).all(), "a return that the object cannot hide is gone")
