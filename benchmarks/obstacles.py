"""Crates, cones and odd shapes, ray-cast onto the road, against the same spots left empty."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from benchmarks.common import exported, options, share
from steadysight import Detector, Frame, Result
from steadysight.data.sample import Sample
from steadysight.scene.arrays import Floats
from steadysight.scene.overlap import footprint_intersection_m2
from steadysight.simulation.mesh import Mesh, ball, cuboid, tube
from steadysight.simulation.ray_casting import RayCaster, road_height_m

_SPOTS_PER_FRAME = 10
_GREY = (0.5, 0.5, 0.5)


def debris(kind: str, size_m: float, rng: Generator) -> Mesh:
    if kind == "crate":
        return cuboid((0, 0, 0), [size_m] * 3, _GREY)
    if kind == "cone":
        return tube((0, 0, -size_m / 2), (0, 0, size_m / 2), [size_m / 4, 0.02], _GREY)
    lumps = Mesh.joined(
        [ball(rng.normal(0, 0.15, 3), rng.uniform(0.15, 0.3), _GREY) for _ in range(5)]
    ).centred()
    return replace(lumps, vertices=lumps.vertices / np.ptp(lumps.vertices, axis=0) * size_m)


def free_spots(samples: Sequence[Sample], rng: Generator) -> Iterator[tuple[Frame, list[Floats]]]:
    """Spots 5 to 30 m ahead, in or beside the lane, where the returns within 1.5 m are level."""
    for sample in samples:
        frame, spots = sample.frame(), []
        xyz = frame.points[:, :3]
        for xy in rng.uniform((5, -3), (30, 3), (_SPOTS_PER_FRAME, 2)):
            near = xyz[np.hypot(*(xyz[:, :2] - xy).T) < 1.5]
            road_m = road_height_m(xyz, xy, 1.5)
            if road_m < -1.0 and np.ptp(near[:, 2]) < 0.25:
                spots.append(np.array([*xy, road_m]))
        yield frame, spots


def reported(result: Result, spot: Floats) -> bool:
    square = np.array([*spot, 1, 1, 1, 0])
    return bool(
        (
            footprint_intersection_m2(square, np.vstack([result.boxes, result.obstacles])) > 1e-3
        ).any()
    )


def main() -> None:
    given = options(__doc__)
    detector, rng = Detector(exported(given.checkpoint)), np.random.default_rng(0)
    empty, found = [], {kind: [] for kind in ("crate", "cone", "odd shape", "30 cm crate")}
    for frame, spots in free_spots(given.samples, rng):
        clean, xyz = detector(frame), frame.points[:, :3]
        for spot in spots:
            empty.append(reported(clean, spot))
            for kind in rng.choice(list(found), 2, replace=False):
                size_m = 0.3 if kind == "30 cm crate" else rng.uniform(0.5, 1)
                box = np.array(
                    [*spot[:2], spot[2] + size_m / 2, *[size_m] * 3, rng.uniform(0, np.pi)]
                )
                mesh = debris(kind.removeprefix("30 cm "), size_m, rng)
                hidden, returns = RayCaster(mesh).intercept(box, np.zeros(3), xyz, rng)
                if len(hidden) >= 10:
                    points = np.vstack([np.delete(xyz, hidden, 0), returns])
                    found[kind].append(reported(detector(replace(frame, points=points)), spot))
    for kind, flags in found.items():
        share(f"{kind} reported", flags)
    share("all of 0.5 to 1 m reported", found["crate"] + found["cone"] + found["odd shape"])
    share("free spots reported", empty)


if __name__ == "__main__":
    main()
