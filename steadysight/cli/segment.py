"""Score the camera's segmentation: as it is, in bad weather, and under attack.

examples:
  steadysight segment segmentation/kitti/val --pictures look
  steadysight segment segmentation/kitti/val --weather --noise 2 8 --patch segmentation/kitti/train
"""

import argparse
from pathlib import Path

from steadysight import Detector, InputError
from steadysight.data.drawing import tinted
from steadysight.data.images import read_image, write_png
from steadysight.data.segmentation import open_segmentation
from steadysight.deploy import shipped
from steadysight.scene.files import write_json
from steadysight.scene.segments import SEGMENT_CLASSES
from steadysight.signs.scenes import Harm, scene_scores, segmented

FORMAT_VERSION = 1
_WEATHERS, _SEVERITY, _PATCH_STEPS = ("fog", "rain", "snow", "night", "glare", "blur"), 3, 150


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="KITTI semantics or CamVid")
    parser.add_argument("--model", type=Path, help="an exported file (default: the shipped model)")
    parser.add_argument("--checkpoint", type=Path, help="its weights, for attacks")
    parser.add_argument("--frames", type=int, metavar="N", help="only so many, evenly spread")
    parser.add_argument(
        "--weather", action="store_true", help=f"{' '.join(_WEATHERS)}, at severity 3"
    )
    parser.add_argument(
        "--noise", type=int, nargs="+", default=[], metavar="LEVELS", help="adaptive PGD"
    )
    parser.add_argument(
        "--patch", type=Path, metavar="FIT_FOLDER", help="fit a patch there, to hide signs"
    )
    parser.add_argument("--pictures", type=Path, metavar="DIR")
    parser.add_argument("--json", type=Path, metavar="FILE")


def run(options: argparse.Namespace) -> int:
    sources = open_segmentation(options.folder)
    if (options.frames is not None and options.frames < 1) or not all(
        0 < n < 256 for n in options.noise
    ):
        raise InputError("--frames must be 1 or more, and --noise from 1 to 255")
    sources = sources[:: max(len(sources) // (options.frames or len(sources)), 1)][: options.frames]
    detector, report = Detector(options.model), {}
    harms = {"as recorded": None, **_harms(options, detector)}
    print(
        f"{f'IoU, {len(sources)} images':16}"
        + "".join(f"{n:>9}" for n in (*SEGMENT_CLASSES, "mean"))
        + "  signs found"
    )
    for name, harm in harms.items():
        report[name] = row = scene_scores(detector, sources, harm)
        cells = (
            f"{row['iou'][n]:9.1f}" if n in row["iou"] else f"{'-':>9}"
            for n in (*SEGMENT_CLASSES, "mean")
        )
        print(f"{name:16}{''.join(cells)}  {row['signs_found']} of {row['signs']}", flush=True)
    for source in sources if options.pictures else ():
        image = read_image(source.image_path)
        write_png(
            options.pictures / f"{source.image_path.stem}-segments.png",
            tinted(image, segmented(detector, image)),
        )
    if options.json:
        write_json(
            options.json, {"format_version": FORMAT_VERSION, "images": len(sources), **report}
        )
    return 0


def _harms(options: argparse.Namespace, detector: Detector) -> dict[str, Harm]:
    if not (options.weather or options.noise or options.patch):
        return {}
    from steadysight.defences.switches import Defences
    from steadysight.deploy.checkpoint import load_checkpoint
    from steadysight.signs import scene_attacks

    if (options.noise or options.patch) and options.model and not options.checkpoint:
        raise InputError("an attack on --model needs its --checkpoint")
    model = load_checkpoint(options.checkpoint or shipped.CHECKPOINT).requires_grad_(False)
    model.config, model.defences = detector.config, Defences(**detector.defences)
    harms = {kind: scene_attacks.weather(kind, _SEVERITY) for kind in _WEATHERS if options.weather}
    harms |= {f"pgd {levels}/255": scene_attacks.noise(model, levels) for levels in options.noise}
    for name, steps in (
        {"plain patch": 0, "fitted patch": _PATCH_STEPS}.items() if options.patch else ()
    ):
        harms[name] = scene_attacks.sign_patch(model, open_segmentation(options.patch), steps)
    return harms
