"""Results as tables, for a terminal or in Markdown."""

import math
import re
import statistics
from collections.abc import Callable, Iterator
from typing import NamedTuple

from batchsim.bench.results import OURS, Results, Speed, Throughput, Training
from batchsim.support.text import printable

_NOTHING = "–"
_WAYS = {
    "step": "bare step",
    "collect": "collect, ready-made actions",
    "compiled": "collect, built-in policy",
    "torch": "PyTorch loop",
}

Series = dict[int, Speed]  # By lanes.


class ResultTable(NamedTuple):
    title: str
    rows: list[list[str]]
    """The first is the header."""


def as_text(results: Results) -> str:
    blocks = ["\n".join(map(printable, _heading(results)))]
    for title, rows in _tables(results):
        lines = aligned(rows, str.rjust)
        blocks.append("\n".join([printable(title), lines[0], "-" * len(lines[0]), *lines[1:]]))
    return "\n\n".join([*blocks, "\n".join(map(printable, _footing(results)))]).strip()


def as_markdown(results: Results) -> str:
    blocks = [" ".join(map(_escaped, _heading(results)))]
    for title, rows in _tables(results):
        lines = ["| " + " | ".join(_escaped(cell.strip()) for cell in row) + " |" for row in rows]
        rule = "|---|" + "---:|" * (len(rows[0]) - 1)
        blocks += [f"**{_escaped(title)}**", "\n".join([lines[0], rule, *lines[1:]])]
    notes = "\n".join(f"- {_escaped(line)}" for line in _footing(results))
    return "\n\n".join([*blocks, notes]).strip()


def aligned(rows: list[list[str]], justify: Callable[[str, int], str]) -> list[str]:
    """Lines in columns. The first is aligned to the left, and the others by `justify`."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join([label.ljust(widths[0]), *map(justify, rest, widths[1:])]).rstrip()
        for label, *rest in cells
    ]


def series(speeds: list[Speed]) -> tuple[dict[str, Series], dict[str, Series]]:
    """One task's figures by label: batchsim's, one for each number of threads, and the peers'."""
    ours: dict[str, Series] = {}
    theirs: dict[str, Series] = {}
    for speed in speeds:
        if speed.simulator == OURS:
            label = OURS if speed.setting == "threads=auto" else f"{OURS}, {speed.setting}"
            ours.setdefault(label, {})[speed.lanes] = speed
        else:
            theirs.setdefault(speed.simulator, {})[speed.lanes] = speed
    return ours, theirs


def short(number: float) -> str:
    """Three digits: 12.3k, 456M."""
    rounded = float(f"{number:.3g}")
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if rounded >= size:
            return f"{rounded / size:.3g}{suffix}"
    return f"{rounded:g}"


def times(ratio: float) -> str:
    if ratio < 0.1:
        return f"{ratio:.2g}×"
    return f"{ratio:,.{0 if ratio >= 99.95 else 1 if ratio >= 9.995 else 2}f}×"


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", printable(text))


def _heading(results: Results) -> Iterator[str]:
    machine = results.machine
    yield f"{machine.cpu}, {machine.cores} core{'s' * (machine.cores != 1)}, {machine.system}."
    yield ", ".join(f"{name} {version}" for name, version in machine.versions.items()) + "."
    if results.options:
        yield "With " + ", ".join(f"{k}={v}" for k, v in results.options.items()) + "."


def _footing(results: Results) -> Iterator[str]:
    for start in results.starts:
        how = "compiled in" if start.compiled else "loaded from the compile cache in"
        yield f"{start.task} {how} {start.seconds:.2f} s, which the rates leave out."
    yield from results.notes


def _tables(results: Results) -> Iterator[ResultTable]:
    for task, speeds in results.by_task().items():
        yield ResultTable(f"{task}: transitions a second", list(_speed_rows(speeds)))
    for task in dict.fromkeys(entry.task for entry in results.rollouts):
        rates = {entry.lanes: entry.rates for entry in results.rollouts if entry.task == task}
        rows = [
            [label, *(short(each[way]) if way in each else _NOTHING for each in rates.values())]
            for way, label in _WAYS.items()
            if any(way in each for each in rates.values())
        ]
        header = ["lanes", *(f"{lanes:,}" for lanes in rates)]
        yield ResultTable(f"{task}: rollouts, transitions a second", [header, *rows])
    for task, target in {run.task: run.target for run in results.training}.items():
        runs = [run for run in results.training if run.task == task]
        yield ResultTable(f"{task}: PPO to a return of {target:g}", list(_training_rows(runs)))
    for task in dict.fromkeys(entry.task for entry in results.throughputs):
        entries = [entry for entry in results.throughputs if entry.task == task]
        yield ResultTable(f"{task}: PPO, steps a second", list(_throughput_rows(entries)))


def _speed_rows(speeds: list[Speed]) -> Iterator[list[str]]:
    sizes = sorted({speed.lanes for speed in speeds})
    ours, theirs = series(speeds)
    every = [speed for figures in theirs.values() for speed in figures.values()]
    fastest = {speed.lanes: speed for speed in sorted(every, key=lambda speed: speed.rate)}

    def row(label: str, figures: Series, cell: Callable[[Speed], str]) -> list[str]:
        return [label, *(cell(figures[n]) if n in figures else _NOTHING for n in sizes)]

    def ratios(label: str, figures: Series, other: Series) -> list[str]:
        both = {lanes: speed for lanes, speed in figures.items() if lanes in other}
        return row(f"  against {label}", both, lambda s: times(s.rate / other[s.lanes].rate))

    def rate(speed: Speed) -> str:
        return f"{short(speed.rate)} ±{speed.spread:.0%}"

    def share(speed: Speed) -> str:
        if not speed.ceiling:
            return _NOTHING
        return f"{speed.rate / speed.ceiling:.0%}" if speed.rate >= speed.ceiling / 100 else "<1%"

    yield ["lanes", *(f"{lanes:,}" for lanes in sizes)]
    for place, (label, figures) in enumerate(ours.items()):
        yield row(label, figures, rate)
        yield row("  threads in use", figures, lambda speed: str(speed.threads))
        yield row("  of the memory ceiling", figures, share)
        if place:
            first = next(iter(ours))
            yield ratios(first.rpartition(" ")[2], figures, ours[first])
        if len(theirs) > 1:
            yield ratios("the fastest peer", figures, fastest)
        if not place or len(theirs) == 1:
            yield from (ratios(name, figures, other) for name, other in theirs.items())
    yield from (row(name, figures, rate) for name, figures in theirs.items())


def _training_rows(runs: list[Training]) -> Iterator[list[str]]:
    yield ["trainer", "reached", "median seconds", "median steps", f"against {OURS}"]
    ours = math.nan
    for trainer in dict.fromkeys(run.trainer for run in runs):
        own = [run for run in runs if run.trainer == trainer]
        # To favour the peer, its runs that missed the target count at the time that they stopped,
        # and batchsim's as infinite.
        seconds = statistics.median(
            run.seconds if run.reached or trainer != OURS else math.inf for run in own
        )
        ours = seconds if trainer == OURS else ours
        yield [
            trainer,
            f"{sum(run.reached for run in own)} of {len(own)}",
            f"{seconds:.3g}" if seconds < math.inf else _NOTHING,
            short(statistics.median(run.steps for run in own)),
            times(seconds / ours) if 0 < ours < math.inf else _NOTHING,
        ]


def _throughput_rows(entries: list[Throughput]) -> Iterator[list[str]]:
    rates = {(entry.trainer, entry.runs): entry.rate for entry in entries}
    sizes = sorted({entry.runs for entry in entries})
    yield ["runs", *map(str, sizes)]
    for trainer in dict.fromkeys(entry.trainer for entry in entries):
        pairs = [(rates.get((OURS, runs)), rates.get((trainer, runs))) for runs in sizes]
        if trainer != OURS:
            ratios = (times(ours / own) if ours and own else _NOTHING for ours, own in pairs)
            yield [f"  against {trainer}", *ratios]
        yield [trainer, *(short(own) if own else _NOTHING for _, own in pairs)]
