"""Smooth stand-ins for the defences' hard steps on points. Values stay those of the hard steps."""

import torch
from torch import Tensor

from steadysight.defences.range_image import RangeImage
from steadysight.defences.ray_geometry import leeway, probes_of, ray_shares
from steadysight.lidar.layers import with_gradient_of
from steadysight.lidar.scan import Scan

_NEIGHBOUR_REACH = (1.5, 3.0, 1.5)  # columns, rows and bins of the range image
_PROBE_REACH = 2.0  # columns and rows
_MAX_LONELY = 400


def _positions(scan: Scan, rays: RangeImage) -> tuple[Tensor, Tensor]:
    """Unlike those that `rays` keeps, these carry a gradient."""
    range_m = scan.sensor_xyz[:2].norm(dim=0).clamp(min=1e-3)
    return rays.locate(scan.sensor_xyz, range_m), range_m


def survival(scan: Scan, rays: RangeImage, removed: Tensor) -> Tensor:
    """(N,) 1 for a point that purification keeps; for another, more as it nears its neighbours."""
    rows = removed.nonzero()[:_MAX_LONELY, 0]
    places = _positions(scan, rays)[0].T / removed.new_tensor(_NEIGHBOUR_REACH)
    company = (-(places[rows, None] - places[rays.in_view > 0]).square().sum(2) / 2).exp().sum(
        1
    ) - 1
    return torch.ones_like(removed).index_put((rows,), (company - 2).sigmoid())


def ray_leeway(boxes: Tensor, scan: Scan, rays: RangeImage) -> Tensor:
    """(K, 3) how far each box in the sensor's frame is from each reason to reject it.

    The gradient is that of a blurred count of the rays that pass. It reaches points and boxes.
    """
    shares = ray_shares(boxes.detach(), rays)
    if boxes.requires_grad or scan.sensor_xyz.requires_grad:
        probes = probes_of(boxes)
        position, range_m = (part[..., rays.in_view > 0] for part in _positions(scan, rays))
        aims = rays.locate(probes.directions.flatten(1), torch.ones(probes.inside.numel()))[:2]
        aims = aims.reshape(2, len(boxes), -1)
        low, high = aims.amin(2, keepdim=True), aims.amax(2, keepdim=True)
        inside = torch.minimum(position[:2, None] - low, high - position[:2, None])
        weights = (inside / _PROBE_REACH).sigmoid().prod(0)
        exit_m = (probes.exit_m * probes.inside).sum(1) / (probes.inside.sum(1) + 1e-3)
        beyond = ((range_m - exit_m[:, None]) * 2).sigmoid()
        passing = (weights * beyond).sum(1) / (weights.sum(1) + 1)
        shares = shares._replace(
            passing=with_gradient_of(shares.passing, passing),
            lit=with_gradient_of(shares.lit, passing),
        )
    return torch.stack(leeway(shares), 1)
