"""Plotting learning curves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from batchsim.learn.ppo.run import Run
from batchsim.support import checks
from batchsim.support.extras import require
from batchsim.support.files import atomic_write


def require_matplotlib(path: Path) -> Any:
    """Matplotlib's Figure class, once it is known that a plot can be saved under this name."""
    checks.choice("plot file ending", path.suffix.lower(), (".png", ".svg", ".pdf"))
    return require("matplotlib.figure", "plot", "Plotting").Figure


def plot_returns(runs: Sequence[Run], title: str, path: Path) -> None:
    figure = require_matplotlib(path)(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for run in runs:
        history = run.history
        (line,) = axes.plot(history["steps"], history["return"], label=f"seed {run.seed}")
        if run._tests:  # A quick run can end before any of its training episodes has.
            axes.plot(*zip(*run._tests, strict=True), "o:", color=line.get_color())
    axes.set(xlabel="steps", ylabel="mean return (lines: training; dots: greedy tests)")
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    axes.legend()
    with atomic_write(path) as stream:
        figure.savefig(stream, format=path.suffix.lower()[1:], dpi=120)
