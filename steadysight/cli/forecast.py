"""Train, score or attack a forecaster, on Argoverse 1 or 2 scenarios.

examples:
  steadysight forecast evaluate argoverse1/val.npz
  steadysight forecast train argoverse2/train --kind lstm --horizon 6 --harden --out run
  steadysight forecast attack argoverse1/val.npz --model run/model.onnx --queries 240
"""

import argparse
from pathlib import Path

from steadysight.data.trajectories import Scenarios, read_scenarios
from steadysight.deploy import shipped
from steadysight.metrics.forecasting import forecast_errors
from steadysight.safety.forecaster import Forecast, Forecaster, constant_velocity
from steadysight.scene.arrays import Floats
from steadysight.scene.errors import InputError
from steadysight.scene.files import write_json

FORMAT_VERSION = 1


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    train, evaluate, attack = map(actions.add_parser, ("train", "evaluate", "attack"))
    for each in (train, evaluate, attack):
        each.add_argument("scenarios", type=Path, help="a .npz, .csv or .parquet, or a folder")
    train.add_argument("--out", type=Path, required=True, metavar="DIR")
    train.add_argument("--kind", choices=("mlp", "gru", "lstm"), default="mlp")
    train.add_argument("--horizon", type=float, default=3.0, help="seconds (default: 3)")
    train.add_argument("--futures", type=int, default=6, choices=range(1, 33), metavar="K")
    train.add_argument("--steps", type=int, default=5000)
    train.add_argument("--harden", action="store_true", help="learn from attacked histories too")
    for each in (evaluate, attack):
        each.add_argument("--model", type=Path, default=shipped.FORECASTER.with_suffix(".onnx"))
        each.add_argument("--count", type=int, metavar="N", help="only the first N scenarios")
        each.add_argument("--json", type=Path, metavar="FILE")
    attack.add_argument(
        "--budget", type=float, default=0.5, help="metres off the path (default: 0.5)"
    )
    attack.add_argument("--queries", type=int, help="use so many to a scenario, and no gradient")


def run(options: argparse.Namespace) -> int:
    if options.action == "train":
        from steadysight.safety.forecast_training import train_forecaster

        scenarios = read_scenarios(options.scenarios, options.horizon)
        settings = (options.kind, options.horizon, options.futures, options.harden, options.steps)
        print(f"wrote {train_forecaster(scenarios, *settings, options.out)}")
        return 0
    if options.count is not None and options.count < 1:
        raise InputError("--count must be 1 or more")
    forecaster = Forecaster(options.model)
    scenarios = read_scenarios(options.scenarios, forecaster.horizon_s).where(slice(options.count))
    truth = scenarios.future[:, 0]
    steady = constant_velocity(scenarios.past, forecaster.horizon_s)
    rows = {"constant velocity": forecast_errors(steady.futures, truth)}
    rows |= _scores("", forecaster.of_scenarios(scenarios.past, scenarios.lanes), truth)
    if options.action == "attack":
        past = _attacked(forecaster, scenarios, options)
        rows |= _scores("attacked, ", forecaster.of_scenarios(past, scenarios.lanes), truth)
    print(f"{f'{len(truth)} scenarios, {forecaster.horizon_s:g} s':28}  ADE m  FDE m  missed")
    for name, row in rows.items():
        print(f"{name:28}{row['ade_m']:7.2f}{row['fde_m']:7.2f}{row['miss_rate']:8.0%}")
    if options.json:
        write_json(
            options.json, {"format_version": FORMAT_VERSION, "scenarios": len(truth), **rows}
        )
    return 0


def _scores(prefix: str, forecast: Forecast, truth: Floats) -> dict[str, dict[str, float]]:
    return {
        f"{prefix}best guess": forecast_errors(forecast.best_guess[:, None], truth),
        f"{prefix}likeliest future": forecast_errors(forecast.futures[:, :1], truth),
        f"{prefix}best of {forecast.futures.shape[1]}": forecast_errors(forecast.futures, truth),
    }


def _attacked(forecaster: Forecaster, scenarios: Scenarios, options: argparse.Namespace) -> Floats:
    import torch

    from steadysight.deploy.networks import load_network
    from steadysight.safety.forecast_attacks import attacked_histories
    from steadysight.safety.forecast_net import ForecastNet

    if not 0 < options.budget <= 5 or (options.queries is not None and options.queries < 12):
        raise InputError("--budget must be over 0 and at most 5, and --queries 12 or more")

    def asked(past: torch.Tensor, lanes: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(forecaster.of_scenarios(past.numpy(), lanes.numpy()).best_guess)

    if options.queries:
        return attacked_histories(asked, scenarios, options.budget, options.queries)
    network = load_network(ForecastNet, options.model.with_suffix(".safetensors"))
    return attacked_histories(lambda *given: network(*given)[0], scenarios, options.budget, None)
