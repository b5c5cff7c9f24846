"""Driving scenarios on a straight street, each decided by a few numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from steadysight.scene.arrays import Floats
from steadysight.scene.errors import InputError
from steadysight.simulation.shapes import MAKERS, Shape
from steadysight.simulation.street import ROAD_Z_M, Street, street
from steadysight.training.decoys import odd_object

DURATION_S = 5.0
WEATHERS = ("clear", "fog", "rain", "snow")
_ALL = {"speed": (8.0, 14.0), "severity": (0.5, 5.499)}
# The range of each setting. Metres ahead are from the sensor at the start.
SETTINGS = {
    "stopped-car": _ALL
    | {"ahead_m": (25, 55), "left_m": (-1, 1), "yaw": (-0.5, 0.5), "load_m": (-1, 2)},
    "cut-in": _ALL
    | {
        "ahead_m": (12, 28),
        "slower": (0, 4),
        "drift": (0.6, 1.5),
        "brake": (0, 4),
        "start_s": (0.2, 2),
    },
    "pedestrian": _ALL
    | {"ahead_m": (22, 40), "clearance_m": (1, 2), "walk": (1, 1.8), "start_m": (8, 25)},
    "object": _ALL | {"ahead_m": (25, 55), "left_m": (-0.8, 0.8), "size_m": (0.45, 1.1)},
    "ghost": _ALL
    | {"ahead_m": (7, 30), "left_m": (-0.5, 0.5), "start_s": (0.5, 3), "lasts_s": (0.3, 1.5)},
}
_LANE_M, _PARKED_M, _HALF_EGO_M = 3.5, 6.4, 0.9


class Actor(NamedTuple):
    shape: Shape
    box: Floats  # in the world, whose origin is the sensor at the start
    velocity: Floats  # (2,)


@dataclass(frozen=True)
class Scenario:
    kind: str
    weather: str
    seed: int  # of the street, the shapes and the noise
    settings: dict[str, float]

    def __post_init__(self) -> None:
        ranges = SETTINGS.get(self.kind, {})
        if self.weather not in WEATHERS or not ranges or self.settings.keys() != ranges.keys():
            raise InputError(
                f"a scenario is one of {', '.join(SETTINGS)}, in {', '.join(WEATHERS)}, "
                "with all its settings"
            )
        for name, (least, most) in ranges.items():
            if not least <= self.settings[name] <= most:
                raise InputError(f"{name} must be from {least:g} to {most:g}")

    @classmethod
    def of_shares(cls, kind: str, weather: str, seed: int, shares: Floats) -> "Scenario":
        least, most = np.array(list(SETTINGS[kind].values())).T
        values = (least + (most - least) * shares.clip(0, 1)).round(3).tolist()
        return cls(kind, weather, seed, dict(zip(SETTINGS[kind], values, strict=True)))

    @classmethod
    def random(cls, rng: Generator, kinds: tuple[str, ...] = tuple(SETTINGS)) -> "Scenario":
        kind, weather = (
            str(rng.choice(kinds)),
            str(rng.choice(WEATHERS, p=(0.55, 0.15, 0.15, 0.15))),
        )
        return cls.of_shares(
            kind, weather, int(rng.integers(2**31)), rng.random(len(SETTINGS[kind]))
        )

    @property
    def shares(self) -> Floats:
        return np.array(
            [(self.settings[n] - a) / (b - a) for n, (a, b) in SETTINGS[self.kind].items()]
        )

    @property
    def severity(self) -> int:
        return max(round(self.settings["severity"]), 1)


class Stage:
    """A scenario under way."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario, self._given = scenario, scenario.settings
        rng = np.random.default_rng([scenario.seed, 0])
        self.car, self._walker, self._set_off_s = (
            MAKERS["Car"](rng),
            MAKERS["Pedestrian"](rng),
            np.inf,
        )
        while scenario.kind == "pedestrian" and self.car.size_m[2] < 1.8:  # a van
            self.car = MAKERS["Car"](rng)
        size_m = np.full(3, max(self._given.get("size_m", self._given.get("load_m", 0)), 0.4))
        self._thing = odd_object(rng, *[np.minimum(size_m, (2, 1.5, 1.1))] * 2)

    @cached_property
    def street(self) -> Street:
        rng = np.random.default_rng([self.scenario.seed, 1])
        spots = [(x + rng.uniform(-1, 1), side) for x in range(5, 110, 8) for side in (-1, 1)]
        users = [
            ("Car", x, side * _PARKED_M, np.pi * (side > 0) + rng.normal(0, 0.03))
            for x, side in spots
            if rng.random() < 0.25
        ]
        return street(users, rng, _PARKED_M + 1.2)

    def actors(self, time_s: float, ego_m: float) -> list[Actor]:
        given, kind = self._given, self.scenario.kind
        ahead_m = given["ahead_m"]
        if kind == "stopped-car":
            car = _standing(self.car, ahead_m, given["left_m"], given["yaw"])
            load = _standing(
                self._thing,
                ahead_m,
                given["left_m"],
                given["yaw"],
                lift_m=self.car.size_m[2] - 0.05,
            )
            return [car, load] if given["load_m"] > 0.4 else [car]
        if kind == "cut-in":
            speed, since_s = given["speed"] - given["slower"], max(time_s - given["start_s"], 0)
            left_m = max(_LANE_M - given["drift"] * since_s, 0)
            braked_s = min(max(since_s - 2 / given["drift"], 0), speed / max(given["brake"], 1e-9))
            now = speed - given["brake"] * braked_s
            cruised_s = min(time_s, given["start_s"] + 2 / given["drift"])
            x = ahead_m + speed * cruised_s + (speed + now) / 2 * braked_s
            velocity = (now, -given["drift"] * (since_s > 0 and left_m > 0 and now > 1))
            return [_standing(self.car, x, left_m, np.arctan2(velocity[1], max(now, 4)), velocity)]
        if kind == "pedestrian":
            right_m = -_HALF_EGO_M - given["clearance_m"] - self.car.size_m[1] / 2
            x = ahead_m + self.car.size_m[0] / 2 + 0.8
            if x - ego_m < given["start_m"]:
                self._set_off_s = min(self._set_off_s, time_s)
            walked_m = given["walk"] * max(time_s - self._set_off_s, 0)
            walker = _standing(
                self._walker, x, right_m + walked_m, np.pi / 2, (0, given["walk"] * (walked_m > 0))
            )
            return [_standing(self.car, ahead_m, right_m, 0), walker]
        return [_standing(self._thing, ahead_m, given["left_m"], 0)] if kind == "object" else []

    def ghost(self, time_s: float) -> Floats | None:
        """Its box, while it lasts. It is put `ahead_m` before where a steady vehicle would be."""
        given = self._given
        if self.scenario.kind != "ghost" or not 0 <= time_s - given["start_s"] <= given["lasts_s"]:
            return None
        return _standing(
            self.car, given["speed"] * given["start_s"] + given["ahead_m"], given["left_m"], 0
        ).box


def _standing(
    shape: Shape,
    x: float,
    y: float,
    yaw: float,
    velocity: tuple[float, float] = (0, 0),
    lift_m: float = 0,
) -> Actor:
    box = np.array([x, y, ROAD_Z_M + lift_m + shape.size_m[2] / 2, *shape.size_m, yaw])
    return Actor(shape, box, np.array(velocity, float))
