"""Camera and LiDAR 3D detection, with its defences inside one ONNX graph."""

from steadysight.data.datasets import open_dataset
from steadysight.deploy.detector import Detector
from steadysight.scene.calibration import Calibration
from steadysight.scene.errors import InputError
from steadysight.scene.frame import Frame
from steadysight.scene.result import Result

__version__ = "0.1.0"
__all__ = ["Calibration", "Detector", "Frame", "InputError", "Result", "open_dataset"]
