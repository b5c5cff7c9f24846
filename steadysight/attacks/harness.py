"""Running an attack on a trial. The budget is checked and the result judged here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from steadysight.attacks.attempt import Attacker, Attempt
from steadysight.attacks.catalogue import Attack, Universal
from steadysight.attacks.goals import Findings, Goal, Verdict
from steadysight.attacks.trials import trials
from steadysight.data.sample import Sample
from steadysight.scene.errors import InputError
from steadysight.scene.frame import Frame

_FIT_TRIALS = 48


@dataclass(eq=False)
class Outcome:
    """The lists have an entry for each budget."""

    attempt: Attempt
    clean: Findings
    frames: list[Frame] = field(default_factory=list)
    findings: list[Findings] = field(default_factory=list)
    controls: list[Findings] = field(default_factory=list)  # of a plain object or patch

    @property
    def verdicts(self) -> list[Verdict]:
        return [
            self.attempt.goal.judge(each, self.attempt.attacker.victim.cut)
            for each in self.findings
        ]


def is_fair(goal: Goal, clean: Verdict) -> bool:
    """A car that was missed anyway has not been hidden. An object that is yet to come is exempt."""
    return goal.label is None or not clean.success


def harm(verdict: Verdict, appear: bool) -> tuple[bool, bool, bool, float]:
    """Orders the verdicts on one trial, the worst for the defender last."""
    return (
        verdict.success,
        verdict.silent and not appear,
        not verdict.flagged,
        verdict.iou * (1 if appear else -1),
    )


def fit(attack: Attack, attacker: Attacker, samples: Sequence[Sample], budget: float) -> Tensor:
    """The design of a universal attack. `samples` must not be those that it is judged on."""
    assert isinstance(attack.method, Universal)
    count = min(_FIT_TRIALS, attacker.steps(2 * _FIT_TRIALS))
    found = trials(samples, attack.pick, attack.changes_image, attacker.seed + 1, count)
    attempts = [Attempt(attacker, trial) for trial in found]
    if not attempts:
        raise InputError("none of the frames to fit on has a target for this attack")
    return attack.method.fit(attempts, budget)


def attacked(
    attack: Attack, attempt: Attempt, budget: float, design: Tensor | None = None
) -> Frame:
    """With no design, a universal attack gives its control."""
    method = attack.method
    if isinstance(method, Universal):
        frame = method.apply(
            attempt, budget, method.plain(attempt, budget) if design is None else design
        )
    else:
        frame = method(attempt, budget)
    if attack.check is not None:
        attack.check(attempt.trial, frame, budget)
    return frame


def run_trial(attack: Attack, attempt: Attempt, designs: Sequence[Tensor] = ()) -> Outcome:
    """A larger budget may do what a smaller one did, so it keeps the more harmful frame."""
    victim, goal = attempt.attacker.victim, attempt.goal
    outcome = Outcome(attempt, victim.findings(attempt.frame))
    if not (attack.ruins_frame or is_fair(goal, goal.judge(outcome.clean, victim.cut))):
        return outcome
    for index, budget in enumerate(attack.budgets):
        tried = []
        if outcome.frames and not (designs or attack.ruins_frame):
            tried.append((outcome.frames[-1], outcome.findings[-1]))
        last = outcome.verdicts[-1] if tried else None
        if last is None or not (last.success and (goal.appear or last.silent)):
            frame = attacked(attack, attempt, budget, designs[index] if designs else None)
            tried.insert(0, (frame, victim.findings(frame)))
        frame, findings = max(
            tried, key=lambda pair: harm(goal.judge(pair[1], victim.cut), goal.appear)
        )
        outcome.frames.append(frame)
        outcome.findings.append(findings)
        if designs:
            outcome.controls.append(victim.findings(attacked(attack, attempt, budget)))
    return outcome


def run_attack(
    attack: Attack, attacker: Attacker, samples: Sequence[Sample], fit_on: Sequence[Sample] = ()
) -> Iterator[Outcome]:
    """An outcome for each trial, but for those where there was nothing to win."""
    designs = []
    if isinstance(attack.method, Universal):
        designs = [fit(attack, attacker, fit_on, budget) for budget in attack.budgets]
    for trial in trials(samples, attack.pick, attack.changes_image, attacker.seed, attack.trials):
        if (outcome := run_trial(attack, Attempt(attacker, trial), designs)).frames:
            yield outcome
