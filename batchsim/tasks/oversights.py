"""What a task's author wrote that is legal Python, and that the engine would ignore."""

import difflib
import dis
import inspect
import itertools
from collections.abc import Container, Iterator
from types import FunctionType
from typing import Any

import numpy as np

from batchsim.compiler.errors import Line
from batchsim.compiler.frontend.bytecode import loads_constant
from batchsim.compiler.frontend.inspection import globals_used
from batchsim.compiler.frontend.screening import instructions
from batchsim.engine.declarations import declared_fields, is_built_in
from batchsim.engine.names import GROUPS, RULE_ARGUMENTS
from batchsim.engine.rules import arguments_of, function_of
from batchsim.engine.task import Agents, Task

_NEAR = 0.8  # The least similarity, as difflib measures it, of a near miss.
_RULES = (*RULE_ARGUMENTS, "render")
# Too like ordinary words for a near miss to mean anything, or not the author's to write.
_NOT_SUGGESTED = ("name", "kept", "num_lanes", "agents", *GROUPS)
_ELSEWHERE = {  # What other libraries call them.
    "observe": ("observation", "get_obs", "get_observation"),
    "action_mask": ("mask", "legal_actions", "legal_moves", "valid_actions", "legal_action_mask"),
    "next_agent": ("current_player", "agent_selection"),
    "max_episode_steps": ("max_steps", "max_cycles", "time_limit", "horizon", "episode_length"),
    "Params": ("parameters",),
}
_MENDS = {"out": "out[...] = ...", "state": "state.name = ...", "info": "info.name = ..."}
_FILLED_BY = {"reset": ("state",), "step": ("state", "info"), "observe": ("out",)}


def oversights(task: Task, given: Container[str]) -> Iterator[str]:
    """A warning for each oversight. `given` names the parameters that `make` sets."""
    if is_built_in(type(task)):
        return
    yield from _near_misses(task)
    yield from _shadowed_fields(task, given)
    for name, arguments in _FILLED_BY.items():
        if rule := function_of(task, name):
            for argument in sorted({*arguments} & {*arguments_of(rule)}):
                if line := _lost_at(rule, argument):
                    yield _lost(task, name, argument, line)


def unfilled_observation(task: Task) -> str | None:
    """Why the observation is always zeros, if `observe` never uses the `out` that it is given."""
    rule = function_of(task, "observe")
    if rule is None or "out" not in arguments_of(rule):
        return None
    line = None if "LOAD" in dict(_uses(rule, "out")) else _lost_at(rule, "out")
    return line and _lost(task, "observe", "out", line)


def _near_misses(task: Task) -> Iterator[str]:
    owners = [
        vars(task),
        *(vars(kind) for kind in type(task).__mro__[:-1] if not is_built_in(kind)),
    ]
    defaults = {name: value for name, value in vars(Task).items() if not name.startswith("_")}
    known = {name: _sort(value) for name, value in defaults.items() if name not in _NOT_SUGGESTED}
    known |= dict.fromkeys(_RULES, "function")
    for place, owner in enumerate(owners):
        for name, value in owner.items():
            if name.startswith("__") or name in known or name in defaults:
                continue
            meant = _meant(name, value, [each for each in known if known[each] == _sort(value)])
            # Another library's name for a rule is meant to replace an inherited one.
            replaces = _sort(value) != "value" and name.lower() in _ELSEWHERE.get(meant or "", ())
            rivals = owners[: place + 1] if replaces else owners
            if meant is None or any(each.get(meant) is not None for each in rivals):
                continue
            if name not in _names_read(owners):
                yield f"{task.name}.{name} is not used by batchsim. Did you mean {meant!r}?"


def _sort(value: Any) -> str:
    is_function = inspect.isroutine(value) or hasattr(value, "py_func")
    return "class" if isinstance(value, type) else "function" if is_function else "value"


def _meant(name: str, value: Any, known: list[str]) -> str | None:
    if isinstance(value, Agents):
        return "agents"
    spellings = {word.lower(): each for each in known for word in (each, *_ELSEWHERE.get(each, ()))}
    word = name.strip("_").lower()
    near = difflib.get_close_matches(word, [each.lower() for each in known], 1, _NEAR)
    return spellings.get(near[0] if near else word)


def _names_read(owners: list[Any]) -> set[Any]:
    """The attributes and strings that the task's functions, and those that they call, read."""
    waiting = [value for owner in owners for value in owner.values()]
    seen, names = set(), set()
    while waiting:
        value = waiting.pop()
        for wrapped in ("__func__", "py_func", "fget"):
            value = getattr(value, wrapped, value)
        if not isinstance(value, FunctionType) or value in seen:
            continue
        seen.add(value)
        names |= {
            step.argval
            for step, _ in instructions(value)
            if step.opname.startswith("LOAD_") and isinstance(step.argval, str)
        }
        helpers = globals_used(value).values()
        waiting += [each for each in helpers if getattr(each, "__module__", "") == value.__module__]
    return names


def _shadowed_fields(task: Task, given: Container[str]) -> Iterator[str]:
    """Attributes such as `self.gain`, which differ from the field that the rules read."""
    for group in GROUPS:
        for name, declared in declared_fields(getattr(task, group.title())).items():
            value = inspect.getattr_static(task, name, None)
            is_numbers = isinstance(value, int | float | np.number | np.ndarray)
            if name in given or name in vars(Task) or not is_numbers:
                continue
            field = getattr(getattr(task, group), name, declared)
            if _same(field, declared) and not _same(field, value):
                yield (
                    f"{task.name}.{name} is {value!s:.40}, and the rules read {group}.{name}, "
                    f"which is {field!s:.40}: set self.{group}.{name} in __init__"
                )


def _same(a: Any, b: Any) -> bool:
    return np.shape(a) == np.shape(b) and bool(np.all((a == b) | ((a != a) & (b != b))))


def _lost(task: Task, rule: str, argument: str, line: Line) -> str:
    return (
        f"what {task.name}.{rule} works out does not reach {argument}: "
        f"write {_MENDS[argument]}, not {argument} = ... ({line})"
    )


def _lost_at(rule: FunctionType, name: str) -> Line | None:
    """Where `rule` points the name of an argument that it should fill at something else."""
    uses = _uses(rule, name)
    if not uses:
        steps = [step for step, _ in instructions(rule)]
        works = any(step.opname.startswith(("LOAD_ATTR", "CALL")) for step in steps)
        # The kernel refuses a rule that takes `out` and returns its result.
        returns = any(
            step.opname == "RETURN_VALUE" and not loads_constant(before)
            for before, step in itertools.pairwise(steps)
        )
        return Line.of(rule.__code__) if name == "out" and works and not returns else None
    keywords = [each for each in rule.__code__.co_consts if isinstance(each, tuple)]
    ends = uses[:1] if any("out" in each for each in keywords) else (uses[0], uses[-1])
    return next((line for use, line in ends if use == "STORE"), None)


def _uses(rule: FunctionType, name: str) -> list[tuple[str, Line]]:
    """Each "LOAD" and "STORE" of a variable, in order, without the stores of `+=` and the like."""
    uses, is_in_place = [], False
    for step in dis.get_instructions(rule):
        if step.opname == "EXTENDED_ARG":
            continue
        if step.opcode in dis.haslocal or step.opcode in dis.hasfree:
            # One instruction may be two, as STORE_FAST_LOAD_FAST is.
            verbs = [word for word in step.opname.split("_") if word in ("LOAD", "STORE")]
            names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            number = (step.positions and step.positions.lineno) or rule.__code__.co_firstlineno
            for verb, each in zip(verbs, names, strict=False):
                if each == name and not (verb == "STORE" and is_in_place):
                    uses.append((verb, Line(rule.__code__.co_filename, number)))
        is_in_place = step.opname == "BINARY_OP" and step.argrepr.endswith("=")
    return uses
