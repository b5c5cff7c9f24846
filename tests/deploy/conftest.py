import os

import pytest

from steadysight.cli.main import main
from steadysight.deploy import shipped


@pytest.fixture(scope="session")
def variant(tmp_path_factory):
    """The shipped weights, exported with an encoder and in a precision."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:  # the workers share their exports
        folder = folder.parent

    def export(encoder, precision):
        if (encoder, precision) == ("occupancy", "fp32"):
            return shipped.MODEL
        path = folder / f"{encoder}-{precision}.onnx"
        line = ["export", "--out", str(path), "--encoder", encoder, "--precision", precision]
        line += ["--calibrate-on", str(shipped.DEMO)] * (precision == "int8")
        assert path.exists() or main(line) == 0
        return path

    return export


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("steadysight.deploy.engines.cache_folder", lambda: tmp_path / "cache")
