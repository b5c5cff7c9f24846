from functools import cache

import pytest

from steadysight.cli.main import main
from steadysight.deploy import shipped


@pytest.fixture(scope="session")
def variant(tmp_path_factory):
    """The shipped weights, exported with an encoder and in a precision."""

    @cache
    def export(encoder, precision):
        if (encoder, precision) == ("occupancy", "fp32"):
            return shipped.MODEL
        path = tmp_path_factory.mktemp("variant") / f"{encoder}-{precision}.onnx"
        line = ["export", "--out", str(path), "--encoder", encoder, "--precision", precision]
        assert main(line + ["--calibrate-on", str(shipped.DEMO)] * (precision == "int8")) == 0
        return path

    return export


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("steadysight.deploy.engines.cache_folder", lambda: tmp_path / "cache")
