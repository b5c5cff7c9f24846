"""What `attack` and `audit` share: their options, and running a plan."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steadysight.scene.errors import InputError

if TYPE_CHECKING:
    from steadysight.audit.plan import Plan

GATE_FAILED = 3


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", type=Path, metavar="DATASET", help="a labelled data set")
    parser.add_argument("--split", help="image sets, sequences or drives, with commas between")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="run again with the same to resume"
    )
    parser.add_argument(
        "--frames", type=int, metavar="N", help="trials of each attack, one to a frame"
    )
    parser.add_argument(
        "--fit-on", metavar="SPLIT", help="frames to fit objects and patches on (default: train)"
    )
    parser.add_argument("--effort", type=float, default=1.0, help="multiplies steps and queries")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--min-score", type=float, default=0.3, metavar="S", help="a box below it is not reported"
    )
    parser.add_argument(
        "--known-seed", action="store_true", help="the attacker knows the detector's seed"
    )
    parser.add_argument(
        "--surrogate",
        type=Path,
        nargs="+",
        default=[],
        metavar="FILE",
        help="checkpoints to make transfer attacks on",
    )
    parser.add_argument(
        "--thresholds",
        type=Path,
        metavar="FILE",
        help=f"JSON limits on rates; exit with {GATE_FAILED} past any",
    )
    parser.add_argument(
        "--ray", nargs="?", const="auto", metavar="ADDRESS", help="run on this Ray cluster"
    )
    subject = parser.add_argument_group(
        "what is attacked (default: the shipped model)"
    ).add_mutually_exclusive_group()
    subject.add_argument("--checkpoint", type=Path, metavar="FILE", help="your own weights")
    subject.add_argument(
        "--model", type=Path, metavar="FILE.onnx", help="an exported file, by queries alone"
    )
    subject.add_argument("--detector", metavar="MODULE:FUNCTION", help="any detector in Python")
    subject.add_argument(
        "--write-frames",
        action="store_true",
        help="write DIR/kitti for a detector that runs elsewhere",
    )
    subject.add_argument(
        "--results",
        type=Path,
        metavar="RESULT_DIR",
        help="score that detector's KITTI result files",
    )


def settings_from(options: argparse.Namespace) -> dict[str, Any]:
    """Paths are made absolute, for workers that start in another folder."""
    return {
        "dataset": str(options.dataset.resolve()),
        "split": options.split,
        "fit_split": options.fit_on,
        "trials": options.frames,
        "effort": options.effort,
        "seed": options.seed,
        "min_score": options.min_score,
        "checkpoint": options.checkpoint and str(options.checkpoint.resolve()),
        "model": options.model and str(options.model.resolve()),
        "detector": options.detector,
        "by_folder": options.write_frames,
        "known_seed": options.known_seed,
        "surrogates": tuple(str(path.resolve()) for path in options.surrogate),
    }


def run_plan(plan: "Plan", options: argparse.Namespace) -> int:
    from steadysight.audit.folder import saved_plan
    from steadysight.audit.gate import read_thresholds
    from steadysight.audit.report import format_table
    from steadysight.audit.run import Audit

    if options.results and not (plan := saved_plan(options.out)).by_folder:
        raise InputError(f"{options.out}: --results scores an audit that --write-frames began")
    if options.write_frames and options.thresholds:
        raise InputError("--thresholds goes with --results, as --write-frames measures nothing")
    thresholds = options.thresholds and read_thresholds(options.thresholds, plan)
    audit = Audit(plan, options.out)
    if not options.results:
        audit.attack(options.ray)
    if options.write_frames:
        print(
            f"run your detector on {options.out / 'kitti'}, split val; "
            "then run this again with --results in place of --write-frames"
        )
        return int(bool(audit.errors))
    document = audit.report(thresholds, options.results, options.min_score)
    print(f"{format_table(document)}\nwrote {options.out / 'report.html'} and audit.json")
    if audit.errors:
        raise InputError(
            f"{sum(map(len, audit.errors.values()))} runs failed, so the audit is incomplete"
        )
    if not (document["attacks"] or document["conditions"]):
        raise InputError("no attack could be run")
    return 0 if all(check["passed"] for check in document["gate"]) else GATE_FAILED
