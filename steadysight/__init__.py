"""Camera and LiDAR 3D detection, with its defences inside one ONNX graph."""

from steadysight.data.datasets import open_dataset
from steadysight.data.recordings import Recording
from steadysight.data.rig_file import read_rig
from steadysight.data.scans import read_scan
from steadysight.deploy.detector import Detector
from steadysight.flow.estimator import FlowEstimator
from steadysight.safety.forecaster import Forecaster
from steadysight.safety.tracker import Tracker
from steadysight.scene.calibration import Calibration
from steadysight.scene.camera import Camera
from steadysight.scene.errors import InputError
from steadysight.scene.frame import Frame
from steadysight.scene.result import Result
from steadysight.scene.rig import Rig
from steadysight.signs.reader import SignReader

__version__ = "0.1.0"
__all__ = [
    "Calibration",
    "Camera",
    "Detector",
    "FlowEstimator",
    "Forecaster",
    "Frame",
    "InputError",
    "Recording",
    "Result",
    "Rig",
    "SignReader",
    "Tracker",
    "open_dataset",
    "read_rig",
    "read_scan",
]
