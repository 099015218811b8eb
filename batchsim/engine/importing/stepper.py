"""The lanes of a compiled Gymnasium env.

Only `step` and a plain `reset()` are compiled. For all else, the prototype is given one lane's
values at a time, and runs in Python.
"""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from batchsim.compiler.lasting.access import StateTooLarge
from batchsim.compiler.lasting.graph import GENERATORS, Place
from batchsim.compiler.lasting.prototype import Values
from batchsim.compiler.lib.random import next_word
from batchsim.compiler.lib.random.process import Process, real_states_kept
from batchsim.engine.importing import attributes, building, rules
from batchsim.engine.importing.building import quietly
from batchsim.engine.importing.rules import IS_RESET
from batchsim.engine.importing.task import PROCESS, ImportedEnv
from batchsim.engine.kernel.program import Lasting, Recipe
from batchsim.engine.objects.batch import Objects
from batchsim.engine.rules import Rules
from batchsim.engine.settings import Settings
from batchsim.engine.stepper import Stepper
from batchsim.engine.storage import resets
from batchsim.engine.storage.seeds import given_seeds

_GENERATORS = ("numpy", "python", "entropy")


class ImportedStepper(Stepper):
    task: ImportedEnv
    objects: Objects

    def __init__(
        self, task: ImportedEnv, settings: Settings, params: Mapping[str, Any], scope: Any = None
    ) -> None:
        objects = Objects(
            task.prototype, task.schema, lambda: task.samples, task.variables, task.name
        )
        self._spare, self._record = Process(), rules.recorder(task.shown)
        super().__init__(task, settings, {}, task.prototype.scope, objects)

    def _rules(self) -> Rules:
        return self.task.rules

    def _recipe(self) -> Recipe:
        task = self.task
        return (
            super()
            ._recipe()
            ._replace(lasting=Lasting(task.prototype, task.rules, task.process, task.shown))
        )

    def build_lanes(self) -> None:
        """Call the constructor for every lane, unless it always gives the same."""
        objects, task = self.objects, self.task
        if objects.built:
            return
        built: list[Values] = [{}] * self.lanes
        if task.builder.has_drawn or task.prototype.differing:
            with quietly():
                for lane in range(1, self.lanes):
                    env = task.second if lane == 1 else task.builder.build(lane)
                    built[lane], objects.variables = building.values_of(
                        task.prototype, env, objects.variables
                    )
        objects.built = built

    # Resetting.

    def _read_options(self, options: Any) -> tuple[np.ndarray | None, dict[str, Any]]:
        return resets.split_options(options, self.lanes)

    def _reset_objects(
        self, mask: np.ndarray | None, seeded: np.ndarray | None, seed: Any, options: dict[str, Any]
    ) -> dict[str, Any]:
        """In Python, wherever the compiled `reset()` will not do."""
        self.build_lanes()
        objects, task, arrays = self.objects, self.task, self.storage.arrays
        seeded = np.zeros(self.lanes, np.bool_) if seeded is None else seeded
        chosen = (seeded | objects.torn() | bool(options)) & (True if mask is None else mask)
        lanes, seeds = np.flatnonzero(chosen).tolist(), given_seeds(seed, self.lanes)

        def reset(lane: int, values: Values) -> None:
            process, seed = self._process_of(values), seeds[lane]
            if seeded[lane]:
                process.seed(int(arrays["lane.seed"][lane]) if seed is None else seed)
                own = task.prototype.own_objects(values.values(), objects.variables)
                process.reseed_unseeded([each for each in own if isinstance(each, GENERATORS)])
                if task.draws.ranges:
                    task.draws.stream = arrays["lane.redraw_stream"][lane]
            else:
                self._seed_spare(lane)
            given = copy.deepcopy(options) or None
            with process.in_force():
                observation, info = rules.reset_env(task.env, inner, task.draws, seed, given)
                self._record(state := _Row(arrays, lane), task.env, observation, info)
            setattr(state, IS_RESET, True)

        inner = task.env.unwrapped
        if lanes:
            try:
                with quietly():
                    _, values = self._run_lanes(lanes, reset)
                objects.put(lanes, values, starts=True)
            except BaseException:
                self.dtype, arrays[f"state.{IS_RESET}"][:] = None, False
                raise
        return {}

    def _is_fresh(self) -> bool:
        return self.objects.store is None

    def _process_of(self, values: Values) -> Process:
        """The lane's generators. Spare ones stand in for those that compiled code never uses."""
        process = copy.copy(self._spare)
        for name in _GENERATORS:
            setattr(process, name, values.get(Place((PROCESS,), name), getattr(process, name)))
        return process

    def _seed_spare(self, lane: int) -> None:
        """From the lane's own stream, for a call that is no seeded reset."""
        stream = self.storage.arrays["lane.stream"][lane]
        self._spare.seed(int(next_word(stream)))

    def _run_lanes(
        self, lanes: Sequence[int], function: Callable[[int, Values], Any], keeps: bool = True
    ) -> tuple[list[Any], list[Values]]:
        def noting_lane(lane: int, values: Values) -> Any:
            try:
                return function(lane, values)
            except Exception as error:
                error.add_note(f"Raised in lane {lane} of {self.task.name}.")
                raise

        with real_states_kept():
            return self.objects.run(lanes, noting_lane, keeps)

    def fail(self, code: int, actions: np.ndarray, entry: Any = None) -> NoReturn:
        try:
            super().fail(code, actions, entry)
        except StateTooLarge:
            raise MemoryError(self.objects.too_large()) from None

    # Looking in.

    def in_python(
        self, lanes: Iterable[int], function: Callable[[Any], Any], keeps: bool
    ) -> list[Any]:
        """`function` of each lane's env. With `keeps`, what it changes takes effect."""

        def call(lane: int, values: Values) -> Any:
            with self._process_of(values).in_force():
                return function(self.task.env)

        with self.lock:
            self.build_lanes()
            results, values = self._run_lanes(chosen := list(lanes), call, keeps)
            if keeps:
                self.objects.put(chosen, values)
            return results

    def get(self, name: str) -> np.ndarray:
        with self.lock:
            self.build_lanes()
            return attributes.read(self, name)

    def set(self, values: Mapping[str, Any]) -> None:
        with self.lock:
            self.build_lanes()
            attributes.write(self, values)


class _Row:
    """One lane's State, for `record`."""

    def __init__(self, arrays: Mapping[str, np.ndarray], lane: int) -> None:
        vars(self).update(arrays=arrays, lane=lane)

    def __getattr__(self, name: str) -> Any:
        return self.arrays[f"state.{name}"][self.lane]

    def __setattr__(self, name: str, value: Any) -> None:
        self.arrays[f"state.{name}"][self.lane] = value
