"""The `steadysight` command."""

import argparse
import sys
from collections.abc import Sequence

from steadysight import __version__
from steadysight.cli import (
    attack,
    audit,
    bench,
    demo,
    detect,
    engine,
    evaluate,
    export,
    simulate,
    train,
)
from steadysight.cli.common import describe
from steadysight.scene.errors import InputError

_COMMANDS = {
    "demo": demo,
    "detect": detect,
    "evaluate": evaluate,
    "train": train,
    "export": export,
    "engine": engine,
    "bench": bench,
    "attack": attack,
    "audit": audit,
    "simulate": simulate,
}
_OPTIONAL = (
    "torch",
    "onnx",
    "safetensors",
    "open3d",
    "scipy",
    "jinja2",
    "matplotlib",
    "huggingface_hub",
    "ray",
    "spconv",
)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("steadysight", description="Camera and LiDAR 3D detection.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        text = module.__doc__ or ""
        formatter = argparse.RawDescriptionHelpFormatter
        module.configure(
            commands.add_parser(
                name, help=text.split("\n")[0], description=text, formatter_class=formatter
            )
        )
    options = parser.parse_args(arguments)
    try:
        return int(_COMMANDS[options.command].run(options))
    except (InputError, OSError) as error:
        print(describe(error), file=sys.stderr)
    except ModuleNotFoundError as error:
        if error.name is None or error.name not in _OPTIONAL:
            raise
        extra = "train" if options.command in ("train", "export") else "attacks"
        extra = {"ray": "ray", "spconv": "sparse"}.get(error.name, extra)
        print(
            f"error: {options.command} needs {error.name}; "
            f'in a clone, run pip install ".[{extra}]"',
            file=sys.stderr,
        )
    except KeyboardInterrupt:
        return 130
    return 1
