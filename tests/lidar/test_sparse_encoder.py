from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from steadysight.deploy.checkpoint import load_shipped
from steadysight.deploy.export import run_torch
from steadysight.deploy.inputs import graph_inputs
from steadysight.lidar.neighbour_tables import neighbours, sites_of


@pytest.mark.parametrize("seed", range(4))
def test_tables_give_a_dense_convolution_at_the_filled_voxels(seed):
    torch.manual_seed(seed)
    filled, weight = (torch.rand(9, 14, 6) < 0.1 * (seed + 1)).float(), torch.randn(27)
    volume = torch.randn(9, 14, 6) * filled
    sites, count = sites_of(filled, 400), int(filled.sum())
    assert sites.places[:, 1 : count + 1].T.tolist() == filled.nonzero().tolist()
    assert (sites.used.sum(), sites.overflow, sites_of(filled, count - 1).overflow) == (count, 0, 1)
    places = sites.places.long().unbind()
    table = neighbours(sites, sites, (3, 3, 3), (1, 1, 1), 1)
    dense = functional.conv3d(volume[None], weight.reshape(1, 1, 3, 3, 3), padding=1)[0]
    used = sites.used[:, 0]
    torch.testing.assert_close((volume[places] * used)[table] @ weight * used, dense[places] * used)


def test_voxels_past_the_capacity_are_flagged(frame):
    model = load_shipped("sparse")
    model.defences = replace(model.defences, health=False, point_purification=False)
    crowd = np.random.default_rng(0).uniform([0, -40, -1.5, 0], [70, 40, 1, 1], (60_000, 4))
    degraded = [
        run_torch(model, graph_inputs(replace(frame, points=points), model.config))["lidar_health"][
            1
        ]
        for points in (frame.points, np.vstack([frame.points, crowd]))
    ]
    assert degraded == [0, 1]
