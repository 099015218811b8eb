"""A task's kernel: built once for each set of rules and layout, then found by its digest."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from batchsim.engine import kernels
from batchsim.engine.cache import build_key
from batchsim.engine.compiler import entry_point
from batchsim.engine.fingerprint import source_digest
from batchsim.engine.layout import Layout
from batchsim.engine.rules import Rules, observe_caller, reset_caller, step_caller
from batchsim.engine.translate import Translator


class Recipe(NamedTuple):
    """All that decides a kernel's machine code."""

    rules: Rules
    layout: Layout
    exact: bool
    floats: str
    check_bounds: bool


class CompileError(TypeError):
    """A task's rules use something that Numba cannot compile."""


_entries: dict[str, int] = {}


def compiled_entry(recipe: Recipe, task_name: str) -> int:
    """The address of the task's compiled `run_lanes`."""
    key = build_key(_engine_digest(), recipe)
    if key not in _entries:
        try:
            _entries[key] = entry_point(build_kernel(recipe, key), key)
        except (NumbaError, UnsupportedBytecodeError) as error:
            raise CompileError(_explain(error, task_name)) from error
    return _entries[key]


def build_kernel(recipe: Recipe, key: str = "") -> Callable[..., int]:
    """`run_lanes` as a Python function, to be compiled or called as it is."""
    translator = Translator(key[:12], recipe.exact, recipe.floats == "float32", recipe.check_bounds)
    reset, step, observe = (
        caller(rule, translator.function(rule))
        for caller, rule in zip(
            (reset_caller, step_caller, observe_caller), recipe.rules, strict=True
        )
    )
    return kernels.build(recipe.layout, getattr(np, recipe.floats), reset, step, observe)


@functools.cache
def _engine_digest() -> list[bytes]:
    return [source_digest(str(path)) for path in sorted(Path(__file__).parent.glob("*.py"))]


def _explain(error: Any, task_name: str) -> str:
    """Numba's innermost complaint and the user's line, without the engine's frames around them."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    lines = [line.strip() for line in text.splitlines()]
    noise = ("Failed in nopython", "No implementation of function Function(<intrinsic", "There are")
    noise += (
        "- Of which",
        "Intrinsic in function",
        "With argument",
        "Rejected as",
        "found for sig",
    )
    causes = [line.removeprefix("TypingError: ") for line in lines]
    causes = [
        line for line in causes if line and not line.startswith((*noise, ">>> call", ">>> loop"))
    ]
    cause = causes[0] if causes else type(error).__name__
    if signature := next((line for line in causes if line.startswith(">>>")), None):
        cause = f"{cause.partition(' Function(')[0]} {signature[4:]}"
    places = re.findall(r'File "([^"]+)", line (\d+):', text)
    own = [(file, line) for file, line in places if "batchsim/engine" not in Path(file).as_posix()]
    where = f" ({own[0][0]}, line {own[0][1]})" if own else ""
    return f"{task_name} does not compile{where}: {cause}"
