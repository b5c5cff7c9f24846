"""Estimate optical flow, train a flow network, or attack any with a patch.

examples:
  steadysight flow estimate first.png second.png --out flow.npy --picture flow.png
  steadysight flow train kitti kitti_tracking:0000,0003 kitti_raw --out run
  steadysight flow attack kitti_tracking:0001 --fit-on kitti_tracking:0000 --out patch
  steadysight flow attack kitti_tracking:0001 --fit-on kitti_raw --function mine:model --out patch
"""

import argparse
import io
from pathlib import Path

import numpy as np
from PIL import Image

from steadysight.data.images import read_image, write_png
from steadysight.data.sample import Sample
from steadysight.deploy import shipped
from steadysight.flow.ego_flow import consecutive
from steadysight.flow.estimator import FlowEstimator, classical, coloured
from steadysight.scene.arrays import Floats
from steadysight.scene.errors import InputError
from steadysight.scene.files import write_atomically, write_json
from steadysight.training.sources import training_samples

FORMAT_VERSION = 1
_FIT_PAIRS = 40


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    estimate, train, attack = map(actions.add_parser, ("estimate", "train", "attack"))
    estimate.add_argument("images", type=Path, nargs=2, metavar="IMAGE")
    estimate.add_argument("--out", type=Path, required=True, metavar="FILE.npy")
    estimate.add_argument("--picture", type=Path, metavar="FILE.png")
    train.add_argument("datasets", nargs="+", metavar="DATASET[:SPLITS]")
    train.add_argument("--kind", choices=("pyramid", "encoder-decoder"), default="pyramid")
    train.add_argument("--steps", type=int, default=2400)
    attack.add_argument(
        "dataset", metavar="DATASET[:SPLITS]", help="sequences with poses, to judge on"
    )
    attack.add_argument("--fit-on", required=True, metavar="DATASET[:SPLITS]")
    attack.add_argument(
        "--function", metavar="MODULE:NAME", help="your own model; see docs/camera.md"
    )
    attack.add_argument("--classical", action="store_true", help="judge OpenCV's flow, by transfer")
    attack.add_argument("--steps", type=int, default=200, help="0 leaves the patch as noise")
    attack.add_argument(
        "--pairs", type=int, default=50, metavar="N", help="to judge on (default: 50)"
    )
    for each in (train, attack):
        each.add_argument("--out", type=Path, required=True, metavar="DIR")
    for each in (estimate, attack):
        each.add_argument("--model", type=Path, default=shipped.FLOW.with_suffix(".onnx"))


def run(options: argparse.Namespace) -> int:
    if options.action == "attack":
        return _attack(options)
    if options.action == "train":
        from steadysight.flow.training import train_flow

        samples = [sample for source in options.datasets for sample in training_samples(source)]
        print(f"wrote {train_flow(samples, options.kind, options.steps, options.out)}")
        return 0
    if {path.resolve() for path in options.images} & {
        p.resolve() for p in (options.out, options.picture) if p
    }:
        raise InputError("that would overwrite an input image; choose another name")
    flow, buffer = FlowEstimator(options.model)(*map(read_image, options.images)), io.BytesIO()
    np.save(buffer, flow)
    write_atomically(options.out, buffer.getvalue())
    if options.picture:
        write_png(options.picture, coloured(flow))
    median_px = np.median(np.linalg.norm(flow, axis=2))
    print(f"wrote {options.out}; the median motion is {median_px:.2f} pixels")
    return 0


def _pairs(source: str, most: int) -> list[tuple[Sample, Sample, Floats]]:
    if not (pairs := list(consecutive(training_samples(source)))):
        raise InputError(f"{source}: no two frames in a row have images, times and poses")
    return pairs[:: max(len(pairs) // most, 1)][:most]


def _attack(options: argparse.Namespace) -> int:
    from steadysight.attacks.victims import imported
    from steadysight.deploy.networks import load_network
    from steadysight.flow import patch as attack
    from steadysight.flow.networks import FlowNet
    from steadysight.flow.trials import patch_trials

    if options.steps < 0 or options.pairs < 1:
        raise InputError("--steps must be 0 or more, and --pairs 1 or more")
    judged = _pairs(options.dataset, options.pairs)
    frames = [(now.image(), then.image()) for now, then, _ in _pairs(options.fit_on, _FIT_PAIRS)]
    images = [
        (first, second) for first, second in frames if first is not None and second is not None
    ]
    if options.function:
        model = imported(options.function)
        flow = attack.on_arrays(model)
    else:
        network = load_network(FlowNet, options.model.with_suffix(".safetensors"))
        model, flow = attack.OnColour(network.requires_grad_(False)), FlowEstimator(options.model)
    patch = attack.fit_patch(model, images, options.steps)
    write_png(
        options.out / "patch.png",
        Image.fromarray((patch.permute(1, 2, 0) * 255).round().byte().numpy()),
    )
    report, still = (
        patch_trials(classical if options.classical else flow, patch, judged),
        attack.zero_flow(model, images[0][0], patch),
    )
    write_json(
        options.out / "flow.json",
        {"format_version": FORMAT_VERSION, **report, "zero_flow": still._asdict()},
    )
    for name, value in report.items():
        print(
            f"{name.replace('_', ' ')}: "
            + (f"{value['count']} of {value['of']}" if isinstance(value, dict) else f"{value:.3f}")
        )
    print(f"identical frames: {still.clean_px:.3f} px, and {still.patched_px:.3f} with the patch")
    print(f"wrote patch.png, and flow.json with each layer's response, to {options.out}")
    return 0
