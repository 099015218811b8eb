"""A task's kernel: built once for each set of rules and layout, then found by its digest."""

import dataclasses
import functools
from collections.abc import Callable, Hashable
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from batchsim.compiler.backend import machine, runtime
from batchsim.compiler.backend.cache import build_key
from batchsim.compiler.errors import OFFER_OF_PLAIN_PYTHON, Line, RuleError
from batchsim.compiler.frontend.scope import Scope
from batchsim.compiler.frontend.screening import screen
from batchsim.engine.kernel import callers
from batchsim.engine.kernel import step as kernels
from batchsim.engine.kernel.plain import shortcuts
from batchsim.engine.rules import Rules
from batchsim.engine.storage.layout import Layout

if TYPE_CHECKING:
    from batchsim.compiler.lasting.inference import Inference
    from batchsim.compiler.lasting.prototype import Prototype
    from batchsim.compiler.lasting.schema import Schema
    from batchsim.compiler.pipeline import Translation


class Lasting(NamedTuple):
    """For rules whose lanes hold Python objects."""

    prototype: "Prototype"
    rules: Rules
    process: Any
    """See the compiler's `Options`."""
    detail: Hashable
    """All that the rules depend on and the scope leaves out, for the key."""
    around: Callable[[Any], Any] = tuple
    """Gives the kernel's callers of `reset`, `step` and `observe`, from those for the rules."""


class Recipe(NamedTuple):
    """All that decides a kernel's machine code."""

    scope: Scope
    layout: Layout
    exact: bool
    floats: str
    check_bounds: bool
    lasting: Lasting | None = None
    schema: "Schema | None" = None

    @property
    def rules(self) -> Rules:
        return self.lasting.rules if self.lasting else Rules(*self.scope.roots)

    def key(self) -> str:
        if self.lasting is None or self.schema is None:
            return _key(self.scope.digest, self[1:5])
        return build_key(
            self.lasting.prototype.digest, self[1:5], self.lasting.detail, self.schema.token
        )


Check = Callable[["Program", int, float], None]
"""Gets a program that has just been compiled, its address, and the seconds that this took."""


class Program:
    def __init__(self, recipe: Recipe, task_name: str, check: Check | None = None) -> None:
        self.recipe, self.name, self._check = recipe, task_name, check
        self._is_own = False
        """Whether its machine code comes from its own `translation`, and not from a cache."""

    @property
    def schema(self) -> "Schema":
        """Of one whose lanes hold objects."""
        assert self.recipe.schema is not None
        return self.recipe.schema

    @functools.cached_property
    def function(self) -> Callable[..., int]:
        """`run_lanes` in Python, to be compiled or called as it is."""
        return self._built(callers)

    @functools.cached_property
    def screened(self) -> Callable[..., int]:
        """The same, only to be run uncompiled."""
        for function in self.recipe.scope.functions:
            screen(function)
        return self._built(shortcuts)

    def _built(self, calling: ModuleType) -> Callable[..., int]:
        rules, layout = self.recipe.rules, self.recipe.layout
        chosen = (
            calling.reset_caller(rules, layout),
            calling.step_caller(rules, layout),
            calling.observe_caller(rules, layout, self.recipe.check_bounds),
        )
        around = self.recipe.lasting.around if self.recipe.lasting else tuple
        return kernels.build(layout, getattr(np, self.recipe.floats), *around(chosen))

    @functools.cached_property
    def address(self) -> int:
        key = self.recipe.key()
        check = functools.partial(self._check, self) if self._check else None
        return machine.address_of("kernel", key, self._source, check=check)

    def _source(self, symbol: str) -> machine.Source:
        if lasting := self.recipe.lasting:
            from batchsim.compiler.lasting import faults

            faults.keep(self.translation.faults, self.recipe.key(), lasting.prototype)
            self.translation.is_keyed &= lasting.prototype.scope.is_keyed
        self._is_own = True
        return self.translation.source(symbol)

    def fault(self, addresses: list[int]) -> tuple[BaseException, Line | None]:
        """The exception that is recorded at the first address, and its line. All are freed."""
        from batchsim.compiler.lasting import faults

        if (lasting := self.recipe.lasting) is None or self._is_own:
            return self.translation.fault(addresses)
        kept = faults.as_kept(self.translation.faults, self.recipe.key(), lasting.prototype)
        if kept is None:
            for address in addresses:
                runtime.free(address)
            return RuntimeError("the cache has lost what this error means: empty it"), None
        return dataclasses.replace(self.translation, faults=kept).fault(addresses)

    @functools.cached_property
    def jittered_address(self) -> int:
        """Of a version that calls the C library, checks its indices, and rounds at random."""
        from batchsim.compiler.backend.jitter import add_jitter

        recipe = self.recipe._replace(exact=True, check_bounds=True)

        def source(symbol: str) -> machine.Source:
            translation = Program(recipe, self.name).translation
            add_jitter(translation.entry)
            return translation.source(symbol)._replace(is_keyed=False)

        return machine.address_of("jittered", build_key("jittered"), source)

    @functools.cached_property
    def translation(self) -> "Translation":
        """With a warm cache this is needed only to explain a fault, or a slow line."""
        lasting, schema = self.recipe.lasting, self.recipe.schema
        if lasting is None or schema is None:
            return self.translated(None)
        from batchsim.compiler.lasting.inference import Inference

        return self.translated(Inference(lasting.prototype, schema))

    def translated(self, inference: "Inference | None") -> "Translation":
        from batchsim.engine.kernel.lane_code import translate_kernel

        try:
            return translate_kernel(self.function, self.recipe, inference)
        except RuleError as error:
            is_env = self.recipe.lasting and self.recipe.lasting.process  # Python runs any env.
            offer = f"\n{OFFER_OF_PLAIN_PYTHON}" if is_env else ""
            causes = str(error).removesuffix(offer) + offer
            raise RuleError(f"{self.name} does not compile: {causes}") from error.__cause__


@functools.lru_cache(256)
def _key(rules_digest: str, rest: tuple[Any, ...]) -> str:
    return build_key(rules_digest, rest)
