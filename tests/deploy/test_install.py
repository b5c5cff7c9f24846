"""The base install, outside the checkout, from a wheel and from a git URL."""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_demo_and_detect_run_without_torch(tmp_path, dataset, source):
    environment = {
        k: v for k, v in os.environ.items() if k != "PYTHONPATH" and not k.startswith("GIT_")
    }

    def run(*command, check=True):
        return subprocess.run(
            command, cwd=tmp_path, env=environment, check=check, capture_output=True, text=True
        )

    copy = tmp_path / "copy"
    shutil.copytree(ROOT / "steadysight", copy / "steadysight")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", copy)
        target = next(tmp_path.glob("*.whl"))
    else:
        for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
            run(
                "git",
                "-C",
                copy,
                "-c",
                "user.name=test",
                "-c",
                "user.email=test@example.invalid",
                *step,
            )
        target = f"git+{copy.as_uri()}"
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "--no-compile", target)
    shutil.rmtree(copy)

    assert "torch" not in run("env/bin/pip", "list").stdout
    assert "simulated" in run("env/bin/steadysight", "demo").stdout
    run("env/bin/steadysight", "detect", dataset, "--out", "found")
    assert "Car" in json.loads((tmp_path / "found/000001.json").read_text())["labels"]
    refused = run("env/bin/steadysight", "export", "--out", "m.onnx", check=False)
    assert (refused.returncode, "[train]" in refused.stderr, refused.stderr.count("\n")) == (
        1,
        True,
        1,
    )


@pytest.mark.skipif(platform.machine() != "x86_64", reason="PyPI's GPU wheel is for x86-64")
def test_the_gpu_installs_leave_one_onnx_runtime(tmp_path):
    def shell(line):
        clean = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
        clean |= {"PATH": f"{tmp_path}/bin:{clean['PATH']}", "PIP_NO_COMPILE": "0"}
        return subprocess.run(
            line, shell=True, cwd=tmp_path, env=clean, capture_output=True, text=True
        )

    def runtimes():
        return [word for word in shell("pip list").stdout.split() if word.startswith("onnxruntime")]

    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    shell(f"pip install '{ROOT}[gpu]'")
    assert runtimes() == ["onnxruntime"]
    detect = f"steadysight detect {ROOT}/steadysight/assets/demo --out found --backend cuda"
    shell("pip install onnxruntime-gpu")  # the usual mistake
    message, _, fix = shell(detect).stderr.partition("; run: ")
    assert "lie over each other" in message
    assert fix.strip() in (ROOT / "docs/deployment.md").read_text()
    shell(fix)
    assert runtimes() == ["onnxruntime-gpu"]
    refused = shell(detect)  # it is there, and has no GPU to start on
    assert (refused.returncode, "did not start" in refused.stderr) == (1, True)
    assert shell("steadysight demo").returncode == 0
