"""The base install, outside the checkout, from a wheel and from a git URL."""

import json
import os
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
