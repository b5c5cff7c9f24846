"""The forecasting network: an MLP, GRU or LSTM on a history, which then attends to its scene."""

import math
from typing import ClassVar

import torch
from torch import Tensor, nn

from steadysight.data.trajectories import AGENTS, HISTORY, LANE_POINTS, LANES, STEP_S
from steadysight.deploy.networks import Network

_WIDTH, _HEADS, _KNOTS = 96, 4, 5
_UNIT_M = 10.0


def _mlp(inputs: int, outputs: int = _WIDTH) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, _WIDTH), nn.LayerNorm(_WIDTH), nn.ReLU(), nn.Linear(_WIDTH, outputs)
    )


class _Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.think = nn.LayerNorm(_WIDTH), _mlp(_WIDTH)
        self.ask, self.offer = nn.Linear(_WIDTH, _WIDTH), nn.Linear(_WIDTH, 2 * _WIDTH)

    def forward(self, state: Tensor, scene: Tensor, there: Tensor) -> Tensor:
        def by_head(rows: Tensor) -> Tensor:
            return rows.reshape(-1, int(rows.shape[1]), _HEADS, _WIDTH // _HEADS).transpose(1, 2)

        keys, values = map(by_head, self.offer(scene).chunk(2, 2))
        match = (
            by_head(self.ask(self.norm(state))) @ keys.transpose(2, 3) * (_WIDTH / _HEADS) ** -0.5
        )
        heard = (match + (there[:, None, None] - 1) * 1e4).softmax(3) @ values
        state = state + heard.transpose(1, 2).flatten(2)
        thought: Tensor = state + self.think(state)
        return thought


def _filled(places: Tensor) -> tuple[Tensor, Tensor]:
    there = places.abs().sum(-1, keepdim=True) < 1e6  # false for NaN
    return torch.where(there, places, 0.0), there.float()


def _described(places: Tensor, there: Tensor, gain: float) -> Tensor:
    """(..., T, 5): each place, the step that led to it, and whether it is known."""
    steps = (places[..., 1:, :] - places[..., :-1, :]) * there[..., 1:, :] * there[..., :-1, :]
    steps = torch.cat([steps[..., :1, :], steps], -2)
    return torch.cat([places * there / _UNIT_M, steps * gain, there], -1)


class ForecastNet(Network):
    """Gives one best guess, several futures, and their weights. Inputs are as in `Scenarios`."""

    task, outputs = "forecasting", ("best_guess", "futures", "weights")
    free_axes: ClassVar = {"past": {0: "S"}, "lanes": {0: "S"}}
    curves: Tensor

    def __init__(self, kind: str, horizon_s: float, futures: int) -> None:
        super().__init__(kind=kind, horizon_s=horizon_s, futures=futures)
        recurrent = {"gru": nn.GRU, "lstm": nn.LSTM}.get(kind)
        self.own = (
            _mlp(5 * HISTORY) if recurrent is None else recurrent(5, _WIDTH, batch_first=True)
        )
        self.neighbour, self.lane = _mlp(5 * HISTORY), _mlp(5 * LANE_POINTS)
        self.survey = _Attention()
        self.intents = nn.Parameter(torch.randn(1 + futures, _WIDTH) * 0.5)
        self.plans = nn.ModuleList(_Attention() for _ in range(2))
        self.head = _mlp(_WIDTH, 2 * _KNOTS + 1)
        # A future is a Bezier curve from the last place, so it is smooth whatever the horizon.
        share = torch.linspace(0, 1, round(horizon_s / STEP_S) + 1)[1:, None]
        knots = torch.arange(1, _KNOTS + 1)
        ways = torch.tensor([math.comb(_KNOTS, int(knot)) for knot in knots])
        self.register_buffer("curves", ways * share**knots * (1 - share) ** (_KNOTS - knots))
        self.register_buffer("knots_s", (knots / _KNOTS * horizon_s)[:, None])

    def example(self, size: int) -> dict[str, Tensor]:
        past = torch.randn(size, AGENTS, HISTORY, 2).add(1).cumsum(2)
        past[:, 5:, :7] = torch.nan
        return {"past": past, "lanes": torch.randn(size, LANES, LANE_POINTS, 2) * 9}

    def forward(self, past: Tensor, lanes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (past, seen), (lanes, mapped) = _filled(past), _filled(lanes)
        now = past[:, :1, -1:]
        # Least squares over the last second, through the last place; any step may be missing.
        ago_s = torch.arange(10, 0, -1, device=past.device)[:, None] * STEP_S * seen[:, 0, -11:-1]
        velocity = ((now[:, 0] - past[:, 0, -11:-1]) * ago_s).sum(1) / ((ago_s**2).sum(1) + 1e-6)
        heading = velocity + velocity.new_tensor([1e-3, 0])
        cos, sin = (heading / heading.norm(dim=1, keepdim=True).clamp(min=1e-6)).unbind(1)
        axes = torch.stack([torch.stack([cos, -sin], 1), torch.stack([sin, cos], 1)], 1)[:, None]

        agents = _described((past - now) @ axes, seen, 1.0)
        own = (
            self.own(agents[:, :1].flatten(2))
            if isinstance(self.own, nn.Sequential)
            else self.own(agents[:, 0])[0][:, -1:]
        )
        roads = self.lane(_described((lanes - now) @ axes, mapped, 0.5).flatten(2))
        scene = torch.cat([own, self.neighbour(agents[:, 1:].flatten(2)), roads + own], 1).relu()
        there = torch.cat([seen[:, :, -1, 0], mapped[:, :, 0, 0]], 1)
        state = self.survey(own, scene, there) + self.intents
        for plan in self.plans:
            state = plan(state, scene, there)
        out = self.head(state)

        knots_s = self.get_buffer("knots_s")
        changes = out[..., 1:].reshape(-1, len(self.intents), _KNOTS, 2) @ axes.transpose(2, 3)
        paths = now + self.curves @ ((velocity[:, None, None] + changes) * knots_s)
        return paths[:, 0], paths[:, 1:], out[:, 1:, 0].softmax(1)
