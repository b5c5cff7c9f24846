import os
import shutil
from pathlib import Path

import pytest

from steadysight import Detector, open_dataset
from steadysight.cli.main import main
from steadysight.deploy import shipped


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("STEADYSIGHT_NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("STEADYSIGHT_DATA")
    if not folder:
        pytest.skip("needs the real data: set STEADYSIGHT_DATA (see docs/development.md)")
    return Path(folder)


@pytest.fixture(scope="session")
def detector():
    return Detector()


@pytest.fixture(scope="session")
def demo():
    return open_dataset(shipped.DEMO)[0]


@pytest.fixture(scope="session")
def frame(demo):
    return demo.frame()


@pytest.fixture
def model():
    from steadysight.deploy.checkpoint import load_checkpoint

    return load_checkpoint(shipped.CHECKPOINT)


@pytest.fixture
def dataset(tmp_path):
    """Three copies of the demo frame, in the object layout."""
    root = tmp_path / "kitti"
    for source in shipped.DEMO.glob("*/000000.*"):
        folder = root / "training" / source.parent.name
        folder.mkdir(parents=True)
        for number in range(3):
            shutil.copy(source, folder / f"00000{number}{source.suffix}")
    (root / "ImageSets").mkdir()
    for split in ("train", "val"):
        (root / "ImageSets" / f"{split}.txt").write_text("000000\n000001\n000002\n")
    return root


@pytest.fixture
def cli(capsys):
    """Runs a command; gives its exit status, its output and its lines of errors."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return status, captured.out, captured.err.splitlines()

    return run
