"""Callers that spare uncompiled rules most of the checks.

They store a result that is plainly right themselves, and leave any other to `callers`.
"""

import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from batchsim.compiler.precise import PRECISE
from batchsim.engine.kernel import callers
from batchsim.engine.kernel.lane_fields import VIEWED_STATE
from batchsim.engine.kernel.plain.draws import PlainGenerator
from batchsim.engine.rules import Rules, arguments_of, returning_line
from batchsim.engine.storage.layout import Layout, part_column
from batchsim.support.nesting import Nesting

_FLAGS = frozenset({bool, np.bool_})
_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, *PRECISE.values(), *_FLAGS})


def reset_caller(rules: Rules, layout: Layout) -> Callable[[Any], None]:
    return callers.reset_caller(rules, layout, PlainGenerator)


def step_caller(rules: Rules, layout: Layout) -> Callable[[Any], tuple[Any, bool, bool]]:
    if layout.agents or callers.mirrors_seen(rules, layout):
        return callers.step_caller(rules, layout, PlainGenerator)
    call, checked = _caller(rules.step, layout, "state"), callers.outcome_reader(rules, layout)

    def step(lane: Any) -> tuple[Any, bool, bool]:
        result = call(lane)
        is_pair = type(result) is tuple and len(result) == 2
        if is_pair and type(result[0]) in _NUMBERS and type(result[1]) in _FLAGS:
            return float(result[0]), bool(result[1]), False
        return checked(result)

    return step


def observe_caller(rules: Rules, layout: Layout, check_bounds: bool) -> Callable[[Any], None]:
    if layout.agents or layout.float16_keys:
        return callers.observe_caller(rules, layout, check_bounds)
    frames = [part_column("frame", key) for key in layout.keys]
    observe = _viewer(rules.observe, layout, frames, check_bounds)
    if not rules.action_mask:
        return observe
    mask = _viewer(rules.action_mask, layout, ["action_mask"], check_bounds)
    return lambda lane: observe(lane) or mask(lane)


def _viewer(
    rule: FunctionType, layout: Layout, columns: list[str], check_bounds: bool
) -> Callable[[Any], None]:
    if "out" in arguments_of(rule):
        general = callers.viewer(rule, layout, columns, check_bounds)
        return lambda lane: general(lane, None)
    call, line = _caller(rule, layout, VIEWED_STATE), returning_line(rule)
    nesting = Nesting(layout.column(f"lane.{name}").path for name in columns)
    stores = [
        _storer(name, callers.storer(name, path, False, check_bounds, False, line))
        for name, path in zip(columns, nesting.paths, strict=True)
    ]
    if not nesting.is_nested:
        return lambda lane: stores[0](lane, call(lane))
    unpack = callers.unnester(nesting, line)

    def view(lane: Any) -> None:
        for store, part in zip(stores, unpack(call(lane)), strict=True):
            store(lane, part)

    return view


def _storer(column: str, checked: Callable[..., None]) -> Callable[[Any, Any], None]:
    key = f"lane.{column}"

    def store(lane: Any, value: Any) -> None:
        place, numbers, kind = lane.place_, value, type(value)
        rows = place.call[key]
        if kind is not np.ndarray:
            items = value if kind is tuple or kind is list else (value,)
            numbers = np.array(items) if _NUMBERS.issuperset(map(type, items)) else value
        if isinstance(numbers, np.ndarray) and numbers.shape == rows.shape[1:]:
            given, own = numbers.dtype, rows.dtype
            if given == own or (own.kind == "f" and given.kind in "biuf"):
                rows[place.lane] = numbers
                return
        checked(lane, ..., value)

    return store


def _caller(rule: FunctionType, layout: Layout, state: str) -> Callable[[Any], Any]:
    """Most arguments are attributes of the lane, which Python can read all at once."""
    names = [state if name == "state" else name for name in arguments_of(rule)]
    is_converted = "action" in names and layout.column("lane.action").parts
    if not names or is_converted or {"rng", "max_episode_steps"}.intersection(names):
        call = callers.caller(rule, layout, state, PlainGenerator)
        return lambda lane: call(lane, None, None)
    read = operator.attrgetter(*names)
    return (lambda lane: rule(*read(lane))) if names[1:] else lambda lane: rule(read(lane))
