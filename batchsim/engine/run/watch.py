"""Seeing that rules which fell back to Python change nothing that lanes share.

The compiler refuses such a change, but cannot see past a line that it cannot compile.
"""

from collections.abc import Callable
from time import perf_counter
from typing import Any

from batchsim.engine.rules.sources import RuleError
from batchsim.engine.rules.world import World

_FIRST_CALLS, _SHARE_OF_TIME = 16, 0.1


class Watch:
    """Looks at the first calls, and then at as many as take a small share of the time."""

    def __init__(self, roots: tuple[Any, ...]) -> None:
        self._roots, self._calls, self._spare_seconds = roots, 0, 0.0

    def run(self, work: Callable[[], int]) -> int:
        self._calls += 1
        looks = self._calls <= _FIRST_CALLS or self._spare_seconds > 0
        before, began = looks and self._digest(), perf_counter()
        code = work()
        self._spare_seconds += _SHARE_OF_TIME * (perf_counter() - began)
        if looks and self._digest() != before:
            raise RuleError(
                "a rule changed a global, which all lanes share: keep what changes in State"
            )
        return code

    def _digest(self) -> str:
        began = perf_counter()
        digest = World(*self._roots).digest
        self._spare_seconds -= perf_counter() - began
        return digest
