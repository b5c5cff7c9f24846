"""A run of the closed loop as a file that replays, and as an animation."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from steadysight.data.drawing import Mark, TopView, captioned, from_above, stacked
from steadysight.data.movies import movie
from steadysight.safety.closed_loop import EGO_BOX, Driver, Outcome, Step, drive
from steadysight.safety.scenarios import Scenario
from steadysight.safety.tracks import OBSTACLE
from steadysight.scene.errors import InputError
from steadysight.scene.files import read_json, write_json

FORMAT_VERSION = 1
_VIEW = TopView((22.0, 0.0), 9.0, (414, 480))


@dataclass(frozen=True)
class Case:
    scenario: Scenario
    subject: str  # "defended" or "undefended"
    alpha: float
    outcome: Outcome
    perfect_m: float  # the distance that perfect perception covers

    def write(self, path: Path) -> None:
        write_json(path, {"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def read(cls, path: Path) -> "Case":
        document = read_json(path)
        try:
            if document.pop("format_version") == FORMAT_VERSION and document["subject"] in (
                "defended",
                "undefended",
            ):
                parts = {
                    "scenario": Scenario(**document["scenario"]),
                    "outcome": Outcome(**document["outcome"]),
                }
                return cls(**document | parts | {"alpha": float(document["alpha"])})
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (AttributeError, KeyError, TypeError, ValueError):
            pass
        raise InputError(f"{path}: not a case of format {FORMAT_VERSION}")


def _picture(step: Step) -> Image.Image:
    assert step.frame is not None
    assert step.frame.image is not None
    tracks = step.tracks.where(step.tracks.confirmed)
    marks = [Mark(box, "", "#64748b") for box in step.truth] + [Mark(EGO_BOX, "", "white")]
    for row in np.flatnonzero((tracks.labels != OBSTACLE) | tracks.sudden):
        state = "sudden" if tracks.sudden[row] else "held" if tracks.held_s[row] else ""
        marks.insert(
            0,
            Mark(
                tracks.boxes[row],
                f"{tracks.labels[row]} {state}",
                "#f87171" if state else "#4ade80",
            ),
        )
    above = from_above(
        _VIEW, step.frame.points[:, :3], marks, tracks.boxes[tracks.labels == OBSTACLE]
    )
    text = f"{step.time_s:.1f} s   {step.speed:.1f} m/s   {step.acceleration:+.1f} m/s2"
    return stacked([Image.fromarray(step.frame.image), captioned(above, text)])


def animate(scenario: Scenario, driver: Driver, path: Path) -> Outcome:
    with movie(path) as add:
        return drive(scenario, driver, lambda step: add(_picture(step)))
