"""An exported file, and what its metadata says of it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from steadysight.data.datasets import open_dataset
from steadysight.deploy import shipped
from steadysight.deploy.inputs import graph_inputs, padded
from steadysight.deploy.parity import check_parity
from steadysight.deploy.runners import Profile, Runner
from steadysight.deploy.runtime import FORMAT_VERSION, Runtime
from steadysight.fusion.config import ModelConfig
from steadysight.scene.errors import InputError
from steadysight.scene.frame import MAX_GPU_POINTS
from steadysight.scene.objects import KITTI_IMAGE_HW


def describe(config: ModelConfig, defences: Mapping[str, bool]) -> dict[str, str]:
    """`summary` repeats what the C++ runner needs, in a form that takes no JSON parser."""
    summary = [FORMAT_VERSION, config.cameras, *config.image_hw, *config.classes]
    return {
        "format_version": FORMAT_VERSION,
        "config": json.dumps(asdict(config)),
        "defences": json.dumps(defences),
        "precision": "fp32",
        "summary": " ".join(map(str, summary)),
    }


@dataclass(frozen=True)
class ModelFile:
    path: Path
    config: ModelConfig
    defences: dict[str, bool]
    precision: str
    summary: str

    @classmethod
    def of(cls, path: Path, metadata: Mapping[str, str]) -> "ModelFile":
        if metadata.get("format_version") != FORMAT_VERSION or "summary" not in metadata:
            raise InputError(f"{path}: not a steadysight detector of format {FORMAT_VERSION}")
        config = ModelConfig.from_dict(json.loads(metadata["config"]))
        defences = json.loads(metadata["defences"])
        return cls(path, config, defences, metadata["precision"], metadata["summary"])

    def profile(self, max_points: int) -> Profile:
        """`graph_inputs` shrinks any image to under twice the network's size."""
        if not 1 <= max_points <= MAX_GPU_POINTS:
            raise InputError(f"max_points must be from 1 to {MAX_GPU_POINTS:,}, not {max_points}")
        cameras, (height, width) = self.config.cameras, self.config.image_hw
        usual = KITTI_IMAGE_HW if cameras == 1 else (height, width)
        largest = (max(2 * height, usual[0]), max(2 * width, usual[1]))
        return {
            "points": [(max_points, 4)] * 3,
            "image": [(cameras, *size, 3) for size in ((1, 1), usual, largest)],
        }

    def check(self, max_points: int, runner: Runner, who: str) -> None:
        """Against ONNX Runtime on the CPU, on the embedded frame."""
        frame = open_dataset(shipped.DEMO)[0].frame()
        inputs = graph_inputs(frame, self.config)
        inputs["points"] = padded(inputs["points"][:max_points], max_points)
        check_parity(Runtime(self.path)(inputs), runner(inputs), who, self.precision)
