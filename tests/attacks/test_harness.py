from dataclasses import replace

import numpy as np
import pytest
import torch

from steadysight import InputError
from steadysight.attacks import harness
from steadysight.attacks.attempt import Attacker
from steadysight.attacks.budgets import BudgetError
from steadysight.attacks.catalogue import ATTACKS, Universal
from steadysight.attacks.crowding import FASTEST, MAX_NUDGE_M, nudges
from steadysight.attacks.goals import Findings
from steadysight.attacks.smooth_checks import ray_leeway
from steadysight.attacks.surrogates import surrogate
from steadysight.attacks.trials import ghost_car
from steadysight.attacks.victims import Function
from steadysight.defences.range_image import RangeImage
from steadysight.lidar.neighbourhoods import rank_points
from steadysight.lidar.scan import Scan
from steadysight.scene.boxes import points_inside


def ghost(scene, band=1):
    return ghost_car(scene, band, np.random.default_rng(0))


def margin(made, frame):
    with torch.no_grad():
        return made.margins(torch.tensor(frame.points), torch.tensor(frame.image).float(), 0).item()


@pytest.mark.parametrize("name", ATTACKS)
def test_every_attack_changes_the_frame_within_its_budget(name, demo, defended):
    attack = replace(ATTACKS[name], trials=1, budgets=ATTACKS[name].budgets[-1:])
    victim = replace(defended, member="camera" if attack.member == "camera" else None)
    attacker = Attacker(victim, 0.02, surrogates=(surrogate(),))
    (outcome,) = harness.run_attack(attack, attacker, [demo], [demo])
    clean, attacked = outcome.attempt.frame, outcome.frames[0]
    same = np.array_equal(clean.points, attacked.points) and (clean.image == attacked.image).all()
    assert not same or name.startswith(("cw", "zoo"))  # two steps may round to nothing
    assert len(outcome.controls) == isinstance(attack.method, Universal)


@pytest.mark.parametrize(
    ("name", "budget"),
    [
        ("spoof", 50),
        ("removal", 3),
        ("shift", 4),
        ("trajectory", 2),
        ("pgd", 4),
        ("both", 4),
        ("one-pixel", 2),
    ],
)
def test_the_harness_catches_an_attack_that_overspends(name, budget, attempt, undefended, scene):
    attack = ATTACKS[name]
    cheat = replace(attack, method=lambda made, allowed: attack.method(made, 4 * allowed))
    victim = replace(undefended, member=attack.member)
    with pytest.raises(BudgetError):
        harness.attacked(
            cheat,
            attempt(victim, ghost(scene) if name == "spoof" else None, effort=0.1, enough=99),
            budget,
        )


@pytest.mark.parametrize("fault", ["second return", "off the rays", "removed"])
def test_spoofing_is_held_to_one_return_a_ray(fault, attempt, undefended, frame):
    points = {
        "second return": np.vstack([frame.points, frame.points[:1] * np.float32(0.5)]),
        "off the rays": np.vstack([frame.points, np.float32([[5, 0, 3, 0]])]),
        "removed": frame.points[1:],
    }[fault]
    cheat = replace(ATTACKS["spoof"], method=lambda made, _: replace(made.frame, points=points))
    with pytest.raises(BudgetError):
        harness.attacked(cheat, attempt(undefended), 200)


@pytest.mark.parametrize("member", [None, "lidar", "camera"])
def test_the_stand_in_scores_as_the_exported_file_does(member, attempt, defended, scene):
    victim = replace(defended, member=member, known_seed=True)
    found = victim.findings(scene.frame)
    for goal in scene.cars:
        there = [
            goal.judge(Findings(*(a[[i]] for a in (found.boxes, found.labels, found.scores))), 0)
            for i in range(len(found.scores))
        ]
        score = max(
            s for s, verdict in zip(found.scores, there, strict=True) if not verdict.success
        )
        expected = np.log(score / (1 - score)) - np.log(0.3 / 0.7)
        # It may be lower, where a box is nearer to failing a check than to the cut on scores.
        assert min(expected, 3) - 0.3 < margin(attempt(victim, goal), scene.frame) < expected + 0.3


def test_gradients_reach_points_and_pixels_through_every_defence(attempt, defended):
    made = attempt(defended)
    points, image = made.points.clone().requires_grad_(), (made.pixels * 255).requires_grad_()
    made.margins(points, image, 0).sum().backward()
    assert (points.grad != 0).any(1).sum() > 100 and (image.grad != 0).sum() > 1000


def test_the_ray_check_tells_a_passing_ray_to_stop_sooner(scene):
    xyz = torch.tensor(scene.frame.points[:, :3].T).requires_grad_()
    scan = Scan.levelled(xyz)
    room = ray_leeway(
        torch.tensor(ghost(scene).box)[None].float(), scan, RangeImage(scan, (-90, 90))
    )
    room[0, 0].backward()
    assert room[0, 0] < 0 and (xyz.grad * xyz).sum() < 0


@pytest.mark.parametrize(
    ("name", "budgets"), [("pgd", (1, 4, 32)), ("trajectory", (1, 8, 60)), ("shift", (1, 10, 200))]
)
def test_a_larger_budget_never_does_worse_and_a_huge_one_wins(name, budgets, attempt, undefended):
    attack = ATTACKS[name]
    made = attempt(replace(undefended, member=attack.member), effort=0.7, enough=6)
    frames = [harness.attacked(attack, made, budget) for budget in budgets]
    margins = [max(margin(made, frame), -3) for frame in frames]
    assert margins == sorted(margins, reverse=True) and margins[0] > margins[-1]
    assert made.goal.judge(made.attacker.victim.findings(frames[-1]), 0.3).success


def test_white_box_is_at_least_as_strong_as_queries(attempt, undefended):
    made = [attempt(replace(undefended, member="camera"), effort=0.4) for _ in range(2)]
    white, black = (
        margin(a, harness.attacked(ATTACKS[n], a, 8))
        for n, a in zip(("cw", "zoo"), made, strict=True)
    )
    assert white < min(black, 0)


def test_adaptive_spoofing_gets_further_than_blind(attempt, defended, undefended, scene):
    wins = np.zeros(3, int)
    for seed in range(4):
        goal = ghost_car(scene, 2, np.random.default_rng(seed))
        blind, adaptive = (
            harness.attacked(ATTACKS["spoof"], attempt(victim, goal), 200)
            for victim in (undefended, defended)
        )
        pairs = (undefended, blind), (defended, blind), (defended, adaptive)
        wins += [goal.judge(victim.findings(frame), 0.3).success for victim, frame in pairs]
    assert wins[1] < min(wins[0], wins[2])  # the defences stop the blind attack, and not the other


def test_a_lost_class_is_told_from_nothing_at_all(scene):
    goal, none = scene.cars[0], np.zeros((0, 7))

    def verdict(boxes, labels, others):
        found = Findings(
            np.reshape(boxes, (-1, 7)), np.array(labels, str), np.ones(len(labels)), others
        )
        return goal.judge(found, 0.3)[:2]

    assert verdict(goal.box + np.eye(7)[0], ["Car"], none) == (False, False)
    assert verdict(goal.box, ["Cyclist"], none) == (True, False)
    assert verdict([], [], goal.box[None]) == (True, False)
    assert verdict(goal.box + 20, ["Car"], none) == (True, True)


@pytest.mark.parametrize(
    "answer",
    [
        None,
        (np.zeros((2, 6)), ["Car"] * 2, [1, 1]),
        (np.zeros((1, 7)), [0], [1]),
        (np.full((1, 7), np.nan), ["Car"], [1]),
        {"boxes": np.zeros((1, 7)), "labels": ["Car"], "scores": [80]},
    ],
)
def test_a_malformed_answer_is_an_error(answer, frame):
    with pytest.raises(InputError):
        Function(lambda _: answer).findings(frame)


def test_only_a_known_seed_lets_centimetre_shifts_choose_the_refiners_points(scene):
    xyz = torch.tensor(
        scene.frame.points[points_inside(scene.frame.points[:, :3], scene.cars[1].box), :3]
    )
    wanted, key = torch.arange(len(xyz)) < 128, torch.tensor([0.2, 0.5, 0.9])
    moved = xyz + nudges(xyz, torch.tensor(FASTEST), wanted, MAX_NUDGE_M, key)
    taken = [
        wanted[rank_points(moved.T, torch.ones(len(xyz)), each).argsort()[:128]].float().mean()
        for each in (key, 1 - key)
    ]
    assert taken[0] > 0.95 and taken[1] < 0.4
