"""A task's kernel: built once for each set of rules and layout, then found by its digest."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.backend import machine
from batchsim.compiler.backend.cache import build_key
from batchsim.compiler.errors import RuleError
from batchsim.compiler.frontend.inspection import source_digest
from batchsim.compiler.frontend.scope import Scope
from batchsim.compiler.frontend.screening import screen
from batchsim.engine.kernel import step as kernels
from batchsim.engine.kernel.callers import observe_caller, reset_caller, step_caller
from batchsim.engine.rules import Rules
from batchsim.engine.storage.layout import Layout


class Recipe(NamedTuple):
    """All that decides a kernel's machine code."""

    scope: Scope
    layout: Layout
    exact: bool
    floats: str
    check_bounds: bool


class Program:
    def __init__(self, recipe: Recipe, task_name: str) -> None:
        self.recipe, self._name = recipe, task_name

    @functools.cached_property
    def function(self) -> Callable[..., int]:
        """`run_lanes` in Python, to be compiled or called as it is."""
        rules, layout = Rules(*self.recipe.scope.roots), self.recipe.layout
        callers = (
            reset_caller(rules, layout),
            step_caller(rules, layout),
            observe_caller(rules, layout, self.recipe.check_bounds),
        )
        return kernels.build(layout, getattr(np, self.recipe.floats), *callers)

    @functools.cached_property
    def screened(self) -> Callable[..., int]:
        """`function`, to be run uncompiled."""
        for function in self.recipe.scope.functions:
            screen(function)
        return self.function

    @functools.cached_property
    def address(self) -> int:
        key = _key(self.recipe.scope.digest, self.recipe[1:])
        return machine.address_of("kernel", key, lambda symbol: self.translation.source(symbol))

    @functools.cached_property
    def translation(self) -> Any:
        """With a warm cache this is needed only to explain a fault, or a slow line."""
        from batchsim.compiler.pipeline import translate
        from batchsim.engine.kernel import lane_code  # noqa: F401

        scope, _, exact, floats, check_bounds = self.recipe
        options = {"narrows_floats": floats == "float32", "checks_bounds": check_bounds}
        try:
            return translate(self.function, scope, exact=exact, **options)
        except RuleError as error:
            raise RuleError(f"{self._name} does not compile: {error}") from error.__cause__


@functools.lru_cache(256)
def _key(rules_digest: str, rest: tuple[Any, ...]) -> str:
    return build_key(_engine_digest(), rules_digest, rest)


@functools.cache
def _engine_digest() -> list[bytes]:
    package = Path(__file__).parents[2]
    paths = (path for folder in ("engine", "compiler") for path in (package / folder).rglob("*.py"))
    return [source_digest(str(path)) for path in sorted(paths)]
