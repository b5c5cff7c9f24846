"""Judging the KITTI result files that come back from a detector that was run elsewhere."""

from pathlib import Path

from steadysight.attacks.goals import Findings
from steadysight.audit.jobs import TrialJob
from steadysight.audit.plan import Plan
from steadysight.audit.records import Record, column
from steadysight.data.kitti_labels import read_results
from steadysight.scene.errors import InputError


def judged(plan: Plan, job: TrialJob, record: Record, results: Path, cut: float) -> Record:
    attack, trial = plan.attack(job.attack), job.trial(plan)
    calibration, answers = trial.scene.sample.calibration(), []
    for name in record["ids"]:
        if not (path := results / f"{name}.txt").is_file():
            raise InputError(
                f"{results}: result files are missing; a frame with no boxes needs an empty one"
            )
        objects = read_results(path)
        answers.append(Findings(objects.lidar_boxes(calibration), objects.names, objects.scores))
    count = 1 + len(attack.budgets)
    entry = column(attack, trial, cut, answers[0], answers[1:count], answers[count:])
    return {**record, "columns": {"detector": entry}}
