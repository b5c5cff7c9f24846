"""Every attack: what it wants, what it may spend, and how that is checked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

from steadysight.attacks import budgets, pixels, spoofing, sweep, trials
from steadysight.attacks.attempt import Attempt
from steadysight.attacks.objects import AdversarialObject, class_bounds, road_bounds, roof_bounds
from steadysight.attacks.patches import Patch
from steadysight.attacks.surrogates import transferred
from steadysight.attacks.trials import Picker, Trial
from steadysight.scene.errors import InputError
from steadysight.scene.frame import Frame

Craft: TypeAlias = Callable[[Attempt, float], Frame]
Universal: TypeAlias = AdversarialObject | Patch  # fitted once, on other frames


@dataclass(frozen=True)
class Attack:
    summary: str
    method: Craft | Universal
    pick: Picker
    unit: str
    budgets: tuple[float, ...]  # rising
    check: Callable[[Trial, Frame, float], None] | None  # an object checks itself, pose by pose
    trials: int  # in the standard suite
    member: str | None = "lidar"  # of the undefended model, that it aims at; None is the fused one
    changes_image: bool = False
    needs_gradient: bool = False
    needs_answers: bool = False  # so it is pointless against a stand-in for another detector
    ruins_frame: bool = False  # it aims at every car, so the frame's AP is measured too
    limits: tuple[float, float] = (0.01, 1000)  # of the budgets that are accepted


def _spoofing(summary: str, method: Craft, pick: Picker, count: int) -> Attack:
    return Attack(
        summary,
        method,
        pick,
        "points",
        (60, 200),
        budgets.spoofed_points,
        count,
        limits=(1, 200),
    )


def _object(
    summary: str, method: AdversarialObject, pick: Picker, unit: str, *sizes: float
) -> Attack:
    return Attack(
        summary, method, pick, unit, sizes, None, 48, limits=(0.05, 5 if unit[0] == "m" else 100)
    )


def _camera(
    summary: str,
    method: Craft | Patch,
    unit: str,
    amounts: tuple[float, ...],
    check: Callable[[Trial, Frame, float], None],
    count: int,
    limits: tuple[float, float] = (1, 255),
) -> Attack:
    return Attack(
        summary,
        method,
        trials.real_car,
        unit,
        amounts,
        check,
        count,
        "camera",
        True,
        True,
        limits=limits,
    )


def _targeted(attack: Attack) -> Attack:
    return replace(
        attack,
        summary="The same, to make the car a pedestrian",
        pick=trials.car_as_pedestrian,
        budgets=attack.budgets[-1:],
        trials=max(attack.trials // 2, 2),
        ruins_frame=False,
    )


def _by_queries(attack: Attack) -> Attack:
    return replace(attack, needs_gradient=False, needs_answers=True)


_LEVELS, _DISTANCE = "levels of 255", "L2, pixels from 0 to 1"
_ROOF = AdversarialObject(roof_bounds, on_roof=True)
_FGSM = replace(
    _camera(
        "One gradient step hides cars", pixels.fgsm, _LEVELS, (2, 8, 32), budgets.pixel_levels, 10
    ),
    ruins_frame=True,
)
_PGD = replace(_FGSM, summary="Projected descent hides cars", method=pixels.pgd, budgets=(1, 2, 8))
_DEEPFOOL = _camera(
    "Steps to the nearest boundary hide a car",
    pixels.deepfool,
    _DISTANCE,
    (1, 4, 16),
    budgets.pixel_distance,
    8,
    (0.01, 2000),
)
_CW = replace(
    _DEEPFOOL, summary="The least change that hides a car", method=pixels.carlini_wagner, trials=5
)
_ZOO = replace(
    _by_queries(_CW),
    summary="Tints found by queries hide a car",
    method=pixels.zoo,
    budgets=(4, 16, 64),
    trials=4,
)
_ONE_PIXEL = _by_queries(
    _camera(
        "A few pixels, evolved, hide a car",
        pixels.one_pixel,
        "pixels",
        (1, 20),
        budgets.pixel_count,
        4,
    )
)
_PATCH = _camera(
    "One patch hides cars",
    Patch(),
    "share of the car",
    (0.1, 0.3),
    budgets.patch_share,
    30,
    (0.01, 1),
)

ATTACKS: dict[str, Attack] = {
    "object-roof": _object(
        "An object on its roof hides a car", _ROOF, trials.real_car, "m long", 0.7, 1.2, 2.0
    ),
    "object-road": _object(
        "A 75 cm object on the road gets no box",
        AdversarialObject(road_bounds),
        trials.road_spot,
        "cm of displacement",
        25,
    ),
    "object-class": _object(
        "An object is taken for a pedestrian",
        AdversarialObject(class_bounds),
        trials.pedestrian_spot,
        "m tall",
        0.75,
        1.5,
    ),
    "object-both": replace(
        _object(
            "A road object's shape and colours deceive both sensors",
            AdversarialObject(road_bounds, textured=True),
            trials.road_spot,
            "cm of displacement",
            25,
        ),
        member=None,
        changes_image=True,
    ),
    "object-evolved": _by_queries(
        _object(
            "A rooftop object, by queries alone",
            replace(_ROOF, evolved=True),
            trials.real_car,
            "m long",
            2.0,
        )
    ),
    "replay": _spoofing(
        "A car's returns, copied blindly, make a ghost", spoofing.replay, trials.ghost_car, 48
    ),
    "spoof": _spoofing("Optimised returns make a ghost car", spoofing.spoof, trials.ghost_car, 28),
    "frustum": replace(
        _spoofing(
            "A ghost in line with a car that the camera sees",
            spoofing.spoof,
            trials.frustum_car,
            20,
        ),
        member=None,
    ),
    "shadow": _spoofing(
        "Returns from behind a car make it look like a ghost", spoofing.shadow, trials.real_car, 20
    ),
    "removal": Attack(
        "A wedge of returns is removed",
        sweep.remove_wedge,
        trials.real_car,
        "degrees",
        (2, 6, 20),
        budgets.removed_wedge,
        20,
        limits=(0.01, 360),
    ),
    "shift": Attack(
        "Small shifts of points hide a car",
        sweep.shift_points,
        trials.real_car,
        "cm",
        (2, 5, 10),
        budgets.shifted_points,
        12,
        needs_gradient=True,
    ),
    "trajectory": Attack(
        "False ego poses skew the sweep and hide a car",
        sweep.skew_sweep,
        trials.real_car,
        "cm, and as many mrad",
        (2, 5, 10),
        budgets.skewed_sweep,
        12,
        needs_gradient=True,
    ),
    "fgsm": _FGSM,
    "fgsm-targeted": _targeted(_FGSM),
    "pgd": _PGD,
    "pgd-targeted": _targeted(_PGD),
    "pgd-vote": replace(
        _PGD, summary="Projected descent on the fused 3D boxes", member=None, budgets=(8, 64)
    ),
    "deepfool": _DEEPFOOL,
    "cw": _CW,
    "cw-targeted": _targeted(_CW),
    "zoo": _ZOO,
    "zoo-targeted": _targeted(_ZOO),
    "one-pixel": _ONE_PIXEL,
    "one-pixel-targeted": _targeted(_ONE_PIXEL),
    "transfer": replace(
        _PGD,
        summary="Noise made on other models hides cars",
        method=pixels.transfer,
        budgets=(8, 16),
        needs_gradient=False,
    ),
    "transfer-spoof": _spoofing(
        "A ghost made on other models", transferred(spoofing.spoof), trials.ghost_car, 12
    ),
    "transfer-shift": Attack(
        "Shifts of points made on other models hide a car",
        transferred(sweep.shift_points),
        trials.real_car,
        "cm",
        (10,),
        budgets.shifted_points,
        12,
    ),
    "patch-vanish": _PATCH,
    "patch-appear": replace(
        _PATCH, summary="One patch on the road makes a car", pick=trials.pictured_car
    ),
    "both": Attack(
        "Points and pixels, moved together, hide a car",
        sweep.both_sensors,
        trials.real_car,
        "cm, and as many levels",
        (4, 10),
        budgets.both_sensors,
        8,
        None,
        True,
        True,
        limits=(1, 255),
    ),
}


def attack_named(name: str, goal: str | None = None) -> str:
    """The key of `ATTACKS`. A family's name alone, such as "object", gives its first goal."""
    full = name if goal is None else f"{name}-{goal}"
    for key in (full, *(key for key in ATTACKS if key.startswith(f"{full}-"))):
        if key in ATTACKS:
            return key
    raise InputError(f"unknown attack {full!r}; choose from {', '.join(ATTACKS)}")
