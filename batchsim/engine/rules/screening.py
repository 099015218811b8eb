"""Refusing, from its bytecode, a rule that Numba would compile into something else than it says."""

import dis
import random
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from batchsim.engine.rules.sources import Line, RuleError
from batchsim.jit.fingerprint import code_objects

_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)


def screen(function: FunctionType) -> None:
    """Lanes share no variable and no random stream."""
    if (code := function.__code__).co_kwonlyargcount:  # Numba's own errors for this are obscure.
        line = Line(code.co_filename, code.co_firstlineno)
        raise RuleError("a helper cannot have keyword-only arguments", line)
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    outer = {name: cell.cell_contents for name, cell in cells}
    value, label = None, ""
    for step, line in instructions(function):
        name = step.argval
        if step.opname == "STORE_GLOBAL" or (step.opname == "STORE_DEREF" and name in outer):
            raise RuleError(f"a rule cannot assign to {name}: keep what changes in State", line)
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            scope = function.__globals__ if step.opname == "LOAD_GLOBAL" else outer
            value, label = scope.get(name), name
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType | type):
            value, label = getattr(value, name, None), f"{label}.{name}"
        else:
            value = None
        if _is_random(value):
            raise RuleError(
                f"{label} does not follow the lane's seed: give the rule an argument rng, and call "
                "rng.random, rng.uniform, rng.integers or rng.normal",
                line,
            )


def instructions(function: FunctionType) -> Iterator[tuple[dis.Instruction, Line]]:
    for code in code_objects(function.__code__):
        for step in dis.get_instructions(code):
            number = step.positions and step.positions.lineno
            if step.opname != "EXTENDED_ARG":
                yield step, Line(code.co_filename, number or code.co_firstlineno)


def _is_random(value: Any) -> bool:
    if value is random or value is np.random or value is np.random.default_rng:
        return True
    return isinstance(getattr(value, "__self__", value), _GENERATORS)
