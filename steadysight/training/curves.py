"""Loss curves as a picture."""

import io
from pathlib import Path
from typing import TypeAlias

from matplotlib.figure import Figure

from steadysight.scene.files import write_atomically

History: TypeAlias = list[dict[str, float]]  # a step and the mean losses, for each round


def save_curves(path: Path, history: History) -> None:
    figure = Figure(figsize=(6, 4), layout="tight")
    axes = figure.subplots()
    for name in [name for name in history[-1] if name != "step"]:
        axes.plot([row["step"] for row in history], [row[name] for row in history], label=name)
    axes.set(title=path.stem, xlabel="step", ylabel="loss")
    axes.legend()
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    write_atomically(path, buffer.getvalue())
