import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from steadysight import Detector, InputError
from steadysight.deploy import shipped
from steadysight.deploy.inputs import Staging, graph_inputs, padded, rounded_up
from steadysight.deploy.parity import ParityError, check_parity
from steadysight.deploy.torch_branches import Compiler, branches
from steadysight.deploy.torch_graph import TorchGraph

ON_GPU = ["tensorrt", "ort-tensorrt", "torch-compiled", "cuda", "torch"]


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


def tensors(frame, detector):
    inputs = graph_inputs(frame, detector.config)
    return {name: torch.tensor(each.copy()) for name, each in inputs.items()}


@pytest.mark.parametrize("kind", [("occupancy", "fp16"), ("sparse", "int8")])
def test_torch_never_reads_from_its_device(variant, detector, frame, kind):
    """A meta tensor has no values to read, and a read would break the recording of a CUDA graph."""
    inputs = {name: each.to("meta") for name, each in tensors(frame, detector).items()}
    plan = TorchGraph(variant(*kind), torch.device("meta")).run(inputs)
    assert plan.outputs["boxes"].shape == (48, 7)


def test_branches_give_the_whole_and_compile_once_for_all_images(detector, frame, monkeypatch):
    compiled = []
    monkeypatch.setattr(torch, "compile", lambda traced, **_: compiled.append(traced) or traced)
    graph, compiler, counts = TorchGraph(shipped.MODEL, torch.device("cpu")), Compiler(), []
    other = replace(frame, points=frame.points * np.float32(0.9), image=frame.image[:300, :900])
    for each in (frame, other, replace(frame, image=None)):
        plan = graph.run(values := tensors(each, detector))
        values |= plan.by_shape
        for branch in branches(plan):
            given = [values[name] for name in branch.sources]
            made = compiler(branch, branch.work(plan.weights), given)(*given)
            values.update(zip(branch.targets, made, strict=True))
        actual = {name: values[name].numpy() for name in plan.outputs}
        check_parity(detector.outputs(each), actual, "the branches")
        counts.append(len(compiled))
    assert 3 < counts[0] == counts[-1]


def test_a_staged_scan_leaves_nothing_of_the_last():
    rng, pinned, device = np.random.default_rng(0), *np.ones((2, 50, 4), np.float32)
    staging = Staging(pinned)
    for count in rng.integers(1, 51, 40):
        rows = staging.fill(points := rng.random((count, 4), np.float32))
        device[:rows] = pinned[:rows]
        np.testing.assert_array_equal(device, padded(points, 50))


@pytest.mark.parametrize(
    ("backend", "fix"),
    [
        ("tensorrt", "pip install tensorrt"),
        ("cuda", "onnxruntime-gpu"),
        ("ort-tensorrt", "-gpu"),
        ("torch-compiled", "torch for CUDA"),
    ],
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


@pytest.mark.gpu
def test_a_recorded_cuda_graph_carries_each_scan_there_and_back():
    """What the TensorRT back end asks of CUDA, with a copy in the engine's place."""
    from steadysight.deploy import cuda

    stream, rng = cuda.Stream(), np.random.default_rng(0)
    given, taken = (cuda.Buffer((1000, 4), np.float32) for _ in range(2))
    kind = cuda.cudart.cudaMemcpyKind.cudaMemcpyDeviceToDevice

    def work():
        given.upload(stream)
        cuda.call("cudaMemcpyAsync", taken.device, given.device, 16_000, kind, stream.handle)
        taken.download(stream)

    recording = cuda.Recording(stream, work)
    for count in (700, 1000, 3):
        given.fill(points := rng.random((count, 4), np.float32))
        recording.replay()
        stream.wait()
        np.testing.assert_array_equal(taken.array, padded(points, 1000))
    assert cuda.gpu_name().startswith(torch.cuda.get_device_name())
