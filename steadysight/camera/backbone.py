"""The first layers of MobileNetV4-Conv-Small (Qin et al., 2024)."""

from torch import Tensor, nn

from steadysight.lidar.layers import conv_block

PRETRAINED = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
CHANNELS = (64, 96, 128)  # at strides 8, 16 and 32


class Bottleneck(nn.Module):
    """Depthwise, expand, depthwise, project; a kernel of 0 leaves that depthwise layer out."""

    def __init__(
        self, inputs: int, outputs: int, first: int, second: int, expand: int, stride: int = 1
    ) -> None:
        super().__init__()
        wide = inputs * expand
        self.layers = nn.Sequential()
        if first:
            self.layers.add_module("dw_start", conv_block(inputs, inputs, first, 1, inputs, False))
        self.layers.add_module("pw_exp", conv_block(inputs, wide, 1))
        if second:
            self.layers.add_module("dw_mid", conv_block(wide, wide, second, stride, wide))
        self.layers.add_module("pw_proj", conv_block(wide, outputs, 1, relu=False))
        self.skip = stride == 1

    def forward(self, features: Tensor) -> Tensor:
        changed: Tensor = self.layers(features)
        return features + changed if self.skip else changed


class Backbone(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stride_8 = nn.Sequential(
            conv_block(3, 32, 3, 2),
            conv_block(32, 32, 3, 2),
            conv_block(32, 32, 1),
            conv_block(32, 96, 3, 2),
            conv_block(96, 64, 1),
        )
        self.stride_16 = nn.Sequential(
            Bottleneck(64, 96, 5, 5, 3, stride=2),
            *(Bottleneck(96, 96, 0, 3, 2) for _ in range(4)),
            Bottleneck(96, 96, 3, 0, 4),
        )
        self.stride_32 = nn.Sequential(
            Bottleneck(96, 128, 3, 3, 6, stride=2), Bottleneck(128, 128, 5, 5, 4)
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        fine = self.stride_8(image)
        middle = self.stride_16(fine)
        return fine, middle, self.stride_32(middle)

    def load_pretrained(self, weights: dict[str, Tensor]) -> None:
        """Take ImageNet weights, named as in the `PRETRAINED` file."""
        sources = {"stride_8.0": ("conv_stem", "bn1")}
        for index, block in enumerate(["0.0", "0.1", "1.0", "1.1"], 1):
            sources[f"stride_8.{index}"] = (f"blocks.{block}.conv", f"blocks.{block}.bn1")
        state = {}
        for key in self.state_dict():
            unit, part, tensor = key.rsplit(".", 2)
            if unit not in sources:
                stage, block, _, layer = unit.split(".")
                source = f"blocks.{2 if stage == 'stride_16' else 3}.{block}.{layer}"
                sources[unit] = (f"{source}.conv", f"{source}.bn")
            state[key] = weights[f"{sources[unit][int(part)]}.{tensor}"]
        self.load_state_dict(state)
