"""Build a TensorRT engine for this GPU, check it against ONNX Runtime, and cache it.

examples:
  steadysight engine
  steadysight engine --model mine-fp16.onnx --max-points 131072 --out mine.engine
"""

import argparse
from functools import partial
from pathlib import Path

from steadysight.cli.common import add_capacity_option
from steadysight.deploy import shipped
from steadysight.deploy.engines import checked_engine
from steadysight.deploy.model_file import ModelFile
from steadysight.deploy.runtime import read_metadata
from steadysight.scene.errors import InputError
from steadysight.scene.files import write_atomically


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", type=Path, default=shipped.MODEL, help="an exported file (default: the shipped)"
    )
    parser.add_argument(
        "--out", type=Path, metavar="FILE.engine", help="also copy it here, for the C++ runner"
    )
    add_capacity_option(parser)


def run(options: argparse.Namespace) -> int:
    if options.out and options.out.suffix != ".engine":
        raise InputError(f"{options.out}: the C++ runner knows an engine by the ending .engine")
    file = ModelFile.of(options.model, read_metadata(options.model))
    profile, check = file.profile(options.max_points), partial(file.check, options.max_points)
    cached, _ = checked_engine(options.model, profile, file.summary, check)
    if options.out:
        write_atomically(options.out, cached.read_bytes())
    print(f"{options.out or cached}: {file.precision}; its boxes match ONNX Runtime's")
    return 0
