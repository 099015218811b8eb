"""The lanes of a task whose State has lists, dicts, strings or objects beside its numbers.

Those fields are the attributes of one object, the *holder*, of which each lane has its own.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from batchsim.compiler.lasting import graph
from batchsim.compiler.lasting.graph import Place
from batchsim.compiler.lasting.prototype import Prototype, Values
from batchsim.compiler.lasting.schema import Schema
from batchsim.compiler.lib import catalogue  # noqa: F401
from batchsim.compiler.marks import internal
from batchsim.engine.kernel.lane_access import (
    for_each,
    holder_of,
    load_objects,
    reading_objects,
    save_objects,
)
from batchsim.engine.kernel.program import Check, Lasting, Recipe
from batchsim.engine.names import HOLDER
from batchsim.engine.objects.compiled import CompiledObjects
from batchsim.engine.objects.lanes import KeptLanes
from batchsim.engine.objects.plain import PlainObjects
from batchsim.engine.objects.stepper import ObjectStepper
from batchsim.engine.rules import Rules
from batchsim.engine.settings import Settings
from batchsim.engine.task import Task, state_objects

Callers = tuple[Callable[[Any], Any], ...]


class ObjectFieldStepper(ObjectStepper):
    def __init__(self, task: Task, settings: Settings, params: Mapping[str, Any]) -> None:
        declared, self._own_rules = state_objects(task), Rules.of(task)
        self._places = {name: Place((HOLDER,), name) for name in declared}
        fresh = copy.deepcopy({k: v for k, v in declared.items() if k not in task.kept})
        self._fresh = tuple(fresh), tuple(fresh.values())
        """The names of those that each episode starts anew, and their values then."""
        holder = SimpleNamespace(**copy.deepcopy(declared))
        prototype = Prototype({HOLDER: holder}, (*self._own_rules, holder, self._fresh[1]))
        places, lanes = self._places.values(), settings.for_task(task).num_envs
        if settings.compiles:
            start = Schema(read=set(places))
            self.objects = CompiledObjects(prototype, start, lambda: [{}], places, task.name)
            self.objects.built = [{}] * lanes
        else:
            self.objects = PlainObjects(prototype, places)
            self.objects.roots = [{HOLDER: SimpleNamespace()} for _ in range(lanes)]
        super().__init__(task, settings, params, prototype.scope)
        if isinstance(self.objects, PlainObjects):
            self.storage.holders = [roots[HOLDER] for roots in self.objects.roots]
            self.objects.put(range(lanes), [{}] * lanes)

    def _rules(self) -> Rules:
        return self._own_rules

    def _check(self) -> Check | None:
        return None

    def _recipe(self) -> Recipe:
        prototype, (names, values) = self.objects.prototype, self._fresh
        if self._compiled_objects:
            around = _with_objects(names, prototype.scope.frozen_of(values), _nothing)
        else:
            around = _with_objects(names, values, _detacher(prototype, self.objects.variables))
        return (
            super()._recipe()._replace(lasting=Lasting(prototype, self.rules, None, names, around))
        )

    def _before_reset(
        self, mask: np.ndarray | None, seeded: np.ndarray | None, seed: Any, options: dict[str, Any]
    ) -> dict[str, Any]:
        """A seed also starts the `kept` objects anew, as a fault that has torn them does."""
        objects, has_kept = self.objects, len(self._fresh[0]) < len(self._places)
        chosen = np.full(self.lanes, False) | objects.torn()
        chosen |= seeded if seeded is not None and seed is not None and has_kept else False
        if not objects.is_started:
            values = [{} if each else objects.values(lane) for lane, each in enumerate(chosen)]
            objects.put(range(self.lanes), values, starts=True)
        elif chosen.any():
            self._start_anew(np.flatnonzero(chosen), True)
        return options

    def _start_anew(self, lanes: np.ndarray, starts: bool) -> None:
        self.objects.take_over(lanes, KeptLanes(self.objects.prototype, 1, lambda _: {}), starts)

    def _restore_objects(self, kept: Sequence[bytes] | None, started: bool) -> None:
        if kept is None and self._places.keys() <= {*self.task.added_fields}:
            return self._start_anew(np.arange(self.lanes), started)
        return super()._restore_objects(kept, started)

    # Looking in.

    def _values(self, lanes: Sequence[int]) -> dict[str, np.ndarray]:
        columns = {name: np.empty(self.lanes, object) for name in self._places}
        for lane in lanes:
            for place, value in self.objects.values(lane).items():
                columns[place.name][lane] = value
        return super()._values(lanes) | columns

    def _set_rows(self, changes: Mapping[str, Mapping[int, Any]]) -> None:
        super()._set_rows({k: v for k, v in changes.items() if k not in self._places})
        self._put({self._places[k]: v for k, v in changes.items() if k in self._places})

    def _put(self, changes: Mapping[Place, Mapping[int, Any]]) -> None:
        objects, lanes = self.objects, sorted({lane for rows in changes.values() for lane in rows})
        values: list[Values] = [objects.values(lane) for lane in lanes]
        for lane, each in zip(lanes, values, strict=True):
            each |= {place: rows[lane] for place, rows in changes.items() if lane in rows}
        if lanes:
            objects.put(
                lanes,
                [objects.prototype.copied(x, objects.variables) for x in values],
                objects.is_started,
            )

    def _is_object(self, name: str) -> bool:
        return name in self._places and not name.startswith("_")

    def require_field(self, name: str) -> None:
        if not self._is_object(name):
            super().require_field(name)

    def get(self, name: str) -> np.ndarray:
        with self.lock:
            return (
                self._values(range(self.lanes))[name]
                if self._is_object(name)
                else super().get(name)
            )

    def set(self, values: Mapping[str, Any]) -> None:
        """An object goes to every lane, unless it is an array of objects with one for each."""
        with self.lock:
            super().set({name: x for name, x in values.items() if not self._is_object(name)})
            chosen = {name: x for name, x in values.items() if self._is_object(name)}
            self._put({self._places[k]: dict(enumerate(self._each(v))) for k, v in chosen.items()})
            self._renew_stacks()

    def _each(self, value: Any) -> Sequence[Any]:
        is_each = isinstance(value, np.ndarray) and value.dtype == object
        if is_each and value.shape != (self.lanes,):
            raise ValueError(f"give one object for each lane, {(self.lanes,)}; not {value.shape}")
        return value if is_each else [value] * self.lanes


@internal
def _with_objects(
    names: tuple[str, ...], values: tuple[Any, ...], detach: Callable[[Any], None]
) -> Callable[[Callers], Callers]:
    """Gives a function that has the kernel's callers load and save the lane's objects."""

    def around(callers: Callers) -> Callers:
        reset, step, observe = callers

        def with_reset(lane: Any) -> None:
            load_objects(lane)
            for_each(
                tuple(zip(names, copy.deepcopy(values), strict=True)), setattr, holder_of(lane)
            )
            reset(lane)
            detach(lane)
            save_objects(lane)

        def with_step(lane: Any) -> Any:
            load_objects(lane)
            result = step(lane)
            detach(lane)
            save_objects(lane)
            return result

        return with_reset, with_step, reading_objects(observe)

    return around


@internal
def _nothing(lane: Any) -> None:
    pass


def _detacher(prototype: Prototype, places: list[Place]) -> Callable[[Any], None]:
    """For plain Python: an object that holds a field's array gets a copy when the rule ends."""

    def detach(lane: Any) -> None:
        held = vars(holder_of(lane))
        arrays = (
            x for x in prototype.own_objects(held.values(), places) if isinstance(x, np.ndarray)
        )
        borrowed = {id(x): np.array(x) for x in arrays if _is_a_fields(x)}
        if borrowed:
            values = prototype.copied(
                {place: held[place.name] for place in places}, places, borrowed
            )
            held.update({place.name: value for place, value in values.items()})

    return detach


def _is_a_fields(array: np.ndarray) -> bool:
    """Columns are views of bytes, and some are watched by a subclass."""
    return type(array) is not np.ndarray or graph.base_of(array).dtype != array.dtype
