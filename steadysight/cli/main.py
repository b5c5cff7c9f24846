"""The `steadysight` command."""

import argparse
import sys
import warnings
from collections.abc import Sequence

from tqdm import tqdm

from steadysight import __version__
from steadysight.cli import (
    attack,
    audit,
    bench,
    demo,
    detect,
    engine,
    envelope,
    evaluate,
    export,
    falsify,
    flow,
    forecast,
    inspect,
    segment,
    signs,
    simulate,
    track,
    train,
)
from steadysight.cli.common import describe
from steadysight.scene.errors import InputError

_COMMANDS = {
    "demo": demo,
    "detect": detect,
    "inspect": inspect,
    "evaluate": evaluate,
    "train": train,
    "export": export,
    "engine": engine,
    "bench": bench,
    "attack": attack,
    "audit": audit,
    "simulate": simulate,
    "track": track,
    "forecast": forecast,
    "envelope": envelope,
    "falsify": falsify,
    "signs": signs,
    "segment": segment,
    "flow": flow,
}
_EXTRAS = {
    "attacks": ("torch", "onnx", "safetensors", "open3d", "scipy", "jinja2"),
    "train": ("matplotlib", "huggingface_hub"),
    "formats": ("pypcd4", "pyarrow", "rosbags", "cv2"),
    "ray": ("ray",),
    "sparse": ("spconv",),
    "rerun": ("rerun",),
}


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
        with warnings.catch_warnings():
            warnings.filterwarnings("default", module="steadysight")
            warnings.showwarning = lambda text, *_: tqdm.write(f"warning: {text}", sys.stderr)
            return int(_COMMANDS[options.command].run(options))
    except (InputError, OSError) as error:
        print(describe(error), file=sys.stderr)
    except ModuleNotFoundError as error:
        extra = next((name for name, modules in _EXTRAS.items() if error.name in modules), None)
        if extra is None:
            raise
        extra = (
            "train"
            if extra == "attacks" and options.command not in ("attack", "audit", "simulate")
            else extra
        )
        print(
            f"error: {options.command} needs {error.name}; "
            f'in a clone, run pip install ".[{extra}]"'
            + " with Python 3.13 or earlier"
            * (extra == "sparse"),
            file=sys.stderr,
        )
    except KeyboardInterrupt:
        return 130
    return 1
