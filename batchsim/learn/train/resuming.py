"""What a resumed run must share with the saved one, lest its files tell of options never used."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakSet

from batchsim.engine.env import BatchEnv
from batchsim.engine.storage.snapshots import Snapshot
from batchsim.engine.task import Task
from batchsim.learn.policy.policy import Policy, notes_of, signature_of
from batchsim.learn.train import parameters
from batchsim.learn.train.arguments import options_of
from batchsim.learn.train.checkpoint import Checkpoint
from batchsim.learn.train.experiments.starting import digest_of

_CHANGE_NO_RESULT = ("copy", "render_mode", "compiled")
_NOT_IN_SNAPSHOTS = {"exact": False}  # With its default.
TRAINED_ON: WeakSet[BatchEnv] = WeakSet()
"""Envs that a run has had. Whatever parameters they have now are the ones that the caller wants."""


def check_settings(saved: Checkpoint, seed: int | None, chosen: Mapping[str, Any]) -> None:
    if seed not in (None, saved.counters.seed):
        raise ValueError(f"seed is {seed}, and the run to resume has seed {saved.counters.seed}")
    wanted = replace(saved.settings, **chosen)
    for name in ("num_envs", "hidden", "network", "validation"):
        _check_same(name, getattr(wanted, name), getattr(saved.settings, name))
    # The saved weights would override these changes: they hold the scaling, and the noise.
    if not getattr(wanted, name := "normalize_observations", True):
        _check_same(name, False, getattr(saved.settings, name))
    now, before = (getattr(each, "action_noise", 0) for each in (wanted, saved.settings))
    if now > before and not saved.policy.spaces.discrete:
        raise ValueError(f"action_noise is {now}, and may only fall from the run's {before}")


def check_start(saved: Checkpoint, policy: Policy | None) -> None:
    """A script that is run again gives `start_from` again, and that has then done its work."""
    if policy is not None and digest_of(policy) != saved.counters.started_from:
        raise ValueError(
            "the run to resume did not start from this policy: leave out start_from to go on "
            "with that run, or resume to begin a new one"
        )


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
    if (wrapping := saved.policy.wrapping) and wrapping.lacks_statistics(env):
        wrapping.restore_statistics(env)
    saved.policy.check_env(env)
    if not saved.policy.inputs.matches(new.inputs):
        raise ValueError(
            "the task describes its items otherwise than in the run to resume: give the "
            "options that it had, or start a new run"
        )


def restore(env: Any, saved: Checkpoint, made_here: bool) -> list[str]:
    """Restore a batchsim env. Returns the names of its parameters that differ from the saved ones.

    It keeps those that the caller has changed. A new env that is made as the run's own was has no
    such change, and so gets what a callback had set. Under wrappers, only parameters are restored.
    """
    assert saved.snapshot is not None
    inner, snapshot = env.unwrapped, Snapshot(*saved.snapshot)
    own = inner.snapshot()
    asked = parameters.parameters_in(own)
    first = {} if inner in TRAINED_ON else saved.first_parameters
    try:
        if env is inner:
            env.restore(snapshot)
            snapshot = env.snapshot()  # It has any fields that the task has gained since.
        before = parameters.parameters_in(snapshot)
        others = parameters.differing(asked, before)
        changed = {name: each for name, each in others.items() if each.digest != first.get(name)}
        if env is not inner:
            lacked = parameters.differing(before, asked)
            settable = lacked.keys() & (asked if inner.edits is None else lacked)
            parameters.assign(inner, {name: before[name] for name in settable - changed.keys()})
        elif not made_here:
            parameters.assign(inner, changed)
    except ValueError as error:
        inner.restore(own)
        raise ValueError(f"cannot resume: {error}") from None
    if changed and made_here:
        name = next(iter(changed))
        raise ValueError(
            f"{name} is {changed[name]}, and the run to resume has {name}={before.get(name)}: give "
            "the options that it had, or an env that has the new ones"
        )
    return list(changed)


def _check_same(name: str, now: Any, before: Any) -> None:
    if now != before:
        raise ValueError(
            f"{name} is {now!r:.200}, and the run to resume has {name}={before!r:.200}"
        )
