"""What several commands share."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, TypeVar

from tqdm import tqdm

from steadysight.data.sample import Sample
from steadysight.deploy.backends import BACKENDS
from steadysight.deploy.detector import DEFAULT_MAX_POINTS, Detector
from steadysight.scene.errors import InputError

Outcome = TypeVar("Outcome")


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"error: {error.filename2 or error.filename}: {error.strerror}"
    return f"error: {error}"


def each_frame(
    samples: Sequence[Sample], work: Callable[[Sample], Outcome]
) -> tuple[list[Outcome], list[str]]:
    """Returns the outcomes, and the names of the frames that failed. Each fault is told once."""
    outcomes, failed, told = [], [], set()
    for sample in tqdm(samples, unit="frame", leave=False, disable=None):
        try:
            outcomes.append(work(sample))
        except (InputError, OSError) as error:
            failed.append(sample.name)
            if (message := describe(error)) not in told:
                told.add(message)
                tqdm.write(message, sys.stderr)
    return outcomes, failed


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--split", help="image sets, sequences or drives, with commas between")
    parser.add_argument("--model", type=Path, help="an exported file (default: the shipped model)")
    parser.add_argument("--backend", default="auto", choices=("auto", *BACKENDS))
    add_capacity_option(parser)
    parser.add_argument("--threads", type=int, help="CPU threads (default: one to a core)")
    parser.add_argument(
        "--seed", type=seed, default=0, help='a number, or "secret" for a fresh one each frame'
    )


def add_capacity_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-points",
        type=int,
        default=DEFAULT_MAX_POINTS,
        metavar="N",
        help="the longest scan that a GPU has room for (default: %(default)s)",
    )


def detector_from(
    options: argparse.Namespace, min_score: float, member: str | None = None
) -> Detector:
    detector = Detector(
        options.model,
        options.backend,
        options.threads,
        min_score,
        member,
        options.seed,
        options.max_points,
    )
    print(f"back end: {detector.backend}, {detector.precision}, on {detector.device}")
    return detector


def seed(text: str) -> int | Literal["secret"]:
    return "secret" if text == "secret" else int(text)


def add_range_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--range",
        type=float,
        nargs=4,
        metavar=("X_MIN", "X_MAX", "Y_MIN", "Y_MAX"),
        help="metres from the sensor (the shipped model's: 0 70 -40 40)",
    )
