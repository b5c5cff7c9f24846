"""Everything that decides a training run."""

from dataclasses import dataclass, field

from steadysight.fusion.config import ModelConfig

STAGES = ("lidar", "camera", "refiners", "fusion", "calibration", "polish")
HARDENING = (
    "weather",
    "sensor_dropout",
    "objects",
    "ghosts",
    "adversarial_points",
    "adversarial_image",
    "distillation",
    "noise_injection",
)


@dataclass(frozen=True)
class Recipe:
    datasets: tuple[str, ...] = ()  # FOLDER or FOLDER:SPLIT,SPLIT
    segmentation: tuple[str, ...] = ()
    hold_out: tuple[str, ...] | None = None  # drives to calibrate on; None picks about a tenth
    init: str | None = None  # a checkpoint, "shipped", or "random" for no ImageNet weights either
    model: ModelConfig = field(default_factory=ModelConfig)
    steps: dict[str, int] = field(
        default_factory=lambda: {
            "lidar": 9000,
            "camera": 7000,
            "refiners": 15_000,
            "fusion": 1500,
            "polish": 3000,
        }
    )
    batch: int = 16  # crops to a step, in each process
    hardening: tuple[str, ...] = ()  # some of HARDENING
    simulated: bool = True  # whether simulated road users are ray-cast into the scans
    learning_rate: float = 4e-3
    seed: int = 0

    @property
    def from_scratch(self) -> bool:
        return self.init in (None, "random")


PRESETS = {
    "shipped": Recipe(),
    "large": Recipe(
        model=ModelConfig(
            bev_width=96, proposals=96, points_per_proposal=256, image_hw=(384, 1248)
        ),
        steps={
            "lidar": 40_000,
            "camera": 30_000,
            "refiners": 40_000,
            "fusion": 6000,
            "polish": 4000,
        },
        batch=32,
    ),
}
