"""A task's kernel: built once for each set of rules and layout, then found by its digest."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from batchsim.engine.kernel import step as kernels
from batchsim.engine.rules import lowering
from batchsim.engine.rules.callers import Rules, observe_caller, reset_caller, step_caller
from batchsim.engine.rules.diagnosis import explanation
from batchsim.engine.rules.sources import RuleError
from batchsim.engine.rules.translate import Translator
from batchsim.engine.state.layout import Layout
from batchsim.jit.cache import build_key
from batchsim.jit.compiler import entry_point
from batchsim.jit.fingerprint import source_digest
from batchsim.jit.remarks import without_remarks


class Recipe(NamedTuple):
    """All that decides a kernel's machine code."""

    rules: Rules
    layout: Layout
    exact: bool
    floats: str
    check_bounds: bool


_entries: dict[str, int] = {}


def compiled_entry(recipe: Recipe, task_name: str) -> int:
    """The address of the task's compiled `run_lanes`."""
    key = build_key(_engine_digest(), recipe)
    if key not in _entries:
        try:
            with without_remarks():
                _entries[key] = entry_point(build_kernel(recipe, key), key)
        except (NumbaError, UnsupportedBytecodeError) as error:
            # Numba's own account runs to pages. It stays in the error's __context__.
            raise RuleError(f"{task_name} does not compile: {explanation(error)}") from None
    return _entries[key]


def build_kernel(recipe: Recipe, key: str = "") -> Callable[..., int]:
    """`run_lanes` as a Python function, to be compiled or called as it is."""
    rules, layout = recipe.rules, recipe.layout
    callers = [
        reset_caller(rules, layout),
        step_caller(rules, layout),
        observe_caller(rules, layout, recipe.check_bounds),
    ]
    if can_lower(layout):
        float32 = recipe.floats == "float32"
        translator = Translator(key[:12], recipe.exact, float32, recipe.check_bounds)
        lowered = (lowering.reset_caller, lowering.step_caller, lowering.observe_caller)
        callers = [
            lower(rule, translator.function(rule), plain)
            for lower, rule, plain in zip(lowered, rules, callers, strict=False)
        ]
    return kernels.build(layout, getattr(np, recipe.floats), *callers)


def can_lower(layout: Layout) -> bool:
    """Whether Numba can compile this layout's kernel. Any other runs as plain Python."""
    frame = layout.find("lane", "frame")
    is_vector = frame is not None and frame.dtype == "float32" and len(frame.shape) == 1
    return is_vector and not layout.agents and not layout.find("lane", "action_mask")


@functools.cache
def _engine_digest() -> list[bytes]:
    package = Path(__file__).parents[2]
    paths = (path for folder in ("engine", "jit") for path in (package / folder).rglob("*.py"))
    return [source_digest(str(path)) for path in sorted(paths)]
