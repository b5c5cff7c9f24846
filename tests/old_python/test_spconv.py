import numpy as np
import torch

from steadysight.deploy.checkpoint import load_shipped
from steadysight.deploy.runtime import Runtime
from steadysight.lidar.occupancy import Voxels
from steadysight.lidar.scan import Scan
from steadysight.lidar.sparse_encoder import SparseEncoder


def test_the_exported_encoder_equals_spconv(frame, tmp_path):
    model = load_shipped("sparse")
    xyz = Scan.levelled(torch.tensor(frame.points[:, :3].T)).xyz
    occupancy = Voxels.of(model.config.grid).occupancy(xyz)[None]
    encoder, path = model.bev.sparse, tmp_path / "encoder.onnx"
    torch.onnx.export(encoder, (occupancy * 0,), path, input_names=["occupancy"], dynamo=False)
    features, overflow = Runtime(path)({"occupancy": occupancy.numpy()}).values()
    expected = encoder.on_spconv(occupancy).detach().numpy()
    assert (expected.max() > 1, overflow) == (True, 0)
    np.testing.assert_allclose(features, expected, atol=1e-4)


def test_spconv_gives_the_right_gradients_with_many_threads():
    torch.manual_seed(0)
    encoder, occupancy = SparseEncoder(16).eval(), (torch.rand(1, 32, 32, 32) < 0.05).float()
    threads, weights = torch.get_num_threads(), list(encoder.parameters())
    torch.set_num_threads(4)
    theirs = torch.autograd.grad(encoder.on_spconv(occupancy).square().sum(), weights)
    assert torch.get_num_threads() == 4
    torch.set_num_threads(threads)
    ours = torch.autograd.grad(encoder.on_tables(occupancy)[0].square().sum(), weights)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-3)
