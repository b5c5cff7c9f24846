import json

import numpy as np
import pytest
import torch

from steadysight import Forecaster, InputError
from steadysight.data.trajectories import read_scenarios
from steadysight.metrics.forecasting import forecast_errors
from steadysight.safety.forecast_attacks import MAX_ACCELERATION, deviation_m
from steadysight.safety.forecaster import constant_velocity


def test_constant_velocity_gives_the_published_figures(data):
    scenarios = read_scenarios(data / "argoverse1/val.npz", 3)
    errors = forecast_errors(constant_velocity(scenarios.past, 3).futures, scenarios.future[:, 0])
    assert list(errors.values()) == pytest.approx([2.50, 5.66, 0.73], abs=0.006)


def test_official_files_are_read(data):
    path = data / "argoverse1/csv/2468.csv"
    agent = np.array(
        [line.split(",")[3:5] for line in path.read_text().splitlines() if "AGENT" in line], float
    )
    scenarios = read_scenarios(path, 3)
    np.testing.assert_allclose(
        np.vstack([scenarios.past[0, 0], scenarios.future[0, 0]]), agent - agent[19], atol=1e-4
    )
    longer = read_scenarios(data / "argoverse2/motion-forecasting", 6)
    assert longer.future.shape == (7, 12, 60, 2)  # the eighth has no future
    assert np.nanmin(np.linalg.norm(longer.lanes, axis=3), axis=(1, 2)).max() < 5
    with pytest.raises(InputError, match="no scenario has a future of 6 s"):
        read_scenarios(path, 6)


def test_a_forecast_turns_with_its_scene(data):
    past, _, lanes = read_scenarios(data / "argoverse1/csv", 3)
    turn, forecaster = np.array([[0.6, 0.8], [-0.8, 0.6]], "f4"), Forecaster()
    plain, turned = (
        forecaster.of_scenarios(past, lanes),
        forecaster.of_scenarios(past @ turn, lanes @ turn),
    )
    np.testing.assert_allclose(turned.best_guess, plain.best_guess @ turn, atol=0.2)


def test_any_controls_give_a_path_that_can_be_driven():
    torch.manual_seed(0)
    path = deviation_m(torch.nn.functional.normalize(torch.randn(500, 8, 2), dim=2), 0.5)
    assert 0.49 < path.norm(dim=2).max() < 0.5001
    assert 1 < path.diff(2, dim=1).norm(dim=2).max() * 100 < MAX_ACCELERATION + 0.01


@pytest.mark.parametrize("how", [(), ("--queries", 48)])
def test_attacks_make_forecasts_worse(cli, data, tmp_path, how):
    assert (
        cli("forecast", "attack", data / "argoverse1/csv", "--json", tmp_path / "a.json", *how)[0]
        == 0
    )
    rows = json.loads((tmp_path / "a.json").read_text())
    assert rows["attacked, best guess"]["fde_m"] > rows["best guess"]["fde_m"] + 2


@pytest.mark.parametrize("kind", ["mlp", "gru", "lstm"])
def test_each_kind_trains_and_exports_at_another_horizon(cli, data, tmp_path, kind):
    folder, more = (
        data / "argoverse2/motion-forecasting",
        ("--horizon", 5, "--steps", 24, "--harden"),
    )
    assert cli("forecast", "train", folder, "--kind", kind, "--out", tmp_path, *more)[0] == 0
    assert (
        cli(
            "forecast",
            "evaluate",
            folder,
            "--model",
            tmp_path / "model.onnx",
            "--json",
            tmp_path / "a.json",
        )[0]
        == 0
    )
    rows = json.loads((tmp_path / "a.json").read_text())
    assert rows["best of 6"]["fde_m"] < rows["constant velocity"]["fde_m"]
