"""Sends an env's calls of the real generators' functions and methods to the lane's stand-ins."""

import functools
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import ChangesConstant, Forbidden, Unsupported
from batchsim.compiler.lib.registry import implementation_of, intrinsic
from batchsim.compiler.values import control
from batchsim.compiler.values.base import AbstractValue
from batchsim.compiler.values.composites import Method

_CLASSES = (np.random.Generator, np.random.RandomState, random.Random)
_intrinsic = functools.partial(intrinsic, folds=False, resolves=False)


def as_callable(value: object) -> object:
    """A method that was bound to a generator before compiling, as if it were read only now."""
    owner = getattr(value, "__self__", None)
    if isinstance(owner, _CLASSES) and not implementation_of(value):
        return Method(getattr(type(owner), value.__name__), owner)  # type: ignore[attr-defined]
    return value


@intrinsic()
def lanes_process() -> Any:
    if (process := trace().options.process) is None:
        raise Forbidden("only a rule's argument rng follows the lane's seed")
    return process


def _call_method(name: str, owner: object, /, *args: object, **keywords: object) -> object:
    def call(owner: object) -> object:
        if isinstance(owner, AbstractValue):
            return trace().call(trace().call(getattr, owner, name), *args, **keywords)
        if type(owner) not in _CLASSES:
            raise Unsupported(f"rules cannot draw from a {type(owner).__name__}")
        raise ChangesConstant(f"{name} would change a generator that all lanes share", owner)

    return control.resolved(call, owner)


def _call_global(holder: str, name: str, /, *args: object, **keywords: object) -> object:
    return _call_method(name, trace().call(getattr, lanes_process(), holder), *args, **keywords)


def _methods(kind: type) -> dict[str, Callable[..., object]]:
    members = {name: getattr(kind, name) for name in dir(kind) if not name.startswith("_")}
    return {name: member for name, member in members.items() if callable(member)}


for _kind in _CLASSES:
    for _name, _method in _methods(_kind).items():
        _intrinsic(_method)(functools.partial(_call_method, _name))

for _module, _holder, _kind in (np.random, "numpy", _CLASSES[1]), (random, "python", _CLASSES[2]):
    for _name in _methods(_kind).keys() & vars(_module).keys():
        _intrinsic(getattr(_module, _name))(functools.partial(_call_global, _holder, _name))
_intrinsic(np.random.sample, np.random.ranf)(functools.partial(_call_global, "numpy", "random"))
