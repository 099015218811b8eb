"""The result of a sweep: its trials, their table and their plot."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from batchsim.learn.policy import Policy
from batchsim.learn.train.experiments.infos import evaluated
from batchsim.learn.train.run import Run, state_of
from batchsim.support import checks
from batchsim.support.files import PathLike
from batchsim.support.plots import literal, new_figure, save_figure
from batchsim.support.text import printable

_OF_A_TRIAL = ("eval_return", "validation_score", "steps", "seconds", "reached")
_RESAMPLES, _POINTS = 2000, 200


@dataclass(frozen=True, eq=False)
class Trial:
    """One run of a sweep: its seed, its `point` of the grid, and its results or its `error`.

    The results are those of the same names in a run. Where that made no evaluation, `policy` is
    evaluated when `eval_return` is first read. `best_policy` is None unless the run scored its
    policies as it trained; `best_steps` is then when it was taken, and `validation_score` its
    score on any held-back data. `label` names the point.
    """

    seed: int
    point: dict[str, Any]
    steps: int = 0
    seconds: float = 0.0
    reached: bool = False
    # With no default in the class, a trial that lacks it reaches `__getattr__`.
    eval_return: float = field(default_factory=lambda: math.nan, repr=False)
    policy: Policy | None = field(default=None, repr=False)
    history: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    error: str | None = None
    best_policy: Policy | None = field(default=None, repr=False)
    evaluations: list[tuple[int, float]] = field(default_factory=list, repr=False)
    label: str = field(default="", repr=False)
    best_steps: int | None = field(default=None, repr=False)
    validation_score: float = field(default=math.nan, repr=False)
    eval_infos: dict[str, list[tuple[int, float]]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, run: Run, point: dict[str, Any], label: str) -> "Trial":
        """Internal. The results of a run that has ended."""
        outcome = (run.steps, run.seconds, run.reached, run.eval_return, run.policy, run.history)
        trial = cls(run.seed, dict(point), *outcome, evaluations=run.evaluations, label=label)
        trial.eval_infos.update(run.eval_infos)
        state = state_of(run)
        if state.scores is None:
            return trial
        best = state.best_scored()
        score = dict(run.validations).get(best.steps, math.nan)
        return replace(
            trial, best_policy=best.policy, best_steps=best.steps, validation_score=score
        )

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> float:
            if name != "eval_return":
                raise AttributeError(f"a Trial has no attribute {name!r}")
            return vars(self).setdefault(name, self._evaluate())

    def __getstate__(self) -> dict[str, Any]:
        """A pending evaluation is made now, since the sweep that can make it is not pickled."""
        state = {"eval_return": math.nan}
        with suppress(RuntimeError):  # Its episodes never end.
            state["eval_return"] = self.eval_return
        return state | {name: value for name, value in vars(self).items() if name != "_evaluate"}


def has_results(trial: Trial) -> bool:
    """A run whose files could not be written has them too, beside its `error`."""
    return trial.error is None or trial.policy is not None


def evaluate_later(trial: Trial, evaluate: Callable[[], float]) -> None:
    """Have `trial` call `evaluate` when its `eval_return` is first read."""
    del vars(trial)["eval_return"]
    vars(trial)["_evaluate"] = evaluate


class SweepTable(list[dict[str, Any]]):
    """A dict for each point of a grid. It prints as text, and `pandas.DataFrame` takes it."""

    def __init__(self, metric: str, rows: dict[str, dict[str, Any]], infos: list[str]) -> None:
        super().__init__(rows.values())
        self.metric, self._rows, self._infos = metric, rows, infos

    def __repr__(self) -> str:
        lines = [[self.metric, "runs", "mean [95% interval]", "interquartile mean [95% interval]"]]
        lines[0] += map(printable, self._infos)
        for label, row in self._rows.items():
            runs = f"{row['runs']:,}" + f" (+{row['failed']:,} failed)" * bool(row["failed"])
            cells = [
                f"{row[name]:.4g} [{row[f'{name}_low']:.4g}, {row[f'{name}_high']:.4g}]"
                for name in ("mean", "iqm", *self._infos)
            ]
            shown = [cell.replace(" [nan, nan]", "") for cell in cells]
            lines.append([printable(label) or "all seeds", runs, *shown])
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


class Trials(list[Trial]):
    """A list of trials, in the grid's order. It is `interrupted` if Ctrl-C left some out."""

    interrupted = False

    def table(self, metric: str | Callable[[Trial], float] | None = None) -> SweepTable:
        """For each point, the mean and the interquartile mean over seeds, with 95% intervals.

        `metric` is "eval_return", "validation_score", "steps", "seconds", "reached", a name in
        `history` or "eval_NAME" of `infos` for its last value, or a function of a trial. By default
        it is the first of those two scores that the runs took, and else "return". A row has the
        point's values, `runs`, `failed`, `mean`, `mean_low`, `mean_high`, `iqm`, `iqm_low` and
        `iqm_high`. The intervals are percentile bootstraps. Each of the `infos` adds its mean, as
        `NAME` and `eval_NAME`, with `_low` and `_high`; `info_NAME` where a row has that name.
        """
        if metric is None:
            sound = [trial for trial in self if has_results(trial)]
            validated = not np.isnan([trial.validation_score for trial in sound]).any()
            other = "validation_score" if validated else "return"
            metric = "eval_return" if all(trial.evaluations for trial in sound) else other
        if not callable(metric):
            checks.choice("metric", metric, dict.fromkeys([*_OF_A_TRIAL, *self._measures()]))
            if metric != "eval_return" or all(math.isnan(trial.eval_return) for trial in self):
                self._require(metric)
        rows, infos = {}, self._info_columns()
        columns = [(metric, {"mean": _mean, "iqm": _interquartile_mean})]
        columns += [(measure, {name: _mean}) for name, measure in infos.items()]
        for label, group in self._by_point().items():
            runs = [trial for trial in group if has_results(trial)]
            row = {**group[0].point, "runs": len(runs), "failed": len(group) - len(runs)}
            for measure, statistics in columns:
                values = np.array([_value(trial, measure) for trial in runs], float)
                for name, statistic in statistics.items():
                    figures = map(float, _estimate(statistic, values))
                    row |= zip((name, f"{name}_low", f"{name}_high"), figures, strict=True)
            rows[label] = row
        return SweepTable(metric if isinstance(metric, str) else "metric", rows, list(infos))

    def plot(self, path: PathLike | None = None, metric: str = "return", title: str = "") -> Any:
        """A Matplotlib figure of `metric` against steps, saved to `path` if that is given.

        Each point has a line for the mean over seeds, and a band for its 95% interval. `metric` is
        a name in `history`, or "eval_return", which is also drawn, dotted, beside "return"; and so
        for `infos`. A run that stopped early counts with its last value.
        """
        checks.choice("metric", metric, self._measures())
        self._require(metric)
        figure = new_figure(path, (7, 4))
        axes = figure.subplots()
        dotted = any(_evaluations(trial).get(evaluated(metric)) for trial in self)
        for place, (label, group) in enumerate(self._by_point().items()):
            runs, colour = [trial for trial in group if has_results(trial)], f"C{place}"
            name = label or (f"seed {runs[0].seed}" if len(runs) == 1 else f"{len(runs)} seeds")
            _draw(axes, (_curve(t, metric) for t in runs), colour, label=literal(name))
            if dotted:  # A quick run can end before any of its training episodes has.
                _draw(axes, (_curve(t, evaluated(metric)) for t in runs), colour, linestyle=":")
        what = f"{metric} (solid: training; dotted: greedy)" if dotted else metric
        axes.set(xlabel="steps", ylabel=literal(what.replace("_", " ")), title=literal(title))
        axes.grid(alpha=0.3)
        axes.legend()
        return save_figure(figure, path)

    def _measures(self) -> list[str]:
        """The names in the trials' histories and evaluations, but for "steps"."""
        names = ["return", *(name for t in self for name in (*t.history, *_evaluations(t)))]
        return [name for name in dict.fromkeys(names) if name != "steps"]

    def _info_columns(self) -> dict[str, str]:
        """For each metric of the `infos`, by its key in a table's row."""
        names = list(dict.fromkeys(name for trial in self for name in trial.eval_infos))
        if any(trial.evaluations for trial in self):
            names += [evaluated(name) for name in names]
        taken = {"runs", "failed", "mean", "iqm", *(name for t in self for name in t.point)}
        return {f"info_{name}" if name in taken else name: name for name in names}

    def _require(self, metric: str) -> None:
        is_evaluated = any(metric in _evaluations(trial) for trial in self)
        if is_evaluated and not any(trial.evaluations for trial in self):
            raise ValueError("no run was evaluated: give the sweep eval_every or target_return")

    def _by_point(self) -> dict[str, list[Trial]]:
        groups: dict[str, list[Trial]] = {}
        for trial in self:
            groups.setdefault(trial.label, []).append(trial)
        return groups


def _value(trial: Trial, metric: str | Callable[[Trial], float]) -> float:
    if callable(metric):
        return metric(trial)
    if metric in trial.history:
        return trial.history[metric][-1]
    if metric in _OF_A_TRIAL:
        return getattr(trial, metric)
    scores = _evaluations(trial).get(metric)
    return scores[-1][1] if scores else math.nan


def _evaluations(trial: Trial) -> dict[str, list[tuple[int, float]]]:
    scores = {"return": trial.evaluations, **trial.eval_infos}
    return {evaluated(name): each for name, each in scores.items()}


def _mean(values: np.ndarray) -> np.ndarray:
    return values.mean(axis=0)


def _interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Without the lowest and the highest quarter, each rounded down."""
    cut = len(values) // 4
    middle = np.sort(values, axis=0)[cut : len(values) - cut].mean(axis=0)
    return np.where(np.isnan(values).any(axis=0), np.nan, middle)


def _estimate(statistic: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> list[Any]:
    """A statistic over the first axis, and the ends of its 95% interval. One value has none."""
    count, unknown = len(values), np.full(values.shape[1:], np.nan)
    if count < 2:
        return [statistic(values) if count else unknown, unknown, unknown]
    random = np.random.default_rng(0)
    resampled = [statistic(values[random.integers(count, size=count)]) for _ in range(_RESAMPLES)]
    return [statistic(values), *np.quantile(resampled, (0.025, 0.975), axis=0)]


def _curve(trial: Trial, metric: str) -> np.ndarray:
    """(2, N): the steps, and the values that are not NaN."""
    if metric in trial.history:
        curve = np.array([trial.history["steps"], trial.history[metric]])
    else:
        curve = np.reshape(_evaluations(trial).get(metric, []), (-1, 2)).T
    return curve[:, ~np.isnan(curve[1])]


def _draw(axes: Any, given: Iterable[np.ndarray], colour: str, **style: Any) -> None:
    curves = [curve for curve in given if curve.size]
    steps = np.unique(np.concatenate([np.empty(0), *(curve[0] for curve in curves)]))
    steps = steps[steps >= max((curve[0, 0] for curve in curves), default=0)]
    if len(steps) > _POINTS:
        steps = np.linspace(steps[0], steps[-1], _POINTS)
    values = np.reshape([np.interp(steps, *curve) for curve in curves], (len(curves), len(steps)))
    mean, low, high = _estimate(_mean, values)
    axes.plot(steps, mean, color=colour, marker="o" if len(steps) == 1 else "", **style)
    axes.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
