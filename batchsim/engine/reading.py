"""What a task's own code reads and assigns, as its bytecode tells without running it."""

import contextlib
import dis
import functools
import itertools
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

from batchsim.compiler.frontend.inspection import (
    code_objects,
    globals_used,
    is_library,
    names_used,
    package_of,
)
from batchsim.engine.names import FIELD_CLASSES

_SKIPPED = {"EXTENDED_ARG", "RESUME", "PRECALL", "PUSH_NULL", "NOP", "NOT_TAKEN", "COPY"}
_KINDS = {
    **dict.fromkeys(("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"), "LOAD_ATTR"),
    **dict.fromkeys(("LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT", "KW_NAMES"), "LOAD_CONST"),
    **dict.fromkeys(("BINARY_SUBSCR", "BINARY_SLICE"), "LOAD_ITEM"),
    **dict.fromkeys(("STORE_SUBSCR", "STORE_SLICE"), "STORE_ITEM"),
    **dict.fromkeys(("CALL_KW", "CALL_FUNCTION_EX"), "CALL"),
}
# What holds fields: `params.max_steps` is no read of the task's own `max_steps`.
_HOLDERS = {*FIELD_CLASSES, *(name.lower() for name in FIELD_CLASSES)}
_BY_STRING = {"getattr", "hasattr", "vars", "__dict__", "attrgetter"}


class Operation(NamedTuple):
    """An instruction, named alike in every Python. LOAD and STORE are those of variables."""

    kind: str
    value: Any
    line: int


@functools.lru_cache(1024)  # Each `make` asks again.
def operations(code: CodeType) -> tuple[Operation, ...]:
    """Those of `code`, without the functions that are nested in it."""
    found = []
    comprehensions: dict[str, set[int]] = {}  # The lines on which a name is a comprehension's own.
    for step in dis.get_instructions(code):
        name, place = step.opname, step.positions or dis.Positions()
        line = place.lineno or code.co_firstlineno
        if name == "LOAD_FAST_AND_CLEAR":
            lines = range(line, (place.end_lineno or line) + 1)
            comprehensions.setdefault(step.argval, {code.co_firstlineno}).update(lines)
        elif step.opcode in dis.haslocal or step.opcode in dis.hasfree:
            # One instruction may be two, as STORE_FAST_LOAD_FAST is.
            verbs = [word for word in name.split("_") if word in ("LOAD", "STORE")]
            names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            for verb, each in zip(verbs, names, strict=False):
                is_inner = line in comprehensions.get(each, ())
                found.append(Operation(verb, f".{each}" if is_inner else each, line))
        elif name == "BINARY_OP" and step.argrepr.endswith(("=", "[]")):
            found.append(Operation("LOAD_ITEM" if step.argrepr == "[]" else "IN_PLACE", None, line))
        elif name not in _SKIPPED:
            value = code.co_consts[step.arg or 0] if name == "KW_NAMES" else step.argval
            found.append(Operation(_KINDS.get(name, name), value, line))
    return tuple(found)


def names_read_in_body(kind: type, frame: FrameType | None) -> tuple[str, ...]:
    """The names that a class's body reads. `frame`, or one of its callers, is now defining it."""
    while frame is not None:
        bodies = [
            code
            for code in frame.f_code.co_consts
            if isinstance(code, CodeType) and code.co_qualname == kind.__qualname__
            if code.co_firstlineno <= frame.f_lineno
        ]
        if bodies:
            body = max(bodies, key=lambda code: code.co_firstlineno)
            return tuple(sorted({op.value for op in operations(body) if op.kind == "LOAD_NAME"}))
        frame = frame.f_back
    return ()


def functions_reached(roots: Iterable[Any]) -> list[FunctionType]:
    """The functions among `roots`, and the user's own functions and methods that those name."""
    waiting, seen, found = list(roots), {}, []
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, FunctionType):
            found.append(value)
            waiting += [each for each in _named_by(value) if _is_helper(each, value)]
            waiting.append(getattr(value, "__wrapped__", None))
        elif isinstance(value, type):
            waiting += () if is_library(value) else vars(value).values()
        elif isinstance(value, property):
            waiting += [value.fget, value.fset]
        elif isinstance(value, staticmethod | classmethod):
            waiting.append(value.__func__)
        elif isinstance(value, functools.cached_property | functools.partial):
            waiting.append(value.func)
        elif callable(value):
            waiting += [getattr(value, name, None) for name in ("py_func", "__wrapped__")]
    return found


def outer_values(function: FunctionType) -> dict[str, Any]:
    """The globals and the variables of enclosing functions that `function` names."""
    return globals_used(function) | closure_values(function)


def closure_values(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            values[name] = cell.cell_contents
    return values


def _named_by(function: FunctionType) -> Iterator[Any]:
    for value in outer_values(function).values():
        if isinstance(value, ModuleType) and not is_library(value):
            yield from map(vars(value).get, names_used(function.__code__))
        yield value


def _is_helper(value: Any, caller: FunctionType) -> bool:
    """Whether `value` is a function or class of the user's, or of `caller`'s own package."""
    if not callable(value) or is_library(value) or package_of(value) == "batchsim":
        return False
    file = getattr(sys.modules.get(package_of(value)), "__file__", None) or ""
    return package_of(value) == package_of(caller) or "-packages" not in file


def members_of(task: Any) -> list[tuple[str, Any]]:
    """(name, value) for all that a task and its classes define, overridden or not."""
    return [each for owner in (task, *type(task).__mro__[:-1]) for each in vars(owner).items()]


class Uses:
    """The attributes that some functions, and those that they reach, read and assign."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self._functions = functions_reached(roots)

    def owners_read(self, name: str) -> set[Any]:
        """What stands before the dot wherever `name` is read: "self", "params" and so on."""
        return {owner for _, owner in self._uses("LOAD_ATTR", name)}

    def is_read(self, name: str) -> bool:
        """Whether `name` is read as an attribute of anything but `state`, `params` and the like."""
        return bool(self.owners_read(name) - _HOLDERS) or any(
            name in code.co_consts and _BY_STRING & {*code.co_names} for code in self._codes()
        )

    def is_mentioned(self, name: str) -> bool:
        """Whether `name` is read as any attribute, or appears as a string."""
        return bool(self.owners_read(name)) or any(name in c.co_consts for c in self._codes())

    def is_passed_on(self, name: str) -> bool:
        """Whether a function has `self.name = name`, and another use for that variable too."""
        for code in self._codes():
            if name in code.co_names and name in code.co_varnames:
                steps = [step[:2] for step in operations(code)]
                stores = steps.count(("STORE_ATTR", name))
                copies = sum(
                    (a, b) == (("LOAD", name), ("STORE_ATTR", name)) and owner == ("LOAD", "self")
                    for a, owner, b in zip(steps, steps[1:], steps[2:], strict=False)
                )
                if stores and steps.count(("LOAD", name)) > copies:
                    return True
        return False

    def takes(self, name: str) -> bool:
        """Whether one of the functions has an argument of this name."""
        codes = (function.__code__ for function in self._functions)
        return any(name in c.co_varnames[: c.co_argcount + c.co_kwonlyargcount] for c in codes)

    def is_assigned(self, name: str) -> bool:
        return any(owner == "self" for _, owner in self._uses("STORE_ATTR", name))

    def sets_field_too(self, name: str) -> bool:
        """Whether one function assigns both to `self.name` and to a field of that name."""
        stores = set(self._uses("STORE_ATTR", name))
        return any(owner in _HOLDERS and (code, "self") in stores for code, owner in stores)

    def _codes(self) -> Iterator[CodeType]:
        return (code for each in self._functions for code in code_objects(each.__code__))

    def _uses(self, kind: str, name: str) -> Iterator[tuple[CodeType, Any]]:
        for code in self._codes():
            steps = operations(code) if name in code.co_names else ()
            for before, step in itertools.pairwise(steps):
                if step[:2] == (kind, name):
                    yield code, before.value if isinstance(before.value, str) else None
