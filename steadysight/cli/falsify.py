"""Drive the detector, tracker and RSS controller in a simulated loop, and search for failures.

examples:
  steadysight falsify --out search
  steadysight falsify --out table --random --runs 100 --against defended undefended --ray
  steadysight falsify --out again --replay search/cases/defended-0017.json
"""

import argparse
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="run again with the same to resume"
    )
    parser.add_argument(
        "--runs", type=int, default=40, metavar="N", help="of 5 s each (default: 40)"
    )
    parser.add_argument("--random", action="store_true", help="sample at random, for fair rates")
    parser.add_argument(
        "--against",
        nargs="+",
        choices=("defended", "undefended"),
        default=["defended"],
        help="undefended has no defences, and plain RSS",
    )
    parser.add_argument(
        "--scenarios",
        nargs="+",
        metavar="KIND",
        help="stopped-car, cut-in, pedestrian, object, ghost",
    )
    parser.add_argument("--alpha", type=float, default=0.1, help="the risk level (default: 0.1)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--checkpoint", type=Path, metavar="FILE", help="your own weights")
    parser.add_argument("--bounds", type=Path, metavar="FILE", help="theirs, from `envelope --out`")
    parser.add_argument("--no-animations", action="store_true", help="draw no failure")
    parser.add_argument(
        "--replay", type=Path, metavar="CASE", help="run one case again, and draw it"
    )
    parser.add_argument(
        "--ray", nargs="?", const="auto", metavar="ADDRESS", help="run on this Ray cluster"
    )


def run(options: argparse.Namespace) -> int:
    from steadysight.audit.falsification import (
        Search,
        driver_for,
        falsify,
        format_summary,
        model_for,
    )
    from steadysight.audit.runners import on_ray, on_threads
    from steadysight.safety.cases import Case, animate

    search = Search(
        options.runs,
        not options.random,
        tuple(dict.fromkeys(options.against)),
        tuple(options.scenarios or Search.kinds),
        options.alpha,
        options.seed,
        options.checkpoint and str(options.checkpoint.resolve()),
        options.bounds and str(options.bounds.resolve()),
        animated=not options.no_animations,
    )
    if options.replay:
        case, film = Case.read(options.replay), options.out / f"{options.replay.stem}.gif"
        with TemporaryDirectory() as folder:
            driver = driver_for(search, model_for(search, case.subject, Path(folder)), case.alpha)
        outcome = animate(case.scenario, driver, film)
        verdict = "the same as" if outcome == case.outcome else "not what was"
        print(f"{outcome}\n{verdict} recorded; wrote {film}")
        return 0
    with on_ray(options.ray) if options.ray else on_threads() as runner:
        document = falsify(search, options.out, runner)
    print(
        f"{format_summary(document)}\nwrote {options.out / 'report.html'}, falsify.json and cases/"
    )
    if document["caveat"]:
        warnings.warn(document["caveat"], stacklevel=1)
    return 0
