"""Which defences a graph contains."""

from dataclasses import dataclass, fields


@dataclass(frozen=True)
class Defences:
    point_purification: bool = True
    jpeg: bool = False
    squeezing: bool = False
    resize_pad: bool = True
    patch_suppression: bool = True
    voting: bool = True
    mc_dropout: bool = True
    ray_geometry: bool = True
    obstacles: bool = True
    health: bool = True

    @classmethod
    def names(cls) -> list[str]:
        return [switch.name for switch in fields(cls)]

    @classmethod
    def none(cls) -> "Defences":
        return cls(**dict.fromkeys(cls.names(), False))
