"""Train a model on labelled data sets. Run the same command again to resume.

examples:
  steadysight train kitti --out run
  steadysight train my-data --out run --init shipped --classes Car Forklift --length 0.1
  torchrun --nproc-per-node 4 -m steadysight train kitti --out run --preset large
"""

import argparse
import math
from dataclasses import replace
from pathlib import Path

from steadysight.cli.common import add_range_option
from steadysight.fusion.config import ENCODERS
from steadysight.lidar.grid import Grid
from steadysight.scene.errors import InputError
from steadysight.training.recipe import HARDENING, PRESETS, Recipe


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "datasets",
        nargs="+",
        metavar="DATASET[:SPLITS]",
        help="the split is train where there are image sets",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--preset", choices=PRESETS, default="shipped")
    parser.add_argument(
        "--init",
        metavar="WEIGHTS",
        help='"shipped", a checkpoint, or "random" (default: ImageNet weights for the camera)',
    )
    parser.add_argument(
        "--classes",
        nargs="+",
        metavar="NAME",
        help="default: the starting checkpoint's, or Car Pedestrian Cyclist",
    )
    parser.add_argument(
        "--encoder", choices=ENCODERS, help="default: the starting checkpoint's, or occupancy"
    )
    parser.add_argument(
        "--segmentation",
        nargs="+",
        default=[],
        metavar="DIR",
        help="KITTI semantics or CamVid folders",
    )
    parser.add_argument(
        "--hold-out",
        nargs="*",
        metavar="DRIVE",
        help="drives to calibrate on (default: a tenth of the frames)",
    )
    parser.add_argument(
        "--harden",
        nargs="+",
        default=[],
        choices=HARDENING,
        metavar="OPTION",
        help=f"some of: {', '.join(HARDENING)}",
    )
    parser.add_argument(
        "--no-simulated", action="store_true", help="add no simulated road users to the scans"
    )
    parser.add_argument(
        "--steps",
        nargs="+",
        default=[],
        metavar="STAGE=N",
        help="for single stages; 0 leaves one as it is",
    )
    parser.add_argument("--length", type=float, default=1.0, help="multiplies the preset's steps")
    parser.add_argument("--batch", type=int, help="crops to a step in each process (shipped: 16)")
    add_range_option(parser)
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument("--seed", type=int, default=0)


def recipe_from(options: argparse.Namespace) -> Recipe:
    from steadysight.training.start import parent_of

    preset = PRESETS[options.preset]
    batch = preset.batch if options.batch is None else options.batch
    if not 0 < options.length < math.inf or batch < 2 or options.seed < 0:
        raise InputError("--length must be above 0, --batch at least 2 and --seed 0 or more")
    parent = parent_of(options.init)
    if "distillation" in options.harden and (
        parent is None or (options.classes and tuple(options.classes) != parent.config.classes)
    ):
        raise InputError("distillation needs --init, a teacher with the same classes")
    steps = {name: math.ceil(count * options.length) for name, count in preset.steps.items()}
    for name, _, count in (text.partition("=") for text in options.steps):
        if name not in steps or not count.isdecimal():
            raise InputError(f"--steps takes STAGE=N, for the stages {', '.join(steps)}")
        steps[name] = int(count)
    model = preset.model if parent is None else parent.config
    grid = Grid(*options.range) if options.range else model.grid
    return replace(
        preset,
        datasets=tuple(options.datasets),
        segmentation=tuple(options.segmentation),
        hold_out=None if options.hold_out is None else tuple(options.hold_out),
        init=options.init,
        model=replace(
            model,
            classes=tuple(options.classes or model.classes),
            grid=grid,
            encoder=options.encoder or model.encoder,
        ),
        steps=steps,
        hardening=tuple(name for name in HARDENING if name in options.harden),
        simulated=not options.no_simulated,
        batch=batch,
        seed=options.seed,
    )


def run(options: argparse.Namespace) -> int:
    from steadysight.training.run import train

    checkpoint = train(recipe_from(options), options.out, options.device)
    print(
        f"wrote {checkpoint}; next: steadysight export --checkpoint {checkpoint} --out model.onnx"
    )
    return 0
