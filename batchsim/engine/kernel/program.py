"""A task's kernel: built once for each set of rules and layout, then found by its digest."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from batchsim.engine.kernel import step as kernels
from batchsim.engine.rules.callers import Rules, observe_caller, reset_caller, step_caller
from batchsim.engine.rules.screening import screen
from batchsim.engine.rules.sources import RuleError
from batchsim.engine.rules.world import World
from batchsim.engine.state.layout import Layout
from batchsim.jit import native
from batchsim.jit.cache import build_key
from batchsim.jit.fingerprint import source_digest


class Recipe(NamedTuple):
    """All that decides a kernel's machine code."""

    world: World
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
        rules, layout = Rules(*self.recipe.world.roots), self.recipe.layout
        callers = (
            reset_caller(rules, layout),
            step_caller(rules, layout),
            observe_caller(rules, layout, self.recipe.check_bounds),
        )
        return kernels.build(layout, getattr(np, self.recipe.floats), *callers)

    @functools.cached_property
    def screened(self) -> Callable[..., int]:
        """`function`, to be run uncompiled."""
        for function in self.recipe.world.functions:
            screen(function)
        return self.function

    @functools.cached_property
    def address(self) -> int:
        key = _key(self.recipe.world.digest, self.recipe[1:])
        return native.address_of("kernel", key, lambda symbol: self.translation.source(symbol))

    @functools.cached_property
    def translation(self) -> Any:
        """With a warm cache this is needed only to explain a fault, or a slow line."""
        from batchsim.engine.kernel import lane_code  # noqa: F401
        from batchsim.engine.rules.compilation import translate

        world, _, exact, floats, check_bounds = self.recipe
        options = {"narrows_floats": floats == "float32", "checks_bounds": check_bounds}
        try:
            return translate(self.function, world, exact=exact, **options)
        except RuleError as error:
            raise RuleError(f"{self._name} does not compile: {error}") from error.__cause__


@functools.lru_cache(256)
def _key(rules_digest: str, rest: tuple[Any, ...]) -> str:
    return build_key(_engine_digest(), rules_digest, rest)


@functools.cache
def _engine_digest() -> list[bytes]:
    package = Path(__file__).parents[2]
    paths = (path for folder in ("engine", "jit") for path in (package / folder).rglob("*.py"))
    return [source_digest(str(path)) for path in sorted(paths)]
