"""The pieces of work that an audit is cut into. Each depends on its arguments alone.

A job returns files for the audit's folder, and writes nothing itself.
"""

import json
import traceback
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load, save
from torch import Tensor

from steadysight.attacks import harness
from steadysight.attacks.attempt import Attempt
from steadysight.attacks.catalogue import Attack, Universal
from steadysight.attacks.harness import Outcome
from steadysight.attacks.trials import Trial, trial_numbered
from steadysight.audit import exhibits, records
from steadysight.audit.conditions import ConditionJob
from steadysight.audit.frames import frames_of
from steadysight.audit.plan import FORMAT_VERSION, Plan
from steadysight.audit.subjects import Subjects
from steadysight.data.kitti_writer import kitti_files
from steadysight.data.sample import Sample
from steadysight.scene.errors import InputError

_ABLATED_TRIALS = 10
_PICTURED_TRIALS = 3


class Done(NamedTuple):
    job: "Job"
    files: dict[str, bytes]  # the job's own file is last, so that it marks the others as written
    error: str | None = None


class FitJob(NamedTuple):
    attack: str
    subject: str
    budget: float

    @property
    def name(self) -> str:
        return f"{self.attack}-{self.subject}-{self.budget:g}"

    @property
    def path(self) -> str:
        return f"work/designs/{self.name}.safetensors"

    def files(self, subjects: Subjects, folder: Path) -> dict[str, bytes]:
        attack = subjects.plan.attack(self.attack)
        assert isinstance(attack.method, Universal)
        attacker = subjects.attacker(self.subject, attack)
        design = harness.fit(attack, attacker, frames_of(subjects.plan).fit, self.budget)
        shown = exhibits.design_files(attack.method, attacker, self.budget, design)
        files = {f"designs/{self.name}{suffix}": content for suffix, content in shown.items()}
        return {
            **files,
            self.path: save({"design": design}, {"format_version": str(FORMAT_VERSION)}),
        }


class TrialJob(NamedTuple):
    attack: str
    number: int  # of the trial
    rank: int  # among this attack's trials
    first_id: int  # of the frames that it writes for a detector that is run elsewhere

    @property
    def name(self) -> str:
        return f"{self.attack}, trial {self.number}"

    @property
    def path(self) -> str:
        return f"work/trials/{self.attack}/{self.number:06}.json"

    def trial(self, plan: Plan) -> Trial:
        attack = plan.attack(self.attack)
        samples = samples_for(plan, attack)
        trial = trial_numbered(samples, self.number, attack.pick, attack.changes_image, plan.seed)
        if trial is None:
            raise InputError(f"{plan.dataset}: the frames have changed since the audit began")
        return trial

    def files(self, subjects: Subjects, folder: Path) -> dict[str, bytes]:
        plan = subjects.plan
        attack, trial = plan.attack(self.attack), self.trial(plan)
        attempts = {
            name: Attempt(subjects.attacker(name, attack), trial) for name in subjects.names
        }
        designs = {name: self._designs(attack, name, folder) for name in subjects.names}
        if plan.by_folder:
            return self._for_folder(attack, attempts["undefended"], designs["undefended"])

        outcomes = {
            name: harness.run_trial(attack, a, designs[name]) for name, a in attempts.items()
        }
        record, files = records.new_record(trial), {}
        for name, outcome in outcomes.items():
            record["columns"][name] = records.column(
                attack, trial, plan.min_score, outcome.clean, outcome.findings, outcome.controls
            )
        if "defended" in outcomes and outcomes["defended"].frames:
            self._replay(subjects, attack, outcomes, record)
        for name, outcome in outcomes.items():
            if self.rank < _PICTURED_TRIALS and outcome.frames:
                for when, picture in exhibits.before_and_after(outcome).items():
                    files[f"pictures/{self.attack}-{self.number}-{name}-{when}.jpg"] = picture
        return {**files, self.path: json.dumps(record).encode()}

    def _designs(self, attack: Attack, subject: str, folder: Path) -> list[Tensor]:
        jobs = fit_jobs(self.attack, attack, [subject])
        return [load((folder / job.path).read_bytes())["design"] for job in jobs]

    def _replay(
        self,
        subjects: Subjects,
        attack: Attack,
        outcomes: dict[str, Outcome],
        record: records.Record,
    ) -> None:
        """Blind frames on the defended graph; and all frames on it, less one defence at a time."""
        defended, cut = outcomes["defended"], subjects.plan.min_score
        trial, victim = defended.attempt.trial, defended.attempt.attacker.victim
        if (plain := outcomes.get("undefended")) and plain.frames:
            answers = {id(frame): victim.findings(frame) for frame in set(plain.frames)}
            blind = [answers[id(frame)] for frame in plain.frames]
            record["columns"]["blind"] = records.column(attack, trial, cut, defended.clean, blind)
        frames = [outcome.frames[-1] for outcome in outcomes.values() if outcome.frames]
        for defence in subjects.ablations(attack) if self.rank < _ABLATED_TRIALS else []:
            lesser = subjects.victim(f"without-{defence}", attack.member)
            verdicts = [trial.goal.judge(lesser.findings(frame), cut) for frame in frames]
            worst = max(verdicts, key=lambda verdict: harness.harm(verdict, trial.goal.appear))
            record.setdefault("without", {})[defence] = worst._asdict()

    def _for_folder(
        self, attack: Attack, attempt: Attempt, designs: list[Tensor]
    ) -> dict[str, bytes]:
        """The clean frame, one for each budget, and then any controls, under consecutive ids."""
        frames = [attempt.frame]
        frames += [
            harness.attacked(attack, attempt, budget, designs[index] if designs else None)
            for index, budget in enumerate(attack.budgets)
        ]
        frames += [harness.attacked(attack, attempt, b) for b in attack.budgets[: len(designs)]]
        ids = [f"{self.first_id + index:06}" for index in range(len(frames))]
        labels = attempt.trial.scene.sample.labels()
        files = {
            f"kitti/training/{path}": content
            for name, frame in zip(ids, frames, strict=True)
            for path, content in kitti_files(name, frame, labels).items()
        }
        return {
            **files,
            self.path: json.dumps({**records.new_record(attempt.trial), "ids": ids}).encode(),
        }


Job = FitJob | TrialJob | ConditionJob


def fit_jobs(name: str, attack: Attack, subjects: Sequence[str]) -> list[FitJob]:
    budgets = attack.budgets if isinstance(attack.method, Universal) else ()
    return [FitJob(name, subject, budget) for subject in subjects for budget in budgets]


def samples_for(plan: Plan, attack: Attack) -> list[Sample]:
    frames = frames_of(plan)
    return frames.unseen if isinstance(attack.method, Universal) else frames.judged


@lru_cache(1)
def subjects_of(plan: Plan, folder: Path, run: str) -> Subjects:
    """Kept from job to job. `run` tells two audits of one folder apart in a long-lived worker."""
    return Subjects(plan, folder / "work" / "models")


def perform(plan: Plan, folder: Path, run: str, job: Job) -> Done:
    torch.set_num_threads(1)  # sums, and so results, would differ with the machine's cores
    try:
        return Done(job, job.files(subjects_of(plan, folder, run), folder))
    except (InputError, OSError) as error:
        return Done(job, {}, str(error))
    except (
        Exception
    ) as error:  # from the attack or the user's detector: it must not pass as a result
        where = traceback.extract_tb(error.__traceback__)[-1]
        return Done(
            job, {}, f"{type(error).__name__}: {error} ({Path(where.filename).name}:{where.lineno})"
        )
