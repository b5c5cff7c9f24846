"""What a model is, apart from its weights."""

from dataclasses import dataclass, field
from typing import Any

from steadysight.lidar.grid import Grid
from steadysight.scene.errors import InputError


@dataclass(frozen=True)
class ModelConfig:
    classes: tuple[str, ...] = ("Car", "Pedestrian", "Cyclist")
    grid: Grid = field(default_factory=Grid)
    bev_width: int = 48
    proposals: int = 48  # also the most boxes that a frame can have
    points_per_proposal: int = 128
    refiners: int = 3
    dropout_samples: int = 16
    image_hw: tuple[int, int] = (224, 736)  # images are resized to this
    image_detections: int = 48

    def __post_init__(self) -> None:
        lowered = {name.lower() for name in self.classes}
        one_word = all(name.split() == [name] for name in self.classes)
        if not self.classes or len(lowered) < len(self.classes) or not one_word:
            raise InputError(f"class names must be single words that differ, not {self.classes}")
        if not 1 <= self.proposals <= 256:
            raise InputError(f"proposals must be from 1 to 256, not {self.proposals}")

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "ModelConfig":
        tuples: dict[str, Any] = {key: tuple(values[key]) for key in ("classes", "image_hw")}
        return cls(**{**values, **tuples, "grid": Grid(**values["grid"])})
