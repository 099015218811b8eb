"""What no rule may do, compiled or not: lanes share no variable and no random stream."""

import dis
import random
from collections.abc import Iterator
from types import FunctionType, ModuleType

import numpy as np

from batchsim.compiler.errors import ChangesShared, Line, RuleError
from batchsim.compiler.frontend.inspection import code_objects

UNSEEDED = "{} does not follow the lane's seed: give the rule an argument rng, and draw from that"
CHANGES_SHARED = "compiled code cannot assign to {}, which all lanes share"
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator)


def screen(function: FunctionType) -> None:
    """Raise RuleError if the function assigns to a shared variable or names a random stream.

    This is for rules that run uncompiled. In others, the interpreter refuses the same things.
    """
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    outer = {name: cell.cell_contents for name, cell in cells}
    value, label = None, ""
    for step, line in instructions(function):
        name = step.argval
        if step.opname == "STORE_GLOBAL" or (step.opname == "STORE_DEREF" and name in outer):
            raise RuleError(f"{CHANGES_SHARED.format(name)}; {ChangesShared.ADVICE}", line)
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            scope = function.__globals__ if step.opname == "LOAD_GLOBAL" else outer
            value, label = scope.get(name), name
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType | type):
            value, label = getattr(value, name, None), f"{label}.{name}"
        else:
            value = None
        if is_random(value):
            raise RuleError(UNSEEDED.format(label), line)


def instructions(function: FunctionType) -> Iterator[tuple[dis.Instruction, Line]]:
    """Those of the function and of all that is nested in it, each with its line."""
    for code in code_objects(function.__code__):
        for step in dis.get_instructions(code):
            number = step.positions and step.positions.lineno
            if step.opname != "EXTENDED_ARG":
                yield step, Line(code.co_filename, number or code.co_firstlineno)


def is_random(value: object) -> bool:
    """Whether it is Python's or NumPy's random module, or a generator or function from one."""
    if value is random or value is np.random or isinstance(value, _GENERATORS):
        return True
    if not callable(value):
        return False
    is_numpys = str(getattr(value, "__module__", "")).startswith("numpy.random")
    return is_numpys or isinstance(getattr(value, "__self__", None), _GENERATORS)
