"""Forecasting scenarios: Argoverse 1's CSV, Argoverse 2's parquet, and packed .npz."""

import csv
import io
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from steadysight.data.arrays import read_table
from steadysight.scene.arrays import Floats
from steadysight.scene.errors import InputError
from steadysight.scene.files import parse_numbers, read_json, read_text

STEP_S, HISTORY = 0.1, 20
AGENTS, LANES, LANE_POINTS = 12, 40, 10
_MISSING_CM = -32768


class Scenarios(NamedTuple):
    """Metres from the first agent's last observed place. NaN is missing."""

    past: Floats  # (S, AGENTS, HISTORY, 2) the agent to forecast, then its nearest neighbours
    future: Floats  # (S, AGENTS, steps, 2)
    lanes: Floats  # (S, LANES, LANE_POINTS, 2) centre lines, in the direction of travel

    def where(self, rows: Any) -> "Scenarios":
        return Scenarios(*(part[rows] for part in self))


def nearest(items: Floats, distance_m: Floats, count: int) -> Floats:
    """The `count` nearest rows, and rows of NaN if there are fewer."""
    rows = np.argsort(distance_m, kind="stable")[: min(count, np.isfinite(distance_m).sum())]
    spare = np.full((count - len(rows), *items.shape[1:]), np.nan)
    return np.concatenate([items[rows], spare]).astype(np.float32)


def around(tracks: Floats, focal: int, lanes: Floats) -> tuple[Floats, Floats]:
    """Of (N, HISTORY + steps, 2) tracks and (L, LANE_POINTS, 2) lanes, those near one, from it."""
    now, before = tracks[focal, HISTORY - 1], tracks[focal, HISTORY - 6]
    tracks, lanes = tracks - now, lanes - now
    distance_m = np.hypot(*tracks[:, HISTORY - 1].T)
    distance_m[focal] = -1
    ahead = np.nan_to_num(now - before) * 3  # where it is heading matters most
    lane_m = np.linalg.norm(lanes - ahead, axis=2).min(1)
    return nearest(tracks, distance_m, AGENTS), nearest(lanes, lane_m, LANES)


def resampled(line: Floats) -> Floats:
    along_m = np.append(0, np.hypot(*np.diff(line[:, :2], axis=0).T).cumsum())
    even_m = np.linspace(0, along_m[-1], LANE_POINTS)
    return np.stack([np.interp(even_m, along_m, line[:, axis]) for axis in (0, 1)], 1)


def _tracks(
    ids: NDArray[Any], step: NDArray[Any], xy: Floats, focal: str, steps: int
) -> tuple[Floats, int]:
    names, row = np.unique(ids, return_inverse=True)
    tracks = np.full((len(names), HISTORY + steps, 2), np.nan)
    kept = (step >= 0) & (step < HISTORY + steps)
    tracks[row[kept], step[kept]] = xy[kept]
    return tracks, int(np.searchsorted(names, focal))


def _from_csv(path: Path, steps: int) -> tuple[Floats, Floats]:
    text = read_text(path).strip()
    table = csv.reader(io.StringIO(text), delimiter=max(",;\t", key=text.partition("\n")[0].count))
    header, wanted = (
        [name.strip().upper() for name in next(table, [])],
        ("TRACK_ID", "OBJECT_TYPE", "TIMESTAMP", "X", "Y"),
    )
    if any(header.count(name) != 1 for name in wanted):
        raise InputError(
            f"{path}: expected a first row with the columns {', '.join(wanted)}, once each"
        )
    columns, ids, numbers, agents = [header.index(name) for name in wanted], [], [], set()
    for cells in filter(lambda cells: any(cell.strip() for cell in cells), table):
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise InputError(f"{path}:{table.line_num}: expected {len(header)} fields")
        track, kind, *words = (cells[column].strip() for column in columns)
        ids.append(track)
        numbers.append(parse_numbers(words, f"{path}:{table.line_num}"))
        agents |= {track} if kind.upper() == "AGENT" else set()
    if len(agents) != 1:
        raise InputError(
            f"{path}: expected one track whose OBJECT_TYPE is AGENT, not {len(agents)}"
        )
    values = np.array(numbers)
    times_s, step = np.unique(values[:, 0], return_inverse=True)
    if len(times_s) < HISTORY or abs(np.median(np.diff(times_s)) - STEP_S) > 0.02:
        raise InputError(f"{path}: expected 2 s or more at 10 Hz; were its timestamps rounded?")
    return around(
        *_tracks(np.array(ids), step, values[:, 1:], agents.pop(), steps),
        np.zeros((0, LANE_POINTS, 2)),
    )


def _from_parquet(path: Path, steps: int) -> tuple[Floats, Floats]:
    names = ("track_id", "timestep", "observed", "focal_track_id", "position_x", "position_y")
    table, lanes = read_table(path, *names), []
    if not (table["observed"] & (table["track_id"] == table["focal_track_id"])).any():
        raise InputError(f"{path}: its focal track is never observed")
    step = table["timestep"] - table["timestep"][table["observed"]].max() + HISTORY - 1
    chart = path.with_name(path.stem.replace("scenario_", "log_map_archive_") + ".json")
    try:
        for lane in read_json(chart)["lane_segments"].values() if chart.exists() else []:
            if lane["lane_type"] != "BIKE":
                lanes.append(resampled(np.array([[p["x"], p["y"]] for p in lane["centerline"]])))
    except (KeyError, TypeError, IndexError) as error:
        raise InputError(f"{chart}: not an Argoverse 2 map ({error})") from None
    xy = np.stack([table["position_x"], table["position_y"]], 1)
    tracks = _tracks(table["track_id"], step, xy, table["focal_track_id"][0], steps)
    return around(*tracks, np.reshape(lanes, (-1, LANE_POINTS, 2)))


def _from_npz(path: Path, steps: int) -> tuple[Floats, Floats]:
    try:
        with np.load(path) as packed:
            parts = [packed[name] for name in ("tracks_cm", "lanes_cm")]
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: not an archive of tracks_cm and lanes_cm ({error})") from None
    tracks, lanes = (np.where(p == _MISSING_CM, np.nan, p / 100).astype(np.float32) for p in parts)
    if tracks.shape[1::2] != (AGENTS, 2) or lanes.shape != (len(tracks), LANES, LANE_POINTS, 2):
        raise InputError(
            f"{path}: its arrays are {tracks.shape} and {lanes.shape}; see docs/safety.md"
        )
    tracks = np.pad(tracks, ((0, 0), (0, 0), (0, steps), (0, 0)), constant_values=np.nan)
    return tracks[:, :, : HISTORY + steps], lanes


def read_scenarios(path: Path, horizon_s: float) -> Scenarios:
    """From a file or a folder of them; only those whose agent has a future as long as that."""
    if not (STEP_S <= horizon_s <= 10):
        raise InputError(f"the horizon must be from {STEP_S} to 10 s, not {horizon_s}")
    steps, readers = round(horizon_s / STEP_S), {".csv": _from_csv, ".parquet": _from_parquet}
    if path.suffix.lower() == ".npz":
        tracks, lanes = _from_npz(path, steps)
    else:
        files = sorted(path.rglob("[!.]*")) if path.is_dir() else [path]
        if not (files := [file for file in files if file.suffix.lower() in readers]):
            raise InputError(f"{path}: found no .csv or .parquet scenario, and it is no .npz")
        progress = tqdm(files, "reading", leave=False, disable=None)
        parts = zip(*(readers[file.suffix.lower()](file, steps) for file in progress), strict=True)
        tracks, lanes = map(np.stack, parts)
    whole = np.isfinite(tracks[:, 0, HISTORY - 1 :]).all((1, 2))
    if not whole.any():
        raise InputError(f"{path}: no scenario has a future of {horizon_s:g} s")
    if not whole.all():
        tqdm.write(f"left out, with no future of {horizon_s:g} s: {(~whole).sum()} of {whole.size}")
    return Scenarios(tracks[:, :, :HISTORY], tracks[:, :, HISTORY:], lanes).where(whole)
