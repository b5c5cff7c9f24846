import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from steadysight import Detector, InputError
from steadysight.deploy import shipped
from steadysight.deploy.inputs import graph_inputs, rounded_up
from steadysight.deploy.parity import ParityError, check_parity
from steadysight.deploy.torch_graph import TorchGraph

ON_GPU = ["tensorrt", "ort-tensorrt", "cuda", "torch"]


def variations(frame):
    return [
        frame,
        replace(frame, image=None),
        replace(frame, points=frame.points[::2], image=frame.image[:300, :900]),
    ]


@pytest.mark.parametrize("kind", [("occupancy", "fp32"), ("occupancy", "int8"), ("sparse", "fp32")])
def test_torch_gives_what_onnx_runtime_gives(variant, frame, kind):
    ours, theirs = Detector(variant(*kind), "torch"), Detector(variant(*kind), "cpu")
    assert ours.backend == "torch"
    for each in variations(frame):
        expected, actual = theirs.outputs(each), ours.outputs(each)
        check_parity(expected, actual, "torch", kind[1])
        assert (expected["segmentation"] == actual["segmentation"]).mean() > 0.95


@pytest.mark.parametrize("kind", [("occupancy", "fp16"), ("sparse", "int8")])
def test_torch_never_reads_from_its_device_and_uploads_only_once(variant, detector, frame, kind):
    """A meta tensor has no values to read. Either would break the recording of a CUDA graph."""
    graph = TorchGraph(variant(*kind), torch.device("meta"))
    inputs = {
        k: torch.tensor(v).to("meta") for k, v in graph_inputs(frame, detector.config).items()
    }
    assert graph(inputs)["boxes"].shape == (48, 7)
    uploaded = dict(graph._copies)
    graph(inputs)
    assert all(graph._copies[name] is uploaded[name] for name in graph._copies)


@pytest.mark.parametrize(
    ("backend", "fix"),
    [("tensorrt", "pip install tensorrt"), ("cuda", "onnxruntime-gpu"), ("ort-tensorrt", "-gpu")],
)
def test_a_missing_back_end_is_an_error_that_names_the_fix(backend, fix):
    with pytest.raises(InputError, match=fix):
        Detector(backend=backend)


def test_auto_says_when_it_leaves_a_gpu_unused(monkeypatch):
    monkeypatch.setattr("steadysight.deploy.detector.has_gpu", lambda: True)
    with pytest.warns(UserWarning, match="CPU is used.*tensorrt"):
        assert Detector().backend == "cpu"


@pytest.mark.parametrize("backend", ["cpu", "torch"])
def test_threads_may_share_a_detector(frame, backend):
    detector, frames = Detector(backend=backend), variations(frame) * 3
    alone = [detector(each).boxes for each in frames[:3]] * 3
    with ThreadPoolExecutor(4) as pool:
        for result, expected in zip(pool.map(detector, frames), alone, strict=True):
            np.testing.assert_allclose(result.boxes, expected, atol=1e-3)


def test_scans_are_padded_to_few_lengths_and_by_little():
    counts = np.arange(20_000, 300_000)
    lengths = np.array([rounded_up(int(count)) for count in counts])
    assert ((lengths >= counts) & (lengths < 1.07 * counts)).all()
    assert len(set(lengths)) < 70


@pytest.mark.parametrize("name", ["boxes", "scores", "obstacles", "lidar_health"])
@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_the_check_notices_each_kind_of_difference(detector, frame, name, precision):
    right = detector.outputs(frame)
    with pytest.raises(ParityError):
        check_parity(right, right | {name: right[name] * 0}, "it", precision)


def test_bench_times_each_precision_beside_the_baseline(cli, tmp_path):
    status, out, _ = cli("bench", "--calls", 2, "--json", tmp_path / "b.json")
    rows = json.loads((tmp_path / "b.json").read_text())["rows"]
    assert (status, "PointPillars" in out) == (0, True)
    assert [row["precision"] for row in rows] == ["fp32", "fp16", "int8", "fp32"]
    assert all(0 < row["median_ms"] <= row["p99_ms"] for row in rows)
    assert rows[0]["times_faster"] == pytest.approx(rows[3]["median_ms"] / rows[0]["median_ms"])
    assert cli("bench", "--backend", "cuda", "--model", shipped.MODEL)[0] == 1


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("backend", ON_GPU)
def test_a_gpu_gives_what_the_cpu_gives(variant, frame, backend, precision):
    path = variant("occupancy", precision)
    gpu, cpu = Detector(path, backend, max_points=50_000), Detector(path, "cpu")
    assert gpu.device == "cuda"
    frames = variations(frame) * 2
    with ThreadPoolExecutor(3) as pool:
        for each, outputs in zip(frames, pool.map(gpu.outputs, frames), strict=True):
            check_parity(cpu.outputs(each), outputs, backend, precision)
    with pytest.raises(InputError, match="max_points"):
        gpu(replace(frame, points=np.zeros((50_001, 4))))
