"""Say what perception must deliver at a speed and a risk level, and what it does deliver.

examples:
  steadysight envelope --speed 14 --alpha 0.05
  steadysight envelope --model mine.onnx --measure-on my-data:held kitti_raw --out bounds.json
"""

import argparse
import warnings
from pathlib import Path

from steadysight import Detector, InputError
from steadysight.safety.envelope import Ego
from steadysight.safety.error_bounds import ErrorBounds, check_alpha
from steadysight.safety.error_measurement import Errors, measure
from steadysight.safety.requirements import requirements
from steadysight.training.sources import training_samples


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--speed", type=float, default=13.9, help="m/s (default: 13.9)")
    parser.add_argument("--alpha", type=float, default=0.1, help="the risk level (default: 0.1)")
    parser.add_argument("--bounds", type=Path, metavar="FILE", help="default: the shipped model's")
    new = parser.add_argument_group("measuring error bounds")
    new.add_argument("--measure-on", nargs="+", default=[], metavar="DATASET[:SPLITS]")
    new.add_argument(
        "--speeds-on",
        nargs="+",
        default=[],
        metavar="DATASET[:SPLITS]",
        help="more, for speed alone",
    )
    new.add_argument("--model", type=Path, help="an exported file (default: the shipped model)")
    new.add_argument("--out", type=Path, metavar="FILE", help="write them here")


def run(options: argparse.Namespace) -> int:
    check_alpha(options.alpha)
    if options.measure_on and options.bounds:
        raise InputError("give --bounds or --measure-on, not both")
    if not options.measure_on and (options.model or options.out or options.speeds_on):
        raise InputError("--model, --out and --speeds-on go with --measure-on")
    if options.measure_on:
        detector, errors = Detector(options.model), Errors()
        for source in options.measure_on + options.speeds_on:
            samples = [sample for sample in training_samples(source) if sample.scan_path]
            measure(errors, detector, samples, source not in options.measure_on)
        bounds = errors.bounds()
        if options.out:
            bounds.write(options.out)
    else:
        bounds = ErrorBounds.read(options.bounds)
    rows = requirements(options.speed, options.alpha, bounds, Ego())
    print(f"{f'at {options.speed:g} m/s and alpha = {options.alpha:g}':32}  needed  measured")
    for what, unit, needed, measured, met in rows:
        print(
            f"{f'{what} ({unit})':32}{needed:8.2f}{measured:10.2f}  {'met' if met else 'NOT MET'}"
        )
    if caveat := bounds.caveat(options.alpha):
        warnings.warn(caveat, stacklevel=1)
    return 0
