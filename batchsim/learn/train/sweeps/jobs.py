"""From seeds and a grid to the runs of a sweep."""

import itertools
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from batchsim.engine.task import Task
from batchsim.learn.train.arguments import refuse_if_ambiguous
from batchsim.learn.train.envs import copy_env
from batchsim.learn.train.experiments.policies import policies_in
from batchsim.learn.train.learner import Algorithm
from batchsim.learn.train.plan import RunPlan, make_plan
from batchsim.learn.train.run import Run
from batchsim.learn.train.saving import NotWritten
from batchsim.learn.train.settings import checked_seed
from batchsim.learn.train.sweeps.trials import Trial
from batchsim.support import checks

MAX_TRIALS = 10_000
_LONGEST_LABEL = 24  # Characters of a value.


@dataclass(frozen=True)
class SweepJob:
    """One run of a sweep. `label` names its point of the grid.

    `policies` are those that the point gives as files or runs.
    """

    seed: int
    point: dict[str, Any]
    label: str
    policies: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """For a file or a folder."""
        return "-".join(filter(None, [_file_name(self.label), f"seed{self.seed}"]))

    def plan(
        self, algorithm: Algorithm, task: Any, arguments: Mapping[str, Any], threads: int
    ) -> RunPlan:
        """`task` may be an env, of which the run gets a copy."""
        given = {**arguments, **self.point, **self.policies}
        is_task = isinstance(task, type | Task)
        refuse_if_ambiguous(algorithm, given, task if is_task else None)
        # The sweep's own seed and threads are never the task's, even if it has those names.
        given |= {"seed": self.seed, "num_threads": threads}
        plan = make_plan(algorithm, task if is_task else copy_env(task, threads), given)
        return replace(plan, log_dir=plan.log_dir and Path(plan.log_dir, self.name))

    def attempt(self, work: Callable[[], Run]) -> Trial:
        try:
            return Trial.of(work(), self.point, self.label)
        except NotWritten as error:
            return replace(Trial.of(error.run, self.point, self.label), error=str(error))
        except (Exception, SystemExit) as error:  # Some settings diverge; the others must go on.
            return self.failed(error)

    def failed(self, error: BaseException) -> Trial:
        problem = f"{type(error).__name__}: {error}"
        return Trial(self.seed, dict(self.point), error=problem, label=self.label)


def jobs_of(seeds: Any, grid: Any, arguments: Mapping[str, Any]) -> list[SweepJob]:
    if not isinstance(grid, Mapping | None):
        raise TypeError(f"grid must map names to lists of values, not {type(grid).__name__}")
    axes = {name: _listed(f"grid[{name!r}]", values) for name, values in (grid or {}).items()}
    for name in [*axes, *arguments]:
        if name in ("seed", "checkpoint", "resume", "progress"):
            raise ValueError(f"{name} belongs to a single run, and a sweep does not take it")
        if name in axes and name in arguments:
            raise ValueError(f"{name} is given twice: in the grid, and as an argument")
    seeds = [checked_seed(seed) for seed in _listed("seeds", seeds)]
    count = math.prod(map(len, [seeds, *axes.values()]))
    checks.integer("the number of runs in a sweep", count, 1, MAX_TRIALS)
    if len(set(seeds)) < len(seeds):
        raise ValueError("a seed is listed twice, and its one run would count as two")
    points = [dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values())]
    labels = itertools.product(*(_labels(name, values) for name, values in axes.items()))
    return [
        SweepJob(seed, dict(point), ", ".join(label), policies)
        for point, label, policies in zip(points, labels, map(policies_in, points), strict=True)
        for seed in seeds
    ]


def _listed(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not np.iterable(values):
        example = ", such as range(5)" if name == "seeds" else ""
        raise TypeError(f"{name} must be a list of values{example}, not {values!r:.60}")
    listed = list(itertools.islice(values, MAX_TRIALS + 1))
    if not 0 < len(listed) <= MAX_TRIALS:
        raise ValueError(f"{name} must hold from 1 to {MAX_TRIALS:,} values")
    return listed


def _labels(name: str, values: list[Any]) -> list[str]:
    """One for each value, and all different as file names. Long values go by their place."""
    texts = [str(value) for value in values]
    distinct = len({_file_name(text).lower() for text in texts}) == len(texts)
    if not distinct or any(len(text) > _LONGEST_LABEL or not text.isprintable() for text in texts):
        texts = [f"#{place}" for place in range(len(values))]
    return [f"{name}={text}" for text in texts]


def _file_name(label: str) -> str:
    return re.sub(r"[^\w.=+-]+", "_", re.sub(r"[#()\[\]']", "", label)).strip("_")
