"""Compiling undecorated Python, with the helpers and constants that it reaches.

Nothing of the user's is changed. Each function is copied with globals of its own, in which plain
helpers are compiled copies too, and `math.sin` and `math.cos` are the versions that vectorise.
"""

import enum
import math
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core.typing.templates import builtin_registry

from batchsim.engine.rules import stand_ins
from batchsim.engine.rules.messages import without_formatting
from batchsim.engine.rules.pipeline import RuleCompiler
from batchsim.engine.rules.screening import screen
from batchsim.jit import exact_math, vector_math
from batchsim.jit.compiler import inlined
from batchsim.jit.fingerprint import globals_used, is_library, names_used


class Translator:
    def __init__(self, tag: str, exact: bool, float32: bool, check_bounds: bool) -> None:
        """`tag` keeps the symbols of this build apart from those of any other."""
        self._tag, self._float32, self._check_bounds = tag, float32, check_bounds
        stand_in = stand_ins.ALWAYS | ({} if exact else stand_ins.INEXACT)
        self._numpy_names = stand_in.keys()
        self._replaced = {id(getattr(np, name)): new for name, new in stand_in.items()}
        if not exact:
            self._replaced |= {id(math.sin): vector_math.sin, id(math.cos): vector_math.cos}
        elif not float32:
            self._replaced[id(math.pow)] = exact_math.power
        self._done: dict[object, Any] = {}

    def function(self, original: FunctionType) -> Any:
        if original in self._done:
            return self._done[original]
        screen(original)
        scope = {"__name__": __name__, "__builtins__": __builtins__, **stand_ins.BUILTINS}
        cells = tuple(CellType() for _ in original.__closure__ or ())
        code = self._code(original.__code__)
        copy = FunctionType(code, scope, None, self._value(original.__defaults__, ()), cells)
        copy.__qualname__ = f"{original.__name__}_{self._tag}_{len(self._done)}"
        # Registered before its globals are, since it may reach itself.
        self._done[original] = inlined(
            copy, boundscheck=self._check_bounds, pipeline_class=RuleCompiler
        )
        names = names_used(code)
        scope |= {name: self._value(value, names) for name, value in globals_used(original).items()}
        for cell, source in zip(cells, original.__closure__ or (), strict=True):
            cell.cell_contents = self._value(source.cell_contents, names)
        return self._done[original]

    def _code(self, code: CodeType) -> CodeType:
        return without_formatting(code).replace(co_consts=self._value(code.co_consts, ()))

    def _value(self, value: Any, names: tuple[str, ...]) -> Any:
        if id(value) in self._replaced:
            return self._replaced[id(value)]
        if isinstance(value, float):
            # Numba widens float32 to float64 beside a Python float, unlike NumPy.
            return np.float32(value) if self._float32 else value
        if type(value) is list and set(map(type, value)) == {int, float}:
            value = list(map(float, value))  # Else it could not be indexed by a variable.
        if type(value) in (set, frozenset):
            value = sorted(value, key=repr)
        if type(value) in (tuple, list):
            return tuple(self._value(item, names) for item in value)
        if isinstance(value, CodeType):
            return self._code(value)
        if isinstance(value, staticmethod):
            return self._value(value.__func__, names)
        if isinstance(value, FunctionType) and not is_library(value) and not _is_overloaded(value):
            return self.function(value)
        needs_stand_ins = value is math or (value is np and self._numpy_names & set(names))
        if needs_stand_ins or _is_users_namespace(value):
            return self._namespace(value, names)
        return value

    def _namespace(self, original: Any, names: tuple[str, ...]) -> ModuleType:
        """A module with those of `names` that a module or class has."""
        if (original, names) not in self._done:
            copy = self._done[original, names] = ModuleType(f"{original.__name__}_{self._tag}")
            for name in sorted(set(names) & set(dir(original))):
                setattr(copy, name, self._value(getattr(original, name), names))
        return self._done[original, names]


def _is_users_namespace(value: Any) -> bool:
    if isinstance(value, type):
        is_plain = type(value) is type and not issubclass(value, tuple | enum.Enum | BaseException)
        return is_plain and not is_library(value)
    return isinstance(value, ModuleType) and not is_library(value)


def _is_overloaded(function: FunctionType) -> bool:
    return any(value is function for value, _ in builtin_registry.globals)
