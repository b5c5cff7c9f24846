"""Thresholds that turn an audit into a pass or a fail."""

from pathlib import Path
from typing import Any, TypeAlias

from steadysight.audit.plan import Plan
from steadysight.scene.errors import InputError
from steadysight.scene.files import read_json

Thresholds: TypeAlias = dict[str, dict[str, float]]
_MEASURES = ("success", "silent", "missed")
_OF_CONDITIONS = ("mean_ap_lost", "worst_ap_lost")


def read_thresholds(path: Path, plan: Plan) -> Thresholds:
    """A misspelt name is refused, since it would make a gate that cannot fail."""
    thresholds = read_json(path)
    example = 'expected, for instance, {"spoof": {"success": 0.1}}'
    if not isinstance(thresholds, dict) or not thresholds:
        raise InputError(f"{path}: {example}")
    for attack, limits in thresholds.items():
        if attack not in (known := (*plan.attacks, *["conditions"] * plan.conditions)):
            raise InputError(
                f"{path}: this audit runs no attack {attack!r}, only {', '.join(known)}"
            )
        if not isinstance(limits, dict) or not limits:
            raise InputError(f"{path}: {attack} has no thresholds; {example}")
        for measure, limit in limits.items():
            if measure not in (measures := _OF_CONDITIONS if attack == "conditions" else _MEASURES):
                raise InputError(f"{path}: {attack}: {measure!r} is none of {', '.join(measures)}")
            if type(limit) not in (int, float) or not 0 <= limit <= 1:
                raise InputError(
                    f"{path}: {attack}: {measure} must be a number from 0 to 1, not {limit!r}"
                )
    return thresholds


def check(
    thresholds: Thresholds, attacks: dict[str, Any], conditions: dict[str, Any] | None, subject: str
) -> list[dict[str, Any]]:
    """At the budget where each rate is highest. What was not measured has not passed."""
    checks = []
    for attack, limits in thresholds.items():
        curve = attacks.get(attack, {}).get("columns", {}).get(subject, {}).get("curve", [])
        for measure, limit in limits.items():
            rates = [row[measure]["rate"] for row in curve if row.get(measure, {}).get("of")]
            kept = (conditions or {}).get("retention", {})
            if attack == "conditions" and kept.get("clean_ap"):
                shares = [kept] if measure == "mean_ap_lost" else kept["kinds"].values()
                rates = [1 - share["retained"] for share in shares]
            rate = max(rates, default=None)
            passed = rate is not None and rate <= limit
            checks.append(
                {
                    "attack": attack,
                    "measure": measure,
                    "limit": limit,
                    "rate": rate,
                    "passed": passed,
                }
            )
    return checks
