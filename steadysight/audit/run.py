"""An audit from start to finish. Each finished job is on disk, so a rerun carries on from there."""

import sys
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from tqdm import tqdm

from steadysight.attacks.catalogue import Attack, Universal
from steadysight.attacks.trials import Picker, trial_numbered, trial_numbers
from steadysight.audit import gate
from steadysight.audit.conditions import (
    CLEAN,
    ConditionJob,
    condition_samples,
    consistency,
    retention,
)
from steadysight.audit.coverage import coverage
from steadysight.audit.folder import claim
from steadysight.audit.frames import frames_of
from steadysight.audit.jobs import Job, TrialJob, fit_jobs, perform, samples_for, subjects_of
from steadysight.audit.plan import FORMAT_VERSION, Plan
from steadysight.audit.records import Record
from steadysight.audit.report import write_report
from steadysight.audit.returned import judged
from steadysight.audit.runners import Runner, on_ray, on_threads
from steadysight.audit.summary import WorstCases, summarise
from steadysight.corruptions.catalogue import CORRUPTIONS
from steadysight.scene.errors import InputError
from steadysight.scene.files import read_json, write_atomically, write_files, write_json


class Audit:
    def __init__(self, plan: Plan, folder: Path) -> None:
        self.plan, self.folder, self._run = plan, folder.resolve(), uuid4().hex
        self.subjects = subjects_of(plan, self.folder, self._run)
        self.errors: dict[str, list[str]] = {}  # what went wrong, and where
        self.skipped: dict[str, str] = {}
        self._has_target = cache(self._find_target)
        self._labelled = _has_labels(plan)
        claim(plan, self.folder)
        self.subjects.prepare()
        self._trial_jobs = list(self._find_jobs())
        numbers = range(len(condition_samples(plan)))
        self._condition_jobs = [
            ConditionJob(kind, n) for kind in (CLEAN, *CORRUPTIONS) for n in numbers
        ]
        if plan.conditions and plan.by_folder:
            self.skipped["conditions"] = (
                "it would write 85 copies of each frame; see simulate --corruption"
            )

    def attack(self, ray_address: str | None = None) -> None:
        names = [name for name in self.plan.attacks if name not in self.skipped]
        fits = [
            job
            for name in names
            for job in fit_jobs(name, self.plan.attack(name), self.subjects.names)
        ]
        # Another detector may not be safe to call from two threads.
        local = on_threads(1) if self.plan.detector else on_threads()
        with on_ray(ray_address) if ray_address else local as runner:
            self._perform(runner, fits, "fitting")
            unfitted = {job.attack for job in fits if not (self.folder / job.path).exists()}
            self._perform(
                runner, [j for j in self._trial_jobs if j.attack not in unfitted], "attacking"
            )
            self._perform(runner, self._condition_jobs, "corrupting")
        if self.plan.by_folder:
            ids = [
                name
                for job in self._finished()
                for name in read_json(self.folder / job.path)["ids"]
            ]
            write_atomically(
                self.folder / "kitti" / "ImageSets" / "val.txt",
                "".join(f"{name}\n" for name in ids),
            )

    def report(
        self,
        thresholds: gate.Thresholds | None = None,
        results: Path | None = None,
        cut: float = 0.3,
    ) -> dict[str, Any]:
        """Writes audit.json and report.html.

        `results` holds the answers to a written folder, and `cut` is their least score.
        """
        plan, worst, attacks = self.plan, WorstCases(), {}
        samples = {sample.name: sample for sample in frames_of(plan).judged}
        subject = self.subjects.main
        cars: dict[str, list[int]] = {}
        for name in tqdm(plan.attacks, "scoring", leave=False, disable=None):
            records = list(self._records(name, results, cut))
            cars |= {
                r["frame"]: r["columns"][subject]["cars"] for r in records if r["frame"] not in cars
            }
            if records:
                attacks[name] = summarise(plan.attack(name), records, samples)
                worst.add(name, plan.attack(name), records)
        found, labelled = (sum(counts[index] for counts in cars.values()) for index in (0, 1))
        conditions = self._conditions()
        # A detector that reports nothing accepts no ghost, and must not pass for that.
        sound = not self.errors and (found or not labelled)
        document = {
            "format_version": FORMAT_VERSION,
            "dataset": Path(plan.dataset).name,
            "split": plan.split,
            "frames": len(samples),
            "quick": plan.quick,
            "subject": subject,
            "source": _source(plan),
            "clean_cars": {"count": found, "of": labelled},
            "attacks": attacks,
            "conditions": conditions,
            "worst": worst.summary(),
            "skipped": self.skipped,
            "errors": {message: sorted(self.errors[message]) for message in sorted(self.errors)},
            "gate": gate.check(
                thresholds or {}, *((attacks, conditions) if sound else ({}, None)), subject
            ),
        }
        write_report(self.folder, document)
        write_json(self.folder / "audit.json", document)
        return document

    def _conditions(self) -> dict[str, Any] | None:
        broken = {
            job.number for job in self._condition_jobs if not (self.folder / job.path).exists()
        }
        whole = {
            n: sample for n, sample in enumerate(condition_samples(self.plan)) if n not in broken
        }
        if not whole:
            return None

        def answers(kind: str) -> list[list[Record]]:
            return [read_json(self.folder / ConditionJob(kind, number).path) for number in whole]

        given = (self.plan, list(whole.values()), answers)
        summary = {"frames": len(whole), "consistency": consistency(*given)}
        if self._labelled:
            classes = self.subjects.victim(self.subjects.main).classes
            summary |= {"retention": retention(*given), "coverage": coverage(*given, classes)}
        return summary

    def _finished(self) -> list[TrialJob]:
        return [job for job in self._trial_jobs if (self.folder / job.path).exists()]

    def _records(self, name: str, results: Path | None, cut: float) -> Iterator[Record]:
        for job in (job for job in self._trial_jobs if job.attack == name):
            try:
                record = read_json(self.folder / job.path)
                yield record if results is None else judged(self.plan, job, record, results, cut)
            except (InputError, OSError) as error:
                if (self.folder / job.path).exists():
                    self._fail(str(error), job.name)
                elif not self.errors:
                    self._fail("the audit is unfinished; run it again", job.name)

    def _perform(self, runner: Runner, jobs: Sequence[Job], title: str) -> None:
        left = [job for job in jobs if not (self.folder / job.path).exists()]
        results = runner(partial(perform, self.plan, self.folder, self._run), left)
        progress = tqdm(
            results,
            title,
            len(jobs),
            initial=len(jobs) - len(left),
            disable=not left,
            mininterval=0.5 if sys.stderr.isatty() else 30,
            leave=False,
        )
        for done in progress:
            write_files(self.folder, done.files)
            if done.error:
                self._fail(done.error, done.job.name)

    def _fail(self, message: str, where: str) -> None:
        if message not in self.errors:
            tqdm.write(f"error: {where}: {message}", sys.stderr)
        self.errors.setdefault(message, []).append(where)

    def _find_jobs(self) -> Iterator[TrialJob]:
        next_id = 0
        for name in tqdm(self.plan.attacks, "choosing targets", leave=False, disable=None):
            attack = self.plan.attack(name)
            if reason := self._reason_to_skip(attack):
                self.skipped[name] = reason
                continue
            universal = isinstance(attack.method, Universal)
            samples = samples_for(self.plan, attack)
            numbers = trial_numbers(
                len(samples),
                attack.trials,
                partial(self._has_target, attack.pick, attack.changes_image, universal),
            )
            for rank, number in enumerate(numbers):
                yield TrialJob(name, number, rank, next_id)
                next_id += 1 + len(attack.budgets) * (1 + universal)
            if not numbers:
                self.skipped[name] = (
                    "no frame has a target for it" + " and an image" * attack.changes_image
                )

    def _find_target(self, pick: Picker, needs_image: bool, universal: bool, number: int) -> bool:
        frames = frames_of(self.plan)
        samples = frames.unseen if universal else frames.judged
        try:
            return trial_numbered(samples, number, pick, needs_image, self.plan.seed) is not None
        except (InputError, OSError) as error:
            self._fail(str(error), f"frame {samples[number % len(samples)].name}")
            return False

    def _reason_to_skip(self, attack: Attack) -> str | None:
        if self.plan.by_folder and attack.needs_answers:
            return "it needs the detector's answers as it works"
        if (
            attack.needs_gradient
            and not self.subjects.victim(self.subjects.names[0]).differentiable
        ):
            return "it needs gradients, which this detector does not offer"
        if isinstance(attack.method, Universal) and not frames_of(self.plan).fit:
            return "it needs other frames to be fitted on"
        return None


def _has_labels(plan: Plan) -> bool:
    try:
        frames_of(plan).judged[0].labels()
    except (InputError, FileNotFoundError) as error:
        if plan.attacks:
            raise InputError(
                f"attacks need labels, unlike --attacks conditions ({error})"
            ) from None
        return False
    return True


def _source(plan: Plan) -> str:
    if plan.by_folder:
        return "result files, on frames attacked through the shipped model"
    file = plan.checkpoint or plan.model
    return plan.detector or (Path(file).name if file else "the shipped model")
