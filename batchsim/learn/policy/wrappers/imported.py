"""The wrappers within a compiled Gymnasium env.

They are part of its task, and a policy needs no record of them, unless they keep running statistics
of the observations. Those are visited like any others, on a lane that is rebuilt in Python.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from batchsim.engine.env import BatchEnv
from batchsim.learn.policy.wrappers import finding
from batchsim.learn.policy.wrappers.describing import describe, marks_kept_in

_T = TypeVar("_T")


def _first_lane(env: Any) -> Any:
    """As it was built. None unless this is a compiled Gymnasium env."""
    inner = getattr(env, "unwrapped", None)
    is_imported = isinstance(inner, BatchEnv) and inner.edits is not None
    return inner.task.env if is_imported else None  # type: ignore[union-attr]


def _adapts(wrapper: Any) -> bool:
    return finding.always_changes(wrapper) and bool(describe(wrapper).statistics)


def fixed_names(env: Any) -> tuple[str, ...]:
    """Of the wrappers that `visit` leaves out."""
    wrappers = finding.visit(_first_lane(env), lambda wrapper: wrapper)
    return tuple(type(each).__name__ for each in wrappers if not _adapts(each))


def keeps_statistics(env: Any) -> bool:
    return any(finding.visit(_first_lane(env), _adapts))


def visit(env: Any, action: Callable[..., _T], *given: Any, every_lane: bool = False) -> list[_T]:
    """As `finding.visit`. What `action` changes lasts only with `every_lane`, but for marks."""
    answers = finding.visit(env, action, *given, every_lane=every_lane)
    if not keeps_statistics(env):
        return answers
    inner, found = env.unwrapped, list[list[_T]]()
    marks = vars(inner).setdefault("_marks_of_wrappers", {})

    def act(wrapper: Any) -> _T:
        with marks_kept_in(marks.setdefault(type(wrapper).__name__, {}), wrapper):
            return action(wrapper, *given)

    def visit_lane(lane: Any) -> None:
        found.append(list(map(act, filter(_adapts, finding.visit(lane, lambda each: each)))))

    inner.in_python(range(inner.num_envs if every_lane else 1), visit_lane, keeps=every_lane)
    return answers + found[0]
