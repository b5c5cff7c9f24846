from copy import copy

import pytest

from steadysight import Detector
from steadysight.attacks.attempt import Attacker, Attempt
from steadysight.attacks.trials import LabelledFrame, Trial
from steadysight.attacks.victims import Exported
from steadysight.defences.switches import Defences
from steadysight.deploy import shipped
from steadysight.deploy.checkpoint import load_checkpoint
from steadysight.deploy.export import export


@pytest.fixture(scope="session")
def defended(detector):
    return Exported(detector, load_checkpoint(shipped.CHECKPOINT).requires_grad_(False))


@pytest.fixture(scope="session")
def undefended(defended, tmp_path_factory):
    model, path = copy(defended.model), tmp_path_factory.mktemp("plain") / "plain.onnx"
    model.defences = Defences.none()
    export(model, path)
    return Exported(Detector(path), model, "lidar")


@pytest.fixture(scope="session")
def scene(demo):
    return LabelledFrame.of(demo)


@pytest.fixture
def attempt(scene):
    """On the demo frame; the goal is to hide its oncoming car unless another is given."""
    return lambda victim, goal=None, **settings: Attempt(
        Attacker(victim, **settings), Trial(0, scene, goal or scene.cars[0])
    )
