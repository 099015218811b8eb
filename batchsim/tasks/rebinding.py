"""Finding a rule's assignments that reach no lane, such as `out = ...` for `out[...] = ...`."""

import inspect
import itertools
from collections.abc import Iterator, Sequence
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from batchsim.compiler.errors import Line
from batchsim.compiler.frontend.inspection import code_objects
from batchsim.engine.declarations import declared_fields
from batchsim.engine.names import RULE_ARGUMENTS
from batchsim.engine.reading import Operation, functions_reached, operations, outer_values
from batchsim.engine.rules import arguments_of, function_of
from batchsim.engine.task import Task

_MENDS = {"out": "out[...] = ...", "state": "state.name = ...", "info": "info.name = ..."}
_MENDS |= {"params": "params.name = ..."}
_FILLED_BY = {"reset": ("state",), "step": ("state", "info"), "observe": ("out",)}
# The attributes, methods and functions of NumPy that give a view of an array.
_VIEWS = {"reshape", "ravel", "view", "T", "transpose", "swapaxes", "moveaxis", "squeeze", "flat"}
_VIEWS |= {"asarray", "expand_dims", "atleast_1d", "atleast_2d", "flip", "fliplr", "flipud"}
_VIEWS |= {"rot90", "mT"}
_OF_ARRAYS = {name for name in dir(np.ndarray) if callable(getattr(np.ndarray, name))}
_STATEMENT_ENDS = ("STORE", "POP_TOP", "POP_JUMP", "RETURN", "RAISE")


def lost_results(task: Task, members: list[Any]) -> Iterator[str]:
    """A sentence for each result that would not reach the lane. `members` are the user's own."""
    rules = {function_of(task, name): name for name in RULE_ARGUMENTS}
    yield from _lost_reports(task)
    fields = {"state": {*vars(task.state)}, "params": {*vars(task.params)}}
    for function in functions_reached(members):
        is_rule = function in rules
        filled = _FILLED_BY.get(rules[function], ()) if is_rule else _MENDS
        for name in sorted({*filled} & {*arguments_of(function)}):
            if number := _lost_at(function, name, is_rule, fields.get(name, set())):
                yield (
                    f"what {task.name}.{function.__name__} works out does not reach {name}: write "
                    f"{_MENDS[name]}, not {name} = ..., or else name the variable otherwise "
                    f"({Line(function.__code__.co_filename, number)})"
                )


def _lost_reports(task: Task) -> Iterator[str]:
    """An Info field that is named like a State field reports that, whatever `step` assigns."""
    mirrors = declared_fields(task.Info).keys() & vars(task.state).keys()
    if not mirrors or (rule := function_of(task, "step")) is None:
        return
    steps = operations(rule.__code__)
    for name in sorted(mirrors):
        values: dict[Any, list[Any]] = {"state": [[("LOAD", "state"), ("LOAD_ATTR", name)], []]}
        for place, step in enumerate(steps):
            if step[:2] == ("STORE_ATTR", name):
                value = [each[:2] for each in _value_before(steps, place)]
                is_one_of_many = len(value) > 1 and value[-2][0] in ("SWAP", "UNPACK_SEQUENCE")
                values.setdefault(value[-1][1], []).append([] if is_one_of_many else value[:-1])
        # A target in `a = b = value` or in `a, b = values` has no operations of its own.
        if values["state"].count([]) == 1 and any(
            value not in values["state"] for value in values.get("info", ())
        ):
            yield (
                f"info.{name} reports state.{name}, and not what {task.name}.step assigns to it: "
                f"name the Info field otherwise ({Line.of(rule.__code__)})"
            )


def _lost_at(function: FunctionType, name: str, is_rule: bool, fields: set[str]) -> int | None:
    """The line on which the argument `name` becomes another object, which nobody will see."""
    steps = operations(function.__code__)
    for inner in list(code_objects(function.__code__))[1:]:
        if name in inner.co_freevars:
            steps += operations(inner)
    if is_rule and name == "out" and all(step[:2] != ("LOAD", name) for step in steps):
        stores = [step.line for step in steps if step[:2] == ("STORE", name)]
        if not stores and _computes_in_vain(steps):
            return function.__code__.co_firstlineno
    for place, step in enumerate(steps):
        if step[:2] != ("STORE", name):
            continue
        value, later = _value_before(steps, place), steps[place + 1 :]
        uses = [b for a, b in itertools.pairwise(later) if a[:2] == ("LOAD", name)]
        if _is_same_object(value, name, function) or (uses and _is_view(value, name)):
            continue
        if not is_rule:  # It may use the name for a number, and return what it makes of that.
            is_looped = any("BACKWARD" in each.kind for each in later)
            is_unpacked = any(each.kind.startswith("UNPACK") for each in value)
            if not (uses or is_looped or is_unpacked):
                return step.line
        elif name == "out" or not _is_reused(steps[:place], uses, fields):
            return step.line
    return None


def _computes_in_vain(steps: Sequence[Operation]) -> bool:
    """The kernel refuses a rule that takes `out` and returns its result, so that one is left."""
    returns = any(
        step.kind == "RETURN_VALUE" and before.kind != "LOAD_CONST"
        for before, step in itertools.pairwise(steps)
    )
    return not returns and any(step.kind in ("LOAD_ATTR", "CALL") for step in steps)


def _value_before(steps: Sequence[Operation], end: int) -> list[Operation]:
    """The operations that compute what `steps[end]` stores or returns."""
    while end and steps[end - 1].kind == "STORE" and steps[end].kind == "STORE":
        end -= 1  # One of several targets.
    start = end
    while start and not steps[start - 1].kind.startswith(_STATEMENT_ENDS):
        start -= 1
    return [step for step in steps[start:end] if step.kind != "COPY_FREE_VARS"]


def _is_same_object(value: list[Operation], name: str, function: FunctionType) -> bool:
    """As in `out += 1`, `out = np.add(a, b, out=out)` and `state = move(state)`."""
    value = [step for step in value if not step.kind.startswith("UNPACK")]
    if all(step[:2] != ("LOAD", name) for step in value):
        return False
    if value[-1].kind != "CALL":
        return len(value) == 1 or value[-1].kind == "IN_PLACE"
    keywords = value[-2].value if value[-2].kind == "LOAD_CONST" else None
    if isinstance(keywords, tuple) and "out" in keywords:
        return True
    callee = outer_values(function).get(value[0].value)
    for step in value[1:]:
        if step.kind != "LOAD_ATTR" or not isinstance(callee, type | ModuleType):
            break
        callee = getattr(callee, step.value, None)
    callee = getattr(callee, "py_func", callee)
    return inspect.isfunction(callee) and _returns_an_argument(callee)


def _returns_an_argument(function: FunctionType) -> bool:
    """Whether every `return` gives back one argument itself, alone or in a tuple."""
    steps = operations(function.__code__)
    kept = {*arguments_of(function)} - {
        step.value
        for before, step in itertools.pairwise(steps)
        if step.kind == "STORE" and before.kind != "IN_PLACE"
    }
    for place, step in enumerate(steps):
        if step.kind.startswith("RETURN"):
            value = _value_before(steps, place)
            if len(value) > 1 and value[-1].kind == "BUILD_TUPLE":
                pairs = itertools.pairwise(value)
                value = [a for a, b in pairs if b.kind != "LOAD_ATTR"]
            elif len(value) != 1:
                return False
            kept &= {each.value for each in value if each.kind == "LOAD"}
    return bool(kept)


def _is_view(value: list[Operation], name: str) -> bool:
    """As in `out = out.reshape(3, 3)`, `out = out["image"]` and `state = state.board`."""
    loads = [place for place, step in enumerate(value) if step[:2] == ("LOAD", name)]
    if not loads or value[-1].kind not in ("LOAD_ATTR", "LOAD_ITEM", "CALL"):
        return False
    if name != "out":
        return loads[0] == 0 and all(step.kind != "CALL" for step in value)
    attributes = {  # Those of other variables and of modules only compute an index or a shape.
        step.value
        for before, step in itertools.pairwise(value)
        if step.kind == "LOAD_ATTR"
        if before.kind not in ("LOAD", "LOAD_GLOBAL") or before.value == name
    }
    is_subject = loads[0] == 0 or (loads[0] == 2 and value[1].value in _VIEWS)  # np.ravel(out)
    arithmetic = value[loads[0] + 2 : loads[0] + 3]  # (out * 2).ravel()
    copies = (attributes & _OF_ARRAYS) - _VIEWS or any(op.kind == "BINARY_OP" for op in arithmetic)
    return is_subject and not copies


def _is_reused(before: Sequence[Operation], uses: list[Operation], fields: set[str]) -> bool:
    """Whether a rule that has already set fields goes on to use the name for a plain value."""
    has_written = any(step.kind in ("STORE_ATTR", "STORE_ITEM") for step in before)
    is_like_state = any(
        use.kind == "STORE_ATTR" or (use.kind == "LOAD_ATTR" and use.value in fields)
        for use in uses
    )
    return has_written and bool(uses) and not is_like_state
