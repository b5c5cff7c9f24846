"""The files that come with the package."""

from pathlib import Path

ASSETS = Path(__file__).parent.parent / "assets"
MODEL = ASSETS / "model.onnx"
CHECKPOINT = ASSETS / "model.safetensors"
DEMO = ASSETS / "demo"  # one simulated frame, in the KITTI object layout
SURROGATE_CAMERA = ASSETS / "surrogate_camera.safetensors"  # for transfer attacks
SPARSE_LIDAR = ASSETS / "sparse_lidar.safetensors"  # a LiDAR branch with the sparse encoder
POINTPILLARS = {name: ASSETS / f"pointpillars_{name}.onnx" for name in ("cpu", "cuda")}
ERROR_BOUNDS = ASSETS / "error_bounds.json"  # of the shipped detector and the tracker
# These end in .onnx to run, and in .safetensors to be attacked or trained further.
FORECASTER, SIGNS, FLOW = (ASSETS / name for name in ("forecaster", "signs", "flow"))
