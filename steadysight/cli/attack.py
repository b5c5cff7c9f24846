"""Run one attack, offline, on the undefended and the defended model.

attacks:
  object      --goal roof (default), road, class, both or evolved
  replay, spoof, frustum, shadow, removal, shift, trajectory
  fgsm, pgd, cw, zoo, one-pixel    each also with --goal targeted; pgd with --goal vote
  deepfool
  transfer    of image noise (default), or --goal spoof or shift
  patch       --goal vanish (default) or appear
  both        points and pixels together

examples:
  steadysight attack object kitti --split val --out roof --budget 0.7
  steadysight attack spoof kitti --split val --out ghosts --frames 20
  steadysight attack pgd kitti --split val --out noise --goal targeted --against undefended
"""

import argparse

from steadysight.cli.auditing import add_options, run_plan, settings_from


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    add_options(parser)
    parser.add_argument("--goal", help="a variant of the attack; see above")
    parser.add_argument(
        "--budget", type=float, nargs="+", help="in the attack's own unit; several make a curve"
    )
    parser.add_argument(
        "--size", type=float, nargs=3, metavar=("L", "W", "H"), help="an object's bounds, in metres"
    )
    parser.add_argument("--against", choices=("undefended", "defended"), help="default: both")


def run(options: argparse.Namespace) -> int:
    from steadysight.attacks.catalogue import attack_named
    from steadysight.audit.plan import Plan

    plan = Plan(
        **settings_from(options),
        attacks=(attack_named(options.name, options.goal),),
        budgets=options.budget and tuple(options.budget),
        size_m=options.size and tuple(options.size),
        against=(options.against,) if options.against else Plan.against,
        ablate=False,
        conditions=False,
    )
    return run_plan(plan, options)
