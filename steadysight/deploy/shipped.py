"""The files that come with the package."""

from pathlib import Path

ASSETS = Path(__file__).parent.parent / "assets"
MODEL = ASSETS / "model.onnx"
CHECKPOINT = ASSETS / "model.safetensors"
DEMO = ASSETS / "demo"  # one simulated frame, in the KITTI object layout
SURROGATE_CAMERA = ASSETS / "surrogate_camera.safetensors"  # for transfer attacks
