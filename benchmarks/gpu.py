"""On a GPU: host arrays to host boxes, beside a whole PointPillars that is tuned the same way."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx

from benchmarks.common import exported, options
from steadysight import Detector, open_dataset
from steadysight.deploy.detector import DEFAULT_MAX_POINTS
from steadysight.deploy.timing import CANVAS, taking_turns
from steadysight.deploy.torch_runner import Replay
from steadysight.fusion.suppression import clashes, survivors

_CORNER_M, _PILLAR_M, _ANCHORS, _CANDIDATES = (0.0, -39.68, -3.0), (0.16, 0.16, 4.0), 6, 256


class PointPillars(nn.Module):
    """Voxelising to NMS (Lang et al., 2019), with untrained weights. Its layers are in FP16."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.head = nn.Linear(10, 64), nn.Conv2d(384, _ANCHORS * 12, 1)
        self.blocks, self.ups, channels = nn.ModuleList(), nn.ModuleList(), 64
        for depth, width, zoom in ((4, 64, 1), (6, 128, 2), (6, 256, 4)):
            layers = [nn.Conv2d(channels, width, 3, 2, 1), nn.ReLU()]
            for _ in range(depth - 1):
                layers += [nn.Conv2d(width, width, 3, 1, 1), nn.ReLU()]
            self.blocks.append(nn.Sequential(*layers))
            self.ups.append(nn.Sequential(nn.ConvTranspose2d(width, 128, zoom, zoom), nn.ReLU()))
            channels = width
        self.half().to(memory_format=torch.channels_last).requires_grad_(False)
        self.register_buffer("grid", torch.tensor([_CORNER_M, _PILLAR_M, (*CANVAS[:1:-1], 1)]))
        self.register_buffer("anchors", torch.rand(CANVAS[2] * CANVAS[3] // 4 * _ANCHORS, 7) + 1)

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        features, scales = self._canvas(inputs["points"]), []
        for block, up in zip(self.blocks, self.ups, strict=True):
            scales.append(up(features := block(features)))
        rows = self.head(torch.cat(scales, 1)).permute(0, 2, 3, 1).reshape(-1, 12)
        logits, best = rows[:, :3].amax(1).topk(_CANDIDATES)
        codes, anchors, scores = rows[best].float(), self.anchors[best], logits.float().sigmoid()
        yaw = codes[:, 9:10] + anchors[:, 6:] + torch.pi * (codes[:, 10:11] > codes[:, 11:])
        centres = anchors[:, :3] + codes[:, 3:6] * anchors[:, 3:6]
        boxes = torch.cat([centres, anchors[:, 3:6] * codes[:, 6:9].exp(), yaw], 1)
        kept = scores * survivors(scores, clashes(boxes))
        return {"boxes": boxes, "scores": kept, "labels": codes[:, :3].argmax(1)}

    def _canvas(self, points: Tensor) -> Tensor:
        (corner, size, counts), (_, channels, height, width) = self.grid, CANVAS
        cell = ((points[:, :3] - corner) / size).floor()
        inside = ((cell >= 0) & (cell < counts)).all(1, keepdim=True)
        # Padding writes zeros, spread over the canvas so that no one address holds it up.
        spread = torch.arange(len(points), device=points.device)[:, None] % (height * width)
        index = torch.where(inside, (cell[:, 1:2] * width + cell[:, :1]).long(), spread)
        counted = torch.where(
            inside, torch.cat([points[:, :3], torch.ones_like(cell[:, :1])], 1), 0
        )
        sums = points.new_zeros(height * width, 4).index_add(0, index[:, 0], counted)[index[:, 0]]
        middles = [sums[:, :3] / sums[:, 3:], corner + (cell + 0.5) * size]
        decorated = torch.cat([points, *(points[:, :3] - middle for middle in middles)], 1)
        encoded = torch.where(inside, self.encoder(decorated.half()).relu(), 0).float()
        canvas = encoded.new_zeros(height * width, channels)
        canvas = canvas.scatter_reduce(0, index.expand_as(encoded), encoded, "amax")
        return canvas.half().view(1, height, width, channels).permute(0, 3, 1, 2)


def pointpillars(max_points: int) -> Callable[[np.ndarray], np.ndarray]:
    blank = {"points": torch.zeros(max_points, 4, device="cuda")}
    traced = make_fx(PointPillars().cuda())(blank).cuda()  # its constants too must be on the GPU
    replay = Replay(torch.compile(traced, fullgraph=True, dynamic=False), blank)

    def boxes(points: np.ndarray) -> np.ndarray:
        outputs = replay({"points": points})
        return outputs["boxes"][outputs["scores"] > 0.3]

    return boxes


def main() -> None:
    given = options(
        __doc__,
        backend={"nargs": "+", "default": ["torch-compiled", "torch"]},
        precision={"nargs": "+", "default": ["fp16", "fp32"]},
        room={"type": int, "default": DEFAULT_MAX_POINTS, "help": "max_points"},
    )
    baseline, detectors = pointpillars(given.room), {}
    for precision in given.precision:
        model = exported(given.checkpoint, "--precision", precision)
        for name in given.backend:
            detectors[f"{name} {precision}"] = Detector(model, name, max_points=given.room)
    full = open_dataset(given.data / "kitti_full")
    for kind, samples in (("cropped", given.samples[:: len(given.samples) // 8]), ("full", full)):
        frames = [f for f in (sample.frame() for sample in samples) if len(f.points) <= given.room]
        if not frames:
            continue
        jobs = {name: [partial(run, f) for f in frames] * 10 for name, run in detectors.items()}
        jobs["PointPillars fp16"] = [partial(baseline, frame.points) for frame in frames] * 10
        print(f"{torch.cuda.get_device_name()}, {len(frames)} {kind} scans: median and p99, ms")
        for name, times in taking_turns(jobs, 5).items():
            print(f"  {name:24}{np.median(times):7.2f}{np.percentile(times, 99):7.2f}")


if __name__ == "__main__":
    main()
