"""Write a checkpoint as one ONNX file, from raw inputs to final boxes.

examples:
  steadysight export --checkpoint run/model.safetensors --out mine.onnx
  steadysight export --out all-round.onnx --range -50 50 -50 50 --proposals 96
  steadysight export --out undefended.onnx --without all
"""

import argparse
from dataclasses import replace
from pathlib import Path

from steadysight.cli.common import add_range_option
from steadysight.defences.switches import Defences
from steadysight.deploy import shipped
from steadysight.lidar.grid import Grid
from steadysight.scene.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    names = Defences.names()
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    parser.add_argument(
        "--checkpoint",
        type=Path,
        default=shipped.CHECKPOINT,
        metavar="FILE",
        help="default: the shipped weights",
    )
    parser.add_argument("--precision", choices=("fp32",), default="fp32")
    add_range_option(parser)
    parser.add_argument(
        "--proposals", type=int, help="the most boxes that a frame can have (shipped: 48)"
    )
    parser.add_argument(
        "--without",
        nargs="+",
        default=[],
        choices=[*names, "all"],
        metavar="DEFENCE",
        help=f"all, or some of: {', '.join(names)}",
    )
    parser.add_argument(
        "--with",
        dest="with_",
        nargs="+",
        default=[],
        choices=names,
        metavar="DEFENCE",
        help="switch these on, after --without",
    )


def run(options: argparse.Namespace) -> int:
    grid = Grid(*options.range) if options.range else None
    if options.out.resolve() == options.checkpoint.resolve():
        raise InputError(f"{options.out}: that is the checkpoint; choose another --out")
    off = Defences.names() if "all" in options.without else options.without
    defences = Defences(**dict.fromkeys(off, False) | dict.fromkeys(options.with_, True))

    from steadysight.deploy.checkpoint import load_checkpoint
    from steadysight.deploy.export import export

    model = load_checkpoint(options.checkpoint)
    proposals = model.config.proposals if options.proposals is None else options.proposals
    model.config = replace(model.config, grid=grid or model.config.grid, proposals=proposals)
    model.defences = defences
    print("exporting, and checking against torch", flush=True)
    export(model, options.out)
    print(
        f"wrote {options.out} ({options.out.stat().st_size / 1e6:.1f} MB); its boxes match torch's"
    )
    return 0
