"""What a wrapper's work depends on: its arguments, and any running statistics."""

import dis
import functools
import hashlib
import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import VectorEnv

from batchsim.engine.reading import closure_values, outer_values
from batchsim.learn.policy.wrappers.finding import is_gymnasiums
from batchsim.learn.policy.wrappers.watching import changes

_DEEPEST, _MOST_ITEMS, _MOST_SHOWN = 5, 64, 8
# Attributes that are rightly different when a policy is put to use.
_NOT_ARGUMENTS = re.compile(
    r"^_batchsim|^__|seed|training|update|frozen|freeze|verbose|logger|writer|start_time"
    r"|(^|_)(path|dir|file|filename|pid|t0|start|started|created)$"
    r"|^_?(closed|metadata|(cached_)?spec|is_protocol|render_mode|autoreset_mode|num_envs)$"
    r"|^(same_out|out|step|reset)$"
)
_HOOKS = ("observation", "observations", "action", "actions")
_MARKS = "_batchsim_marks"
_MOMENTS = [
    re.compile(f"(^|_)({words})$", re.IGNORECASE)
    for words in ("count|n", "mean|mu", "var|variance|std|sigma|m2")
]
_NUMBERS = int | float | np.number | np.ndarray


class Statistics(NamedTuple):
    """Of an object with a mean and a variance by such names, as in Gymnasium's RunningMeanStd."""

    moments: np.ndarray
    """float64: the count, the means, the variances."""
    runs: frozenset[str]
    """The runs that trained through this very object, if it has only gone on counting since."""


class Layer(NamedTuple):
    """One wrapper. Its arguments and statistics are keyed by the attributes that lead to them."""

    name: str
    changes: bool
    """Whether it is known to change observations or actions."""
    adapts: bool
    """Whether it changes the observations' shape or the action space."""
    arguments: dict[str, Any]
    """JSON values."""
    statistics: dict[str, Statistics]


def describe(wrapper: Any) -> Layer:
    arguments, statistics = {}, {}
    for path, value in _leaves("", wrapper, 0):
        if _is_statistics(value):
            now, marks = _moments(value), vars(value).get(_MARKS, {})
            runs = (run for run, then in marks.items() if _follows(now, then))
            statistics[path] = Statistics(now, frozenset(runs))
        else:
            arguments[path] = value
    adapts = _shapes(wrapper) != _shapes(wrapper.env)
    return Layer(type(wrapper).__name__, changes(wrapper), adapts, arguments, statistics)


def _follows(now: np.ndarray, then: np.ndarray) -> bool:
    """Whether more observations may be all that has changed these moments."""
    return now[0] > then[0] or now[0] == np.inf or np.array_equal(now, then)


def mark(wrapper: Any, run: str) -> None:
    """Note on the wrapper's statistics that, as they stand, they are those of this `run`."""
    for _, value in _leaves("", wrapper, 0):
        if _is_statistics(value):
            vars(value).setdefault(_MARKS, {})[run] = _moments(value)


@contextmanager
def marks_kept_in(marks: dict[str, Any], wrapper: Any) -> Iterator[None]:
    """For a wrapper that cannot keep the marks on its statistics, since it is compiled."""
    found = {path: value for path, value in _leaves("", wrapper, 0) if _is_statistics(value)}
    for path, value in found.items():
        vars(value)[_MARKS] = marks.get(path, {})
    try:
        yield
    finally:
        marks |= {path: vars(value).pop(_MARKS) for path, value in found.items()}


def set_statistics(wrapper: Any, wanted: Mapping[str, np.ndarray]) -> None:
    """Give it the moments that are `wanted`, by their paths."""
    for path, value in _leaves("", wrapper, 0):
        if _is_statistics(value) and (moments := wanted.get(path)) is not None:
            count, *names = _names_of_moments(value)
            vars(value).update({count: type(vars(value)[count])(moments[0])} if count else {})
            for name, new in zip(names, moments[1:].reshape(2, -1), strict=True):
                old = np.asarray(vars(value)[name])
                vars(value)[name] = new.astype(old.dtype).reshape(old.shape)
            vars(value)[_MARKS] = {}


def _names_of_moments(value: Any) -> list[str]:
    """Its attributes for a count, a mean and a spread. Any that it lacks is empty."""
    held = {} if isinstance(value, type | ModuleType) else getattr(value, "__dict__", {})
    numbers = [name for name, each in held.items() if isinstance(each, _NUMBERS)]
    return [next(filter(pattern.search, numbers), "") for pattern in _MOMENTS]


def _is_statistics(value: Any) -> bool:
    count, mean, spread = _names_of_moments(value)
    sizes = [np.size(vars(value)[name]) if name else -1 for name in (count, mean, spread)]
    return sizes[0] <= 1 and sizes[1] == sizes[2] > 0


def _moments(statistics: Any) -> np.ndarray:
    """Without a count of their own, the count is infinite."""
    parts = (vars(statistics).get(name, np.inf) for name in _names_of_moments(statistics))
    return np.concatenate([np.ravel(each) for each in parts], dtype=float)


def _shapes(env: Any) -> tuple[Any, Any]:
    prefix = "single_" * isinstance(env, VectorEnv)
    seen, actions = (getattr(env, f"{prefix}{name}_space") for name in ("observation", "action"))
    return seen.shape or seen, actions


def _leaves(path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    """The JSON values and the statistics that can be reached from `value`, each with its path."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | str):
        yield path, value
    elif isinstance(value, float):
        yield path, value if np.isfinite(value) else str(value)
    elif isinstance(value, np.ndarray | list | tuple) and (array := _as_array(value)) is not None:
        data = str(array.tolist()) if array.size <= _MOST_SHOWN else _digest(array.tobytes())
        yield path, [list(array.shape), data]
    elif isinstance(value, type | np.dtype | np.ufunc) or inspect.isbuiltin(value):
        yield path, getattr(value, "__name__", None) or str(value)
    elif depth and _is_statistics(value):
        yield path, value
    elif depth < _DEEPEST:
        if _is_statistics(value):  # A wrapper that keeps them itself.
            yield path, value
        elif depth and callable(value):
            yield path, type(value).__name__
        for name, each in _parts(value, depth).items():
            if not _NOT_ARGUMENTS.search(name):
                yield from _leaves(f"{path}.{name}".lstrip("."), each, depth + 1)


def _as_array(value: Any) -> np.ndarray | None:
    if isinstance(value, np.ndarray) or all(isinstance(e, int | float | np.number) for e in value):
        array = np.asarray(value)
        with np.errstate(over="ignore"):
            return array.astype(np.float32) if array.dtype.kind in "biuf" else None
    return None


def _parts(value: Any, depth: int) -> Mapping[str, Any]:
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {str(key): each for key, each in items} if len(value) <= _MOST_ITEMS else {}
    if isinstance(value, functools.partial):
        return {"func": value.func, "args": value.args, **value.keywords}
    if isinstance(value, MethodType):
        return {"func": value.__func__, "self": value.__self__}
    if isinstance(value, FunctionType):
        return _parts_of_function(value)
    # Of envs only the wrapper itself counts, and the one that Gymnasium's Vectorize… wrappers hold.
    is_held = isinstance(value, gymnasium.Wrapper) and type(value.env).__name__ == "_SingleEnv"
    is_env = isinstance(value, gymnasium.Env | VectorEnv) and depth and not is_held
    if is_env or isinstance(value, ModuleType | gymnasium.Space):
        return {}
    kind: type = type(value)
    own, (constants, state) = getattr(value, "__dict__", {}), _of_class(kind)
    if not depth:
        own = _code_of_wrapper(kind) | own
    parts = {name: each for name, each in (constants | own).items() if name != "env"}
    return {name: each for name, each in parts.items() if name not in state or _is_statistics(each)}


def _code_of_wrapper(kind: type) -> dict[str, Any]:
    """A `step` may be edited to log something, so only the variables that it closes over count."""
    methods = {name: getattr(kind, name, None) for name in (*_HOOKS, "step", "reset")}
    own = {n: f for n, f in methods.items() if isinstance(f, FunctionType) and not is_gymnasiums(f)}
    return {
        f"{name}()": each if name in _HOOKS else closure_values(each) for name, each in own.items()
    }


def _parts_of_function(function: FunctionType) -> dict[str, Any]:
    """The values that it uses, and its code, which only the same version of Python can compare."""
    parts = {"defaults": function.__defaults__ or (), **(function.__kwdefaults__ or {})}
    if is_gymnasiums(function):
        return parts | closure_values(function)
    code = {"code{}{}".format(*sys.version_info): _code_digest(function.__code__)}
    return parts | outer_values(function) | code


@functools.lru_cache(256)
def _code_digest(code: CodeType) -> str:
    """It ignores the names of variables, and whether they are global."""
    words = []
    for each in dis.get_instructions(code):
        if each.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            words.append("variable")
        elif isinstance(each.argval, CodeType):
            words.append(_code_digest(each.argval))
        elif each.opname not in ("COPY_FREE_VARS", "PUSH_NULL", "NOP"):
            is_named = each.opcode in (*dis.hasconst, *dis.hasname)
            is_named &= not isinstance(each.argval, frozenset)  # Its order varies.
            words.append(f"{each.opname} {each.argval if is_named else each.arg!r}")
    return _digest("\n".join(words).encode())


@functools.lru_cache(256)
def _of_class(kind: type) -> tuple[dict[str, Any], frozenset[str]]:
    """Its attributes that are data, and those that methods assign, which are state."""
    constants, state = {}, set()
    for base in reversed(kind.__mro__):
        for name, member in vars(base).items():
            if isinstance(member, int | float | str | tuple | np.ndarray):
                constants[name] = member
            function = member.fset if isinstance(member, property) else member
            is_setter = function is not member and not is_gymnasiums(base)
            if isinstance(function, FunctionType) and name != "__init__" and not is_setter:
                steps = dis.get_instructions(function)
                state |= {each.argval for each in steps if each.opname == "STORE_ATTR"}
    return constants, frozenset(state)


def _digest(data: bytes) -> str:
    return "#" + hashlib.sha256(data).hexdigest()[:12]
