"""Write a checkpoint as one ONNX file, from raw inputs to final boxes.

examples:
  steadysight export --checkpoint run/model.safetensors --out mine.onnx
  steadysight export --out all-round.onnx --rig rig.json
  steadysight export --out small.onnx --precision int8 --calibrate-on kitti
  steadysight export --out undefended.onnx --without all
"""

import argparse
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from steadysight.cli.common import add_range_option
from steadysight.data.rig_file import read_rig
from steadysight.defences.switches import Defences
from steadysight.deploy import shipped
from steadysight.deploy.rig_config import config_for
from steadysight.fusion.config import ENCODERS
from steadysight.lidar.grid import Grid
from steadysight.scene.errors import InputError
from steadysight.scene.frame import Frame
from steadysight.training.sources import training_samples

_CALIBRATION_FRAMES = 64


def configure(parser: argparse.ArgumentParser) -> None:
    names = Defences.names()
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    parser.add_argument(
        "--checkpoint",
        type=Path,
        metavar="FILE",
        help="default: the shipped weights",
    )
    parser.add_argument("--precision", choices=("fp32", "fp16", "int8"), default="fp32")
    parser.add_argument(
        "--calibrate-on",
        metavar="DATASET[:SPLITS]",
        help="frames that set INT8's ranges; the split is train where there are image sets",
    )
    parser.add_argument("--encoder", choices=ENCODERS, help="which of the shipped LiDAR branches")
    parser.add_argument("--rig", type=Path, metavar="FILE", help="all round, with its cameras")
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
    rig = read_rig(options.rig) if options.rig else None
    grid = Grid(*options.range) if options.range else None
    if options.out.resolve() == (options.checkpoint or shipped.CHECKPOINT).resolve():
        raise InputError(f"{options.out}: that is the checkpoint; choose another --out")
    if options.checkpoint and options.encoder:
        raise InputError("--encoder chooses among the shipped weights; a checkpoint has its own")
    if (options.precision == "int8") != bool(options.calibrate_on):
        raise InputError("--precision int8 and --calibrate-on DATASET go together")
    off = Defences.names() if "all" in options.without else options.without
    defences = Defences(**dict.fromkeys(off, False) | dict.fromkeys(options.with_, True))

    from steadysight.deploy.checkpoint import load_checkpoint, load_shipped
    from steadysight.deploy.export import export

    model = (
        load_checkpoint(options.checkpoint) if options.checkpoint else load_shipped(options.encoder)
    )
    model.config = model.config if rig is None else config_for(rig, model.config)
    proposals = model.config.proposals if options.proposals is None else options.proposals
    model.config = replace(model.config, grid=grid or model.config.grid, proposals=proposals)
    model.defences = defences
    print("exporting, and checking against torch", flush=True)
    export(model, options.out, options.precision, _calibration_frames(options.calibrate_on))
    print(
        f"wrote {options.out} ({options.out.stat().st_size / 1e6:.1f} MB); its boxes match torch's"
    )
    return 0


def _calibration_frames(source: str | None) -> Iterator[Frame]:
    samples = [sample for sample in training_samples(source) if sample.scan_path] if source else []
    if source and not samples:
        raise InputError(f"{source}: no frame has a scan to calibrate on")
    chosen = samples[:: max(math.ceil(len(samples) / _CALIBRATION_FRAMES), 1)]
    return (sample.frame() for sample in tqdm(chosen, "calibrating", leave=False, disable=None))
