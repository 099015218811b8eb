"""Plotting learning curves."""

from collections.abc import Sequence
from pathlib import Path

from batchsim.learn.ppo.run import Run
from batchsim.support.plots import new_figure, save_figure


def plot_returns(runs: Sequence[Run], title: str, path: Path) -> None:
    figure = new_figure(path, (7, 4))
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
    save_figure(figure, path)
