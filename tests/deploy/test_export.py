from dataclasses import replace

import numpy as np
import onnx
import pytest

from steadysight import Detector, Frame, open_dataset
from steadysight.deploy import export, shipped
from steadysight.deploy.engines import build_engine
from steadysight.deploy.inputs import graph_inputs
from steadysight.deploy.model_file import ModelFile
from steadysight.deploy.parity import ParityError, check_parity
from steadysight.deploy.runtime import Runtime, read_metadata
from steadysight.scene.boxes import turn
from steadysight.scene.frame import MAX_GPU_POINTS
from steadysight.scene.overlap import iou_3d

# Those that we use, of the operators that onnx-tensorrt's table lists as supported since 10.1.
TENSORRT_10_3 = set(
    """Abs Add And ArgMax Atan AveragePool Cast Clip Concat ConstantOfShape Conv Cos
    DequantizeLinear QuantizeLinear
    DepthToSpace Div Equal Exp Expand Flatten Floor Gather GatherElements Gemm Greater
    GreaterOrEqual Identity LayerNormalization Less LessOrEqual Log LogSoftmax MatMul Max
    MaxPool Min Mod Mul Neg Not Or Pad Pow Range Reciprocal ReduceMax ReduceMean ReduceMin
    ReduceSum Relu Reshape Resize Round ScatterElements ScatterND Shape Sigmoid Sign Sin
    Slice Softmax Split Sqrt Squeeze Sub Tanh Tile TopK Transpose Unsqueeze
    Where""".split()  # noqa: SIM905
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
    file = ModelFile.of(path, read_metadata(path))
    assert len(build_engine(trt, path, file.profile(MAX_GPU_POINTS), file.summary)) > 1e6


@pytest.mark.parametrize("encoder", ["occupancy", "sparse"])
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_each_variant_builds_with_tensorrt_and_finds_the_cars(variant, demo, encoder, precision):
    path = variant(encoder, precision)
    assert_fit_for_tensorrt(path)
    detector = Detector(path)
    assert (detector.config.encoder, detector.precision) == (encoder, precision)
    labels = demo.labels()
    cars = labels.where(labels.named("Car")).lidar_boxes(demo.calibration())
    assert iou_3d(cars[:, None], detector(demo.frame()).boxes[None]).max(1).min() > 0.5
    for points in (np.zeros((0, 4)), np.random.default_rng(0).uniform(-70, 70, (50_000, 4))):
        outputs = detector.outputs(replace(demo.frame(), points=points))
        assert all(np.isfinite(value).all() for value in outputs.values())


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_lower_precision_is_in_the_networks_and_nowhere_else(variant, precision):
    graph = onnx.shape_inference.infer_shapes(onnx.load(variant("occupancy", precision))).graph
    kinds = {each.name: each.type.tensor_type.elem_type for each in graph.value_info}
    low = {name for name, kind in kinds.items() if kind == onnx.TensorProto.FLOAT16}
    low |= {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    readers = [node for node in graph.node if low.intersection(node.input)]
    for part in ("/bev/", "/camera/", "/informed"):
        assert sum(n.name.startswith(part) and n.op_type in ("Conv", "Gemm") for n in readers) >= 4
    layers = {"Conv", "Gemm", "Relu", "Add", "Resize", "Cast", "Reshape", "Transpose", "Shape"}
    assert {node.op_type for node in readers} <= layers


@pytest.mark.parametrize(("precision", "share"), [("fp16", 0.99), ("int8", 0.95)])
def test_lower_precision_keeps_the_boxes_of_real_frames(variant, detector, data, precision, share):
    lower, moves = Detector(variant("occupancy", precision)), []
    for sample in open_dataset(data / "kitti", "train")[::8]:
        full, other = detector(sample.frame()), lower(sample.frame())
        sure = full.boxes[full.scores > 0.5, None, :3]
        moves += list(np.linalg.norm(sure - other.boxes[:, :3], axis=2).min(1, initial=9))
    assert len(moves) > 50
    assert np.mean(np.array(moves) < 0.1) >= share


def test_int8_needs_frames_to_calibrate_on(cli, tmp_path):
    status, _, errors = cli("export", "--out", tmp_path / "m.onnx", "--precision", "int8")
    assert (status, "--calibrate-on" in errors[0]) == (1, True)


def test_the_shipped_file_is_the_shipped_checkpoint_under_todays_code(model, frame):
    inputs = graph_inputs(frame, model.config)
    expected, actual = export.run_torch(model, inputs), Runtime(shipped.MODEL)(inputs)
    check_parity(expected, actual, "the file")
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
    with pytest.raises(ParityError, match="differ"):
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
