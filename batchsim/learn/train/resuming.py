"""What a resumed run must share with the saved one, lest its files tell of options never used."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from batchsim.engine.env import BatchEnv
from batchsim.engine.storage.snapshots import Snapshot
from batchsim.engine.task import Task
from batchsim.learn.policy.policy import Policy, notes_of, signature_of
from batchsim.learn.train.arguments import options_of
from batchsim.learn.train.checkpoint import Checkpoint

_CHANGE_NO_RESULT = ("copy", "render_mode", "compiled")
_NOT_IN_SNAPSHOTS = {"exact": False}  # With its default.


def check_settings(saved: Checkpoint, seed: int, chosen: Mapping[str, Any]) -> None:
    if seed not in (0, saved.counters.seed):
        raise ValueError(f"seed is {seed}, and the run to resume has seed {saved.counters.seed}")
    wanted = replace(saved.settings, **chosen)
    for name in ("num_envs", "hidden", "network", "validation"):
        _check_same(name, getattr(wanted, name), getattr(saved.settings, name))


def check_task(saved: Checkpoint | None, name: str) -> None:
    before = (saved.policy.signature or {}).get("task", name) if saved else name
    if before != name:
        raise ValueError(f"the run to resume was trained on {before}, not on {name}") from None


def inherited_options(
    saved: Checkpoint, task: Task | type[Task], given: Mapping[str, Any]
) -> dict[str, Any]:
    """The saved run's options for `make`, once it is known that `task` can go on with them."""
    options = {name: value for name, value in saved.policy.options.items() if name != "num_threads"}
    known = options_of(task)
    if gone := sorted(options.keys() - (options if known is None else known)):
        check_task(saved, task.name)
        raise ValueError(
            f"the run to resume was made with {gone[0]}={options[gone[0]]!r:.60}, which "
            f"{task.name} no longer takes"
        )
    task.check_resume(saved.policy.signature or {}, given)
    return options


def check_env(
    saved: Checkpoint, env: Any, options: Mapping[str, Any], notes: Mapping[str, Any]
) -> None:
    """Refuse another task, lane count or data, or another value of an option that both runs name.

    Other differences are found by `restore`.
    """
    if signature := signature_of(env):
        check_task(saved, signature["task"])
    if env.num_envs != saved.settings.num_envs:
        raise ValueError(
            f"the env has {env.num_envs:,} lanes, and the run to resume had "
            f"{saved.settings.num_envs:,}"
        )
    notes_of(env).check_resume(saved.policy.notes, notes)
    for name, value in (_NOT_IN_SNAPSHOTS | saved.policy.options).items():
        if name in options and name not in _CHANGE_NO_RESULT:
            _check_same(name, options[name], value)


def check_policy(saved: Checkpoint, new: Policy, env: Any) -> None:
    """Refuse to go on if the `new` run's network reads `env` differently from the saved one."""
    saved.policy.check_env(env)
    if not saved.policy.inputs.matches(new.inputs):
        raise ValueError(
            "the task describes its items otherwise than in the run to resume: give the "
            "options that it had, or start a new run"
        )


def restore(env: BatchEnv, snapshot: Snapshot, made_here: bool) -> None:
    """Restore `env`, and raise if that changes a parameter from what the caller asked for.

    In a caller's own env it is only a warning, since a callback may have changed it in training.
    """
    asked = env.snapshot()
    try:
        env.restore(snapshot)
    except ValueError as error:
        raise ValueError(f"cannot resume: {error}") from None
    restored = env.snapshot()  # It has any fields that the task has gained since.
    for key, values in asked.arrays.items():
        group, _, name = key.partition(".")
        if group != "params":
            continue
        now = asked.meta["redrawn"].get(name) or values
        before = restored.meta["redrawn"].get(name) or restored.arrays[key]
        if type(now) is type(before) and np.allclose(now, before, 0, 0, equal_nan=True):
            continue
        change = f"{name} is {_shown(now)}, and the run to resume has {name}={_shown(before)}"
        if made_here:
            raise ValueError(f"{change}: give the options that it had, or start a new run")
        warnings.warn(f"{change}, which the env now has again", stacklevel=6)


def _check_same(name: str, now: Any, before: Any) -> None:
    if now != before:
        raise ValueError(
            f"{name} is {now!r:.200}, and the run to resume has {name}={before!r:.200}"
        )


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"Uniform{tuple(value)}"
    return str(value.flat[0]) if np.unique(value).size == 1 else np.array2string(value, threshold=6)
