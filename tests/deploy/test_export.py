from dataclasses import replace

import numpy as np
import onnx
import pytest

from steadysight import Detector, Frame
from steadysight.deploy import export, shipped
from steadysight.deploy.inputs import graph_inputs
from steadysight.deploy.runtime import Runtime
from steadysight.scene.boxes import turn

# Those that we use, of the operators that onnx-tensorrt's table lists as supported since 10.1.
TENSORRT_10_3 = set(
    """Abs Add And ArgMax Atan AveragePool Cast Clip Concat ConstantOfShape Conv Cos
    DepthToSpace Div Equal Exp Expand Flatten Floor Gather GatherElements Gemm Greater
    GreaterOrEqual Identity LayerNormalization Less LessOrEqual Log LogSoftmax MatMul Max
    MaxPool Min Mod Mul Neg Not Or Pad Pow Range Reciprocal ReduceMax ReduceMean ReduceMin
    ReduceSum Relu Reshape Resize Round ScatterElements Shape Sigmoid Sign Sin Slice Softmax
    Split Sqrt Squeeze Sub Tanh Tile TopK Transpose Unsqueeze Where""".split()  # noqa: SIM905
)


def assert_fit_for_tensorrt(path):
    trt = pytest.importorskip("tensorrt_rtx", reason="tensorrt-rtx is for x86-64 Linux")
    proto = onnx.load(path)
    assert [(opset.domain, opset.version <= 20) for opset in proto.opset_import] == [("", True)]
    assert {node.op_type for node in proto.graph.node} <= TENSORRT_10_3
    assert all(
        a.s == b"none" for node in proto.graph.node for a in node.attribute if a.name == "reduction"
    )
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    assert trt.OnnxParser(network, logger).parse(proto.SerializeToString())
    assert not [i for i in range(network.num_layers) if "PLUGIN" in str(network.get_layer(i).type)]
    for index in range(network.num_outputs):
        assert min(network.get_output(index).shape) > 0
    profile, config = builder.create_optimization_profile(), builder.create_builder_config()
    profile.set_shape("points", (1, 4), (120_000, 4), (300_000, 4))
    profile.set_shape("image", (1, 2, 2, 3), (1, 375, 1242, 3), (1, 1080, 1920, 3))
    config.add_optimization_profile(profile)
    assert builder.build_serialized_network(network, config).nbytes > 0


def test_the_shipped_file_builds_with_tensorrt():
    assert_fit_for_tensorrt(shipped.MODEL)


def test_the_shipped_file_is_the_shipped_checkpoint_under_todays_code(model, frame):
    inputs = graph_inputs(frame, model.config.image_hw)
    expected, actual = export.run_torch(model, inputs), Runtime(shipped.MODEL)(inputs)
    export.check_parity(expected, actual)
    for name in ("lidar_health", "camera_health", "missing_bearings"):
        np.testing.assert_allclose(actual[name], expected[name], atol=0.01)
    np.testing.assert_allclose(
        actual["image_scores"][:, :5], expected["image_scores"][:, :5], atol=0.01
    )
    assert (actual["obstacles"][:, 3] > 0).sum() == pytest.approx(
        (expected["obstacles"][:, 3] > 0).sum(), abs=2
    )
    assert shipped.MODEL.stat().st_size + shipped.CHECKPOINT.stat().st_size < 25e6


def test_a_graph_that_differs_from_torch_is_not_written(model, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "to_onnx", lambda *_: onnx.load(shipped.MODEL))
    for refiner in model.refiners:
        refiner.output.bias.data[2] += 0.5
    with pytest.raises(export.ParityError, match="differ"):
        export.export(model, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_an_all_round_graph_with_every_defence_sees_behind(cli, tmp_path, frame):
    path = tmp_path / "m.onnx"
    assert (
        cli(
            "export",
            "--out",
            path,
            "--range",
            -40,
            40,
            -20,
            20,
            "--with",
            "jpeg",
            "resize_pad",
            "squeezing",
            "patch_suppression",
        )[0]
        == 0
    )
    xyz = frame.points[:, :3]
    result = Detector(path)(replace(frame, points=np.vstack([xyz, turn(xyz, np.pi)])))
    assert (result.boxes[result.labels == "Car", 0] < 0).sum() >= 4
    assert sorted(round(float(np.sign(r.box[0]))) for r in result.rejected) == [-1, 1]
    assert_fit_for_tensorrt(path)


def test_without_defences_the_ghost_gets_through(cli, tmp_path, frame):
    path = tmp_path / "m.onnx"
    assert cli("export", "--out", path, "--without", "all")[0] == 0
    results = [Detector(path, min_score=0.1, seed=seed)(frame) for seed in (0, 1)]
    np.testing.assert_array_equal(results[0].camera.boxes, results[1].camera.boxes)
    assert results[0].class_uncertainty[:, 0].max() < 1e-5  # one sample cannot disagree
    assert (np.hypot(results[0].boxes[:, 0] - 19, results[0].boxes[:, 1]) < 1.5).any()
    assert (results[0].rejected, len(results[0].obstacles), results[0].health.ray_checks) == (
        (),
        0,
        False,
    )
    assert not Detector(path)(Frame(np.zeros((0, 4)))).health.ok


def test_a_range_that_does_not_fit_is_refused(cli, tmp_path):
    status, _, errors = cli("export", "--out", tmp_path / "m.onnx", "--range", 0, 69, -41, 41)
    assert (status, len(errors)) == (1, 1)
    assert errors[0].endswith("0 70 -40 40")
