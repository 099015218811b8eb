"""The table and the plot of `results`, which maps a task's name to its scored runs."""

import statistics

import numpy as np

from batchsim.learn.train.sweeps import Trial, Trials
from batchsim.support.plots import new_figure, save_figure

from .tasks import PAPERS

_COLUMNS = 3


def table(results):
    """In Markdown. The interval is that of a sweep's table: a bootstrap over the seeds."""
    rows = [
        "| Task | Mean | 95% interval | Each seed | Goal | Seconds a run |",
        "|---|---:|---:|---|---:|---:|",
    ]
    for name, runs in results.items():
        goal = PAPERS[name].goal
        shown = ("{:.3f}" if goal <= 1 else "{:.1f}").format
        trials = Trials(Trial(run.seed, {}, eval_return=run.score) for run in runs)
        (row,) = trials.table("eval_return")
        interval = f"{shown(row['mean_low'])} to {shown(row['mean_high'])}" if runs[1:] else ""
        scores = ", ".join(shown(run.score) for run in runs)
        seconds = statistics.median(run.seconds for run in runs)
        cells = name, shown(row["mean"]), interval, scores, f"{goal:g}", f"{seconds:.0f}"
        rows.append(f"| {' | '.join(cells)} |")
    return "\n".join(rows)


def plot(results, path):
    """A panel for each task, with a line for each seed."""
    columns, rows = min(len(results), _COLUMNS), -(-len(results) // _COLUMNS)
    figure = new_figure(path, (0.6 + 2.2 * columns, 0.4 + 1.7 * rows))
    for place, (name, runs) in enumerate(results.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        for run in runs:
            steps, returns = np.reshape(run.curve, (-1, 2)).T
            axes.plot(steps / 1e6, returns, color="C0", linewidth=0.8)
        axes.axhline(PAPERS[name].goal, color="black", linestyle="--", linewidth=0.8)
        axes.set_xlim(left=0)
        axes.set_title(name, fontsize="medium")
        axes.tick_params(labelsize="small")
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("millions of steps", fontsize="medium")
    figure.supylabel("return in training (dashed: goal)", fontsize="small")
    save_figure(figure, path)
    if path.suffix == ".png":  # With few colours, the file is small enough for the docs.
        from PIL import Image

        Image.open(path).convert("RGB").quantize(32).save(path, optimize=True)
