"""A plot of speed against lanes, with a panel for each task."""

from pathlib import Path

from batchsim.bench.peers import PEERS
from batchsim.bench.results import Results
from batchsim.bench.tables import series, short
from batchsim.support.plots import literal, new_figure, save_figure

_COLUMNS = 3
_MOST_PANELS = 24
_DASHES = ("-", "--", "-.", ":")


def plot_speeds(results: Results, path: Path) -> None:
    tasks = results.by_task()
    if not 1 <= len(tasks) <= _MOST_PANELS:
        raise ValueError(f"a plot shows from 1 to {_MOST_PANELS} tasks, not {len(tasks)}")
    columns, rows = min(len(tasks), _COLUMNS), -(-len(tasks) // _COLUMNS)
    size = (1.5 + 3.6 * columns, 0.6 + 3.4 * rows)
    figure = new_figure(path, size)
    timed = [name for name in PEERS if any(each.simulator == name for each in results.speeds)]
    colours = {name: f"C{place}" for place, name in enumerate(timed)}
    first, legend = None, {}
    for place, (task, speeds) in enumerate(tasks.items()):
        axes = figure.add_subplot(rows, columns, place + 1, sharey=first)
        first = first or axes
        ours, theirs = series(speeds)
        for index, (label, figures) in enumerate((ours | theirs).items()):
            style = {"color": colours.get(label, "grey"), "linewidth": 1.3}
            if label in ours:
                style = {"color": "black", "linewidth": 2.2, "linestyle": _DASHES[index % 4]}
            points = [figures[lanes] for lanes in sorted(figures)]
            lanes, rates = [p.lanes for p in points], [p.rate for p in points]
            (legend[literal(label)],) = axes.plot(lanes, rates, marker="o", markersize=3.5, **style)
            edges = ([edge(p.samples) for p in points] for edge in (min, max))
            axes.fill_between(lanes, *edges, color=style["color"], alpha=0.12, linewidth=0)
        sizes = sorted({speed.lanes for speed in speeds})
        axes.set(xscale="log", yscale="log", xlabel="lanes", title=literal(task))
        axes.set_xticks(sizes, [f"{lanes:,}" for lanes in sizes])
        axes.yaxis.set_major_formatter(lambda value, _: short(value))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    machine = results.machine
    figure.supylabel("transitions a second", fontsize="medium")
    figure.suptitle(literal(f"{machine.cpu}, {machine.cores} cores"), fontsize="medium")
    figure.legend(legend.values(), legend, loc="outside right center", frameon=False)
    save_figure(figure, path)
