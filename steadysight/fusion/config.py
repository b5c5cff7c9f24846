"""What a model is, apart from its weights."""

from dataclasses import dataclass, field
from typing import Any

from steadysight.lidar.grid import Grid
from steadysight.scene.errors import InputError

MAX_CAMERAS = 16
ENCODERS = ("occupancy", "sparse")


@dataclass(frozen=True)
class ModelConfig:
    classes: tuple[str, ...] = ("Car", "Pedestrian", "Cyclist")
    grid: Grid = field(default_factory=Grid)
    encoder: str = "occupancy"  # one of ENCODERS
    bev_width: int = 48
    proposals: int = 48  # also the most boxes that a frame can have
    points_per_proposal: int = 128
    refiners: int = 3
    dropout_samples: int = 16
    image_hw: tuple[int, int] = (224, 736)  # images are resized to this
    image_detections: int = 48
    cameras: int = 1
    # Bearings that the LiDAR should cover, anticlockwise from x. With None, a sector is no fault.
    field_of_view_deg: tuple[float, float] | None = None
    # x_min, x_max, y_min, y_max from the sensor. Returns from within it are no obstacles.
    own_vehicle_m: tuple[float, float, float, float] | None = None

    def __post_init__(self) -> None:
        lowered = {name.lower() for name in self.classes}
        one_word = all(name.split() == [name] for name in self.classes)
        if not self.classes or len(lowered) < len(self.classes) or not one_word:
            raise InputError(f"class names must be single words that differ, not {self.classes}")
        if self.encoder not in ENCODERS:
            raise InputError(f"unknown encoder {self.encoder!r}; choose {' or '.join(ENCODERS)}")
        if not 1 <= self.proposals <= 256:
            raise InputError(f"proposals must be from 1 to 256, not {self.proposals}")
        if not 1 <= self.cameras <= MAX_CAMERAS:
            raise InputError(f"a graph takes 1 to {MAX_CAMERAS} cameras, not {self.cameras}")

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "ModelConfig":
        tuples: dict[str, Any] = {key: tuple(v) for key, v in values.items() if isinstance(v, list)}
        return cls(**{**values, **tuples, "grid": Grid(**values["grid"])})
