"""Searching the closed loop for failures. Each finished run is on disk, so a rerun carries on."""

import hashlib
import sys
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from steadysight.audit.report import write_page
from steadysight.audit.runners import Runner
from steadysight.defences.switches import Defences
from steadysight.deploy import shipped
from steadysight.deploy.checkpoint import load_checkpoint
from steadysight.deploy.detector import Detector
from steadysight.deploy.export import export
from steadysight.metrics.rates import rate_of
from steadysight.safety.cases import FORMAT_VERSION, Case, animate
from steadysight.safety.closed_loop import Driver, drive
from steadysight.safety.error_bounds import ErrorBounds, check_alpha
from steadysight.safety.scenarios import SETTINGS, Scenario
from steadysight.safety.search import next_batch
from steadysight.scene.errors import InputError
from steadysight.scene.files import write_json
from steadysight.training.networks import claim_folder

_MAX_RUNS, _EMBEDDED = 100_000, 6


@dataclass(frozen=True)
class Search:
    runs: int = 40
    guided: bool = True
    against: tuple[str, ...] = ("defended",)
    kinds: tuple[str, ...] = tuple(SETTINGS)
    alpha: float = 0.1
    seed: int = 0
    checkpoint: str | None = None
    bounds: str | None = None
    animated: bool = True

    def __post_init__(self) -> None:
        check_alpha(self.alpha)
        if not (1 <= self.runs <= _MAX_RUNS and self.seed >= 0):
            raise InputError(f"choose 1 to {_MAX_RUNS:,} runs, and a seed of 0 or more")
        if strays := [kind for kind in self.kinds if kind not in SETTINGS]:
            raise InputError(f"unknown scenario {strays[0]!r}; choose from {', '.join(SETTINGS)}")

    def alpha_of(self, subject: str) -> float:
        return self.alpha if subject == "defended" else 1.0


def model_for(search: Search, subject: str, folder: Path) -> Path:
    if subject == "defended" and search.checkpoint is None:
        return shipped.MODEL
    if not (path := folder / "work" / f"{subject}.onnx").exists():
        model = load_checkpoint(Path(search.checkpoint or shipped.CHECKPOINT))
        model.defences = Defences() if subject == "defended" else Defences.none()
        export(model, path)
    return path


@lru_cache(2)
def _detector(path: Path, stamp: int) -> Detector:
    return Detector(path, "cpu", 1)  # on one thread, so that a case replays exactly


def driver_for(search: Search, model: Path, alpha: float) -> Driver:
    return Driver(
        ErrorBounds.read(search.bounds), _detector(model, model.stat().st_mtime_ns), alpha
    )


def _perform(search: Search, subject: str, model: Path, job: tuple[Path, Scenario]) -> None:
    torch.set_num_threads(1)
    (path, scenario), driver = job, driver_for(search, model, search.alpha_of(subject))
    outcome = drive(scenario, driver)
    if outcome.failed and search.animated:
        animate(scenario, driver, path.with_suffix(".gif"))
    Case(
        scenario, subject, driver.alpha, outcome, drive(scenario, Driver(driver.bounds)).distance_m
    ).write(path)


def falsify(search: Search, folder: Path, runner: Runner) -> dict[str, Any]:
    """Writes every run to cases/, and falsify.json and report.html."""
    folder, bounds = folder.resolve(), ErrorBounds.read(search.bounds)
    if not (folder / "config.json").exists() and any(
        (folder / n).exists() for n in ("cases", "work", "report.html")
    ):
        raise InputError(f"{folder} holds other results; choose another --out")
    weights = hashlib.sha256(Path(search.checkpoint or shipped.CHECKPOINT).read_bytes()).hexdigest()
    claim_folder(folder, {**asdict(search), "weights": weights, "error_bounds": asdict(bounds)})
    perfect, subjects = Driver(bounds), {}
    for subject in search.against:
        cases: dict[Path, Case] = {}
        work = partial(_perform, search, subject, model_for(search, subject, folder))
        with tqdm(
            desc=subject,
            total=search.runs,
            leave=False,
            mininterval=0.5 if sys.stderr.isatty() else 30,
        ) as bar:
            while batch := next_batch(
                [(case.scenario, case.outcome.margin) for case in cases.values()],
                search.runs,
                search.guided,
                search.kinds,
                lambda scenario: not drive(scenario, perfect).collided,
                search.seed,
            ):
                jobs = [
                    (folder / "cases" / f"{subject}-{n:04}.json", s)
                    for n, s in enumerate(batch, len(cases))
                ]
                for _ in runner(work, [job for job in jobs if not job[0].exists()]):
                    bar.update()
                cases |= {path: Case.read(path) for path, _ in jobs}
        subjects[subject] = _summary(cases)
    document = {"format_version": FORMAT_VERSION, "runs": search.runs, "guided": search.guided}
    document |= {"alpha": search.alpha, "caveat": bounds.caveat(search.alpha), "subjects": subjects}  # type: ignore[dict-item]
    films = {s: sorted(folder.glob(f"cases/{s}-*.gif"))[:_EMBEDDED] for s in subjects}
    write_page(folder, "falsify.html", **document, films=films)
    write_json(folder / "falsify.json", document)
    return document


def _summary(cases: dict[Path, Case]) -> dict[str, Any]:
    outcomes, names = [case.outcome for case in cases.values()], [path.name for path in cases]
    return {
        **{
            key: rate_of([getattr(each, key) for each in outcomes], names)
            for key in ("collided", "needless", "for_solid_ghost")
        },
        "distance_share": sum(each.distance_m for each in outcomes)
        / sum(c.perfect_m for c in cases.values()),
        "least_margin": min(each.margin for each in outcomes),
        "failures": [
            {"file": f"cases/{path.name}", **asdict(case.scenario), **asdict(case.outcome)}
            for path, case in cases.items()
            if case.outcome.failed
        ],
    }


def format_summary(document: dict[str, Any]) -> str:
    lines = ["              runs  collisions  needless braking  for a solid ghost  distance"]
    for name, row in document["subjects"].items():
        counts = (row[key]["count"] for key in ("collided", "needless", "for_solid_ghost"))
        lines.append(
            "{:12}{:6}{:12}{:18}{:19}{:10.0%}".format(
                name, document["runs"], *counts, row["distance_share"]
            )
        )
    return "\n".join(lines)
