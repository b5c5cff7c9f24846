"""From the records of trials to rates, curves and AP."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any

from steadysight.attacks.catalogue import Attack, Universal
from steadysight.attacks.goals import Verdict
from steadysight.attacks.harness import harm
from steadysight.attacks.trials import CAR, RANGE_BANDS_M
from steadysight.audit.records import Record, objects_of
from steadysight.data.sample import Sample
from steadysight.metrics.average_precision import kitti_ap, mean_ap
from steadysight.metrics.matching import Contest, Corpus
from steadysight.metrics.rates import Rate, rate_of

_KITTI_CAR_IOU = 0.7


def verdicts_of(attack: Attack, record: Record, name: str) -> list[Verdict]:
    """For each budget, the worst so far. The defended graph also answers for the blind attack."""

    def worse(*verdicts: Verdict) -> Verdict:
        return max(verdicts, key=lambda verdict: harm(verdict, record["appear"]))

    columns = record["columns"]
    sources = [name, *(["blind"] if name == "defended" and "blind" in columns else [])]
    rows = [[Verdict(**each) for each in columns[source]["attacked"]] for source in sources]
    verdicts = [worse(*at_budget) for at_budget in zip(*rows, strict=True)]
    # One object serves every trial, so a smaller one may not stand in for it.
    return verdicts if isinstance(attack.method, Universal) else list(accumulate(verdicts, worse))


def summarise(
    attack: Attack, records: Sequence[Record], samples: Mapping[str, Sample]
) -> dict[str, Any]:
    names = dict.fromkeys(name for record in records for name in record["columns"])
    return {
        "summary": attack.summary,
        "unit": attack.unit,
        "budgets": list(attack.budgets),
        "columns": {name: _column(attack, records, name, samples) for name in names},
        "without": _ablations(attack, [record for record in records if "without" in record]),
    }


def _fair(records: Sequence[Record], name: str) -> list[Record]:
    return [record for record in records if record["columns"].get(name, {}).get("fair")]


def _rate(records: Sequence[Record], flag: Callable[[Record], bool]) -> Rate:
    return rate_of([flag(record) for record in records], [record["drive"] for record in records])


def _rates(
    records: Sequence[Record], name: str, verdict: Callable[[Record], Verdict]
) -> dict[str, Rate]:
    rates = {
        "success": _rate(records, lambda r: verdict(r).success),
        "flagged": _rate(records, lambda r: verdict(r).flagged),
    }
    if records and not records[0]["appear"] and not records[0]["columns"][name]["flat"]:
        rates["silent"] = _rate(records, lambda r: verdict(r).silent)
        if records[0]["label"]:
            exact = [r for r in records if r["columns"][name]["clean"]["iou"] >= _KITTI_CAR_IOU]
            rates["missed"] = _rate(exact, lambda r: verdict(r).iou < _KITTI_CAR_IOU)
    return rates


def _column(
    attack: Attack, records: Sequence[Record], name: str, samples: Mapping[str, Sample]
) -> dict[str, Any]:
    fair = _fair(records, name)

    def at(index: int) -> dict[str, Any]:
        row: dict[str, Any] = {"budget": attack.budgets[index]}
        row |= _rates(fair, name, lambda r: verdicts_of(attack, r, name)[index])
        if fair and fair[0]["columns"][name]["controls"]:
            row["control"] = _rates(
                fair, name, lambda r: Verdict(**r["columns"][name]["controls"][index])
            )
        return row

    column: dict[str, Any] = {
        "curve": [at(index) for index in range(len(attack.budgets))],
        "by_range": {},
    }
    for low_m, high_m in ((0.0, RANGE_BANDS_M[0][1]), *RANGE_BANDS_M[1:]):
        band = [record for record in fair if low_m < record["range_m"] <= high_m]
        column["by_range"][f"{low_m:g}-{high_m:g} m"] = _rate(
            band, lambda r: verdicts_of(attack, r, name)[-1].success
        )
    if attack.ruins_frame:
        column["ap"] = _ap([r for r in records if name in r["columns"]], name, samples)
    return column


def _ap(records: Sequence[Record], name: str, samples: Mapping[str, Sample]) -> dict[str, Any]:
    """Of cars, over the attacked frames: clean, and then at each budget."""
    frames = [samples[record["frame"]] for record in records]
    labels, flat = [sample.labels() for sample in frames], records[0]["columns"][name]["flat"]
    values = []
    for entries in zip(*(record["columns"][name]["boxes"] for record in records), strict=True):
        corpus = Corpus(
            labels, [objects_of(e, s, flat) for e, s in zip(entries, frames, strict=True)]
        )
        contest = Contest(corpus, CAR, "moderate", "2d", 0.5)
        values.append(
            kitti_ap(contest)[0] if flat else mean_ap(corpus, CAR, ["all"] * len(frames))[0]
        )
    return {
        "metric": "2D AP at IoU 0.5" if flat else "3D mean AP",
        "objects": int(contest.required.sum()),
        "clean": values[0],
        "attacked": values[1:],
    }


def _ablations(attack: Attack, records: Sequence[Record]) -> dict[str, dict[str, Rate]]:
    """On the same trials: the whole graph, under "nothing", and then less each defence."""
    if not (fair := _fair(records, "defended")):
        return {}

    def without(defence: str) -> dict[str, Rate]:
        return _rates(fair, "defended", lambda r: Verdict(**r["without"][defence]))

    whole = _rates(fair, "defended", lambda r: verdicts_of(attack, r, "defended")[-1])
    return {"nothing": whole, **{defence: without(defence) for defence in fair[0]["without"]}}


class WorstCases:
    """For each trial, whether any of the attacks that share its target won."""

    def __init__(self) -> None:
        self._won: dict[tuple[str, str], dict[tuple[str, int], tuple[str, bool, bool]]] = (
            defaultdict(dict)
        )
        self._attacks: dict[str, list[str]] = defaultdict(list)

    def add(self, name: str, attack: Attack, records: Sequence[Record]) -> None:
        for record in records:
            for subject, column in record["columns"].items():
                if subject == "blind" or not column["fair"]:
                    continue
                goal = attack.pick.__name__.replace("_", " ")
                family = (
                    f"{'conjure' if record['appear'] else 'hide'}: {goal}"
                    + " (2D)" * column["flat"]
                )
                verdict, key = (
                    verdicts_of(attack, record, subject)[-1],
                    (record["frame"], record["trial"]),
                )
                _, success, silent = self._won[family, subject].get(key, ("", False, False))
                self._won[family, subject][key] = (
                    record["drive"],
                    success or verdict.success,
                    silent or verdict.silent,
                )
                self._attacks[family] += [name] * (name not in self._attacks[family])

    def summary(self) -> dict[str, Any]:
        families: dict[str, Any] = {
            key: {"attacks": names, "columns": {}} for key, names in self._attacks.items()
        }
        for (family, subject), won in self._won.items():
            drives, success, silent = zip(*won.values(), strict=True)
            rates = families[family]["columns"][subject] = {"success": rate_of(success, drives)}
            if family.startswith("hide") and not family.endswith("(2D)"):
                rates["silent"] = rate_of(silent, drives)
        return families
