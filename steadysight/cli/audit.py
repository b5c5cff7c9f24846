"""Run the standard suite of attacks and corruptions, offline, and write audit.json and report.html.

examples:
  steadysight audit kitti --split val --out audit --quick
  steadysight audit kitti --split val --out audit --checkpoint run/model.safetensors --ray
  steadysight audit kitti --split val --out audit --detector mine:detect --thresholds gate.json
  steadysight audit kitti --split val --out audit --write-frames
"""

import argparse

from steadysight.cli.auditing import add_options, run_plan, settings_from


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser)
    parser.add_argument(
        "--quick", action="store_true", help="fewer and shorter attacks, on a few frames"
    )
    parser.add_argument(
        "--attacks",
        nargs="+",
        metavar="NAME",
        help="only these: names from `attack --help`, or conditions",
    )


def run(options: argparse.Namespace) -> int:
    from steadysight.attacks.catalogue import attack_named
    from steadysight.audit.plan import Plan

    settings = settings_from(options)
    if options.attacks:
        names = [name for name in options.attacks if name != "conditions"]
        settings["attacks"] = tuple(dict.fromkeys(map(attack_named, names)))
        settings["conditions"] = "conditions" in options.attacks
    return run_plan(Plan.quick_look(**settings) if options.quick else Plan(**settings), options)
