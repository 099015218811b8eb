"""`check_task`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.checking.gymnasium_envs import EnvCheck
from batchsim.checking.trial import TaskCheck
from batchsim.engine.task import Task
from batchsim.support.checks import integer
from batchsim.tasks import find_task, is_imported, make

_LANES = 20  # A whole vector of the compiled loop, and some of its scalar remainder.
# Settings that do not concern the task. With these, every observation and state can be seen.
_FIXED = {"autoreset_mode": "next_step", "frame_stack": 1, "copy": True}


def check_task(
    task: str | Task | Callable[..., Any],
    num_envs: int | None = None,
    *,
    steps: int = 300,
    seed: int = 0,
    **options: Any,
) -> None:
    """Play `task` with random legal actions, and raise at the first thing that is wrong with it.

    `options` are those of `make`. A failed check is a ValueError, rules that cannot be compiled are
    a TypeError, and what a rule raises passes through. Each names a line of the task.
    Last, it prints what is legal but slow, as `slow_lines` gives it.

    A Gymnasium env is held to its own Python. Also printed are its lines that do nothing once
    compiled, the entries of its `info` that are left out, and the attributes that are not kept.
    """
    steps, seed = integer("steps", steps), integer("seed", seed, 0)
    task = find_task(task)
    lanes = _LANES if num_envs is None else num_envs
    if not is_imported(task):
        env = make(task, 1 if num_envs is None else num_envs, **options)
        lanes = env.num_envs if env.task.num_lanes else lanes
    with np.errstate(all="ignore"):
        check = (EnvCheck if is_imported(task) else TaskCheck)(task, lanes, seed, options | _FIXED)
        check.run(steps)
    for remark in check.remarks():
        print(remark)
