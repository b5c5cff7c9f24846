"""The C++ runner, built and installed as a user would."""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from steadysight import open_dataset
from steadysight.deploy import shipped

ROOT = Path(__file__).parents[2]
USER = """
#include <steadysight/detector.hpp>
int main(int, char** arguments) {
  const auto result = steadysight::Detector(arguments[1])(steadysight::Frame{});
  return result.objects.empty() && !result.healthy ? 0 : 1;
}
"""


def build(source, folder, *settings):
    subprocess.run(["cmake", "-S", source, "-B", folder, *settings], check=True)
    subprocess.run(["cmake", "--build", folder, "-j2"], check=True)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if not (runtime := os.environ.get("STEADYSIGHT_ONNXRUNTIME")):
        pytest.skip("needs ONNX Runtime for C++: set STEADYSIGHT_ONNXRUNTIME (docs/development.md)")
    folder = tmp_path_factory.mktemp("native")
    build(
        ROOT, folder / "build", f"-DCMAKE_PREFIX_PATH={runtime}", "-DCMAKE_CXX_FLAGS=-Wall -Werror"
    )
    subprocess.run(["cmake", "--install", folder / "build", "--prefix", folder / "usr"], check=True)
    return folder / "usr"


def run(prefix, *arguments):
    line = [prefix / "bin/steadysight-run", *arguments]
    return subprocess.run(line, capture_output=True, text=True)


def test_its_results_are_pythons(prefix, data, demo, detector, tmp_path):
    large = Image.open(demo.image_path).resize((2485, 751))
    large.save(tmp_path / "large.png")
    samples = [*open_dataset(data / "kitti_full")[:3], demo, replace(demo, image_path=None)]
    for sample in [*samples, replace(demo, image_path=tmp_path / "large.png")]:
        camera = [sample.image_path, sample.calibration_path] if sample.image_path else []
        theirs = json.loads(run(prefix, shipped.MODEL, sample.scan_path, *camera).stdout)
        ours = detector(sample.frame())
        assert theirs["labels"] == ours.labels.tolist()
        for name in ("boxes", "scores", "box_std"):
            np.testing.assert_allclose(
                np.ravel(theirs[name]), getattr(ours, name).ravel(), atol=0.02
            )
        assert [each["reason"] for each in theirs["rejected"]] == [r.reason for r in ours.rejected]
        assert len(theirs["obstacles"]) == pytest.approx(len(ours.obstacles), abs=2)
        assert theirs["health"]["ok"] == ours.health.ok


def test_bad_input_gets_one_line(prefix, demo, tmp_path):
    (tmp_path / "cut.bin").write_bytes(demo.scan_path.read_bytes()[:-3])
    (tmp_path / "m.engine").write_bytes(b"?")
    for arguments, name in [
        ((shipped.MODEL, tmp_path / "cut.bin"), "cut.bin"),
        ((tmp_path / "m.engine", demo.scan_path), "m.engine"),
        ((shipped.POINTPILLARS["cpu"], demo.scan_path), "not a steadysight detector"),
        ((shipped.MODEL, demo.scan_path, demo.image_path, demo.scan_path), "calibration key"),
    ]:
        failed = run(prefix, *arguments)
        assert (failed.returncode, failed.stdout, name in failed.stderr) == (1, "", True)


def test_another_project_finds_and_links_it(prefix, tmp_path):
    (tmp_path / "user.cpp").write_text(USER)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(user CXX)\n"
        "find_package(steadysight 0.1 REQUIRED)\nadd_executable(user user.cpp)\n"
        "target_link_libraries(user steadysight::steadysight)\n"
    )
    build(tmp_path, tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    model = prefix / "share/steadysight/model.onnx"
    assert subprocess.run([tmp_path / "build/user", model]).returncode == 0
