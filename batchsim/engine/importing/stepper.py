"""The lanes of a Gymnasium env.

Only `step` and a plain `reset()` are compiled. For all else an env runs in Python, lane by lane.
"""

import copy
import zlib
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from batchsim.compiler.frontend.scope import Scope
from batchsim.compiler.lasting import graph
from batchsim.compiler.lasting.graph import Place
from batchsim.compiler.lib.random import next_word
from batchsim.compiler.lib.random.conversions import is_unseeded
from batchsim.compiler.lib.random.process import Process
from batchsim.engine.importing import (
    attributes,
    forgotten,
    infos,
    looking,
    recording,
    rules,
    uncompiled,
)
from batchsim.engine.importing.building import ENV, quietly
from batchsim.engine.importing.edits import Edits
from batchsim.engine.importing.fields import IS_RESET
from batchsim.engine.importing.rules import EXTRAS, PROCESS
from batchsim.engine.importing.task import ImportedEnv
from batchsim.engine.kernel.program import Check, Lasting, Recipe
from batchsim.engine.objects.compiled import CompiledObjects
from batchsim.engine.objects.lanes import Roots
from batchsim.engine.objects.plain import PlainObjects
from batchsim.engine.objects.stepper import ObjectStepper
from batchsim.engine.rules import Rules
from batchsim.engine.settings import Settings
from batchsim.engine.stepper import Arrays
from batchsim.engine.storage import resets
from batchsim.engine.storage.fields import Uniform
from batchsim.engine.storage.outputs import FIRST, Outputs
from batchsim.engine.storage.seeds import given_seeds
from batchsim.engine.storage.snapshots import Snapshot, checked
from batchsim.support.progress import reported

_GENERATORS = ("numpy", "python", "entropy")
_LAZY = "_np_random"  # Where this is None, an env or a space seeds it from entropy when first used.


def _check_kernel(*arguments: Any) -> None:
    from batchsim.engine.importing.checking import check_kernel  # A warm start never needs it.

    check_kernel(*arguments)


class ImportedStepper(ObjectStepper):
    task: ImportedEnv

    def __init__(self, task: ImportedEnv, settings: Settings) -> None:
        self._spare, self._is_built, self.edits = Process(), False, Edits()
        self._pythons_infos: dict[int, Any] = {}
        """By lane, those of the latest reset. They may have entries that the kernel lacks."""
        self._latest = uncompiled.LatestInfos(
            settings.num_envs, task.notes, task.masking is not None
        )
        if settings.compiles:
            samples, prototype = (lambda: task.samples), task.prototype
            self.objects = CompiledObjects(
                prototype, task.schema, samples, task.variables, task.name
            )
            super().__init__(task.showing(task.notes), settings, {}, prototype.scope)
            with self._compiling():
                self._follow_infos()
                self._kernel()
            task.schema, task.notes = self.objects.schema, self.task.notes
        else:
            self.objects = PlainObjects(task.prototype, task.variables)
            super().__init__(task.showing({}), settings, {}, Scope())

    def _rules(self) -> Rules:
        task = self.task
        if isinstance(self.objects, PlainObjects):
            return uncompiled.plain_rules(self.objects, task.shown, task.spec, self._latest)
        return rules.compiled_rules(task.env, task.extras, task.shown, task.spec)

    def _recipe(self) -> Recipe:
        lasting = Lasting(self.task.prototype, self.rules, self.task.process, self.task.shown)
        if self.task.shown.is_held:
            lasting = lasting._replace(around=rules.observing_objects)
        return super()._recipe()._replace(lasting=lasting)

    def _check(self) -> Check:
        return partial(_check_kernel, self.task, (self.storage, self.actions, self.outputs))

    def _outputs(self, kind: type[Outputs] = Outputs) -> Outputs:
        if self._compiled_objects:
            return super()._outputs()
        outputs: Any = super()._outputs(uncompiled.PlainOutputs)
        outputs.latest, outputs.are_usual = self._latest, False
        return outputs

    def _allocate(self) -> None:
        super()._allocate()
        # An info belongs to the call that gave it, and is no part of a lane.
        infos = {f"state.{name}" for name in vars(self.task.Info)}
        self.fields.lane_keys = [key for key in self.fields.lane_keys if key not in infos]

    def _follow_infos(self) -> bool:
        """Give the batch the entries of `info` that compiling has found. False if it had them."""
        before = self.storage
        while self._compiled_objects:
            self.runner.program(self.dtype or self.actions.dtype)
            task = self.task.showing(self.task.notes, self._compiled_objects.schema.notes)
            if task.shown == self.task.shown:
                break
            old, dtype, shown = self.storage, self.dtype, self.task.shown
            self.task, self.dtype = task, None
            self._allocate()
            for key in self.fields.lane_keys:
                self.storage.write(key, old.read(key))
            for new_name, old_name in task.shown.fields_kept_from(shown):
                self.storage.write(f"state.{new_name}", old.read(f"state.{old_name}"))
            self.dtype, self.entry = dtype, dtype and self.runner.entry(dtype)
        return self.storage is not before

    def _compiling(self) -> AbstractContextManager[None]:
        return reported(f"compiling {self.task.name}", "Later runs load the result from the cache.")

    def build_lanes(self) -> None:
        """Call the constructor for each lane, unless it always gives the same."""
        if not self._is_built:
            with reported(f"building {self.lanes:,} of {self.task.name}"), quietly():
                self.task.build_lanes(self.objects, self.lanes)
            self._is_built = True

    def run(
        self,
        lanes: Iterable[int],
        function: Callable[[int, Roots], Any],
        keeps: bool,
        starts: bool = False,
    ) -> list[Any]:
        """`function` for each lane, in Python, where `np.random` and `random` are the lane's."""
        objects, is_plain = self.objects, isinstance(self.objects, PlainObjects)

        def call(lane: int, roots: Roots) -> Any:
            process = roots[PROCESS] if is_plain else self.with_spares(roots[PROCESS])
            try:
                return self._guarded(partial(function, lane, {**roots, PROCESS: process}))
            except Exception as error:
                error.add_note(f"Raised in lane {lane} of {self.task.name}.")
                raise

        self.build_lanes()
        return objects.run(list(lanes), call, keeps, starts)

    def _guarded(self, call: Callable[[], Any]) -> Any:
        objects = self._compiled_objects
        if objects and objects.store and objects.forgotten:
            return forgotten.guarded(objects.prototype, objects.schema, call)
        return call()

    def with_spares(self, own: Process) -> Process:
        """A lane has only those of the global generators that the env is known to use."""
        process = copy.copy(self._spare)
        for name in _GENERATORS:
            if Place((PROCESS,), name) in self.objects.variables:
                setattr(process, name, getattr(own, name))
        return process

    def _seed_spares(self, lane: int) -> None:
        if self._compiled_objects:
            self._spare.seed(int(next_word(self.storage.arrays["lane.stream"][lane])))

    def in_python(
        self, lanes: Iterable[int], function: Callable[[Any], Any], keeps: bool
    ) -> list[Any]:
        """`function` of each lane's env. With `keeps`, what it changes takes effect."""

        def call(lane: int, roots: Roots) -> Any:
            if keeps:
                self._seed_spares(lane)
            with roots[PROCESS].in_force():
                return self.objects.detached(function(roots[ENV]))

        with self.lock:
            results = self.run(lanes, call, keeps)
            self._follow_infos()
            return results

    # Resetting.

    def reset(self, seed: Any, options: Any) -> tuple[Arrays, int | None]:
        with self.lock:
            self._pythons_infos.clear()
            outputs, first_seed = super().reset(seed, options)
            seen, self.task.notes = self._pythons_infos, dict(self.task.notes)
            infos.note_all(self.task.notes, list(seen.values()))
            if self._follow_infos():
                for lane, info in seen.items():
                    recording.record_info(recording.Row(self._state(), lane), self.task.shown, info)
                first, outputs = outputs[FIRST], self.look("resetting")
                outputs[FIRST][:] = first
            return outputs, first_seed

    def _state(self) -> dict[str, np.ndarray]:
        return {name: self.storage.arrays[f"state.{name}"] for name in self.task.kept}

    def _read_options(self, options: Any) -> tuple[np.ndarray | None, dict[str, Any]]:
        return resets.split_options(options, self.lanes)

    def _is_fresh(self) -> bool:
        return not self.objects.is_started

    def _before_reset(
        self, mask: np.ndarray | None, seeded: np.ndarray | None, seed: Any, options: dict[str, Any]
    ) -> dict[str, Any]:
        """Reset lanes in Python, wherever the kernel's plain `reset()` will not do."""
        arrays, record = self.storage.arrays, recording.recorder(self.task.shown)
        seeded = np.zeros(self.lanes, np.bool_) if seeded is None else seeded
        chosen = (seeded | self.objects.torn() | bool(options)) & (True if mask is None else mask)
        seeds, fields = given_seeds(seed, self.lanes), self._state()

        def reset(lane: int, roots: Roots) -> None:
            env, process, seed = roots[ENV], roots[PROCESS], seeds[lane]
            if seeded[lane]:
                self._seed(lane, roots, int(arrays["lane.seed"][lane]) if seed is None else seed)
            else:
                self._seed_spares(lane)
            with process.in_force():
                given = copy.deepcopy(options) or None
                observation, info = rules.reset_env(env, env.unwrapped, roots[EXTRAS], seed, given)
                record(state := recording.Row(fields, lane), env, roots[EXTRAS], observation, info)
            setattr(state, IS_RESET, True)
            if self._compiled_objects:
                self._pythons_infos[lane] = infos.copy_of(info)
            else:
                self._latest.keep(lane, info)

        try:
            if chosen.any():
                waiting = reported(f"resetting {self.task.name} in Python")
                with waiting, quietly() if self._compiled_objects else nullcontext():
                    self.run(np.flatnonzero(chosen).tolist(), reset, keeps=True, starts=True)
        except BaseException:
            self.dtype, arrays[f"state.{IS_RESET}"][:] = None, False
            raise
        return {}

    def _seed(self, lane: int, roots: Roots, seed: int, is_for_all: bool = False) -> None:
        """Seed a lane's global generators, and those that took their seed from entropy."""
        process, extras, objects = roots[PROCESS], roots[EXTRAS], self.objects
        process.seed(seed)
        for place in objects.variables:
            held = objects.prototype.present(place, roots)
            if graph.is_unchanging(held) or place.owner == (PROCESS,):
                continue
            own = objects.prototype.own_objects([held], objects.variables)
            generators = [
                x for x in own if isinstance(x, graph.GENERATORS) and (is_for_all or is_unseeded(x))
            ]
            if generators and place.name == _LAZY and is_unseeded(held):
                graph.put_attribute(objects.prototype.owner_in(place, roots), _LAZY, None)
            elif generators:  # Their seeds do not depend on what other generators there now are.
                apart = copy.copy(process)
                apart.entropy = np.random.default_rng([seed, zlib.crc32(str(place).encode())])
                apart.reseed(generators)
        if extras.ranges:
            extras.stream = self.storage.arrays["lane.redraw_stream"][lane]

    # Copying.

    def _objects_in(self, lanes: np.ndarray) -> Sequence[bytes]:
        self.build_lanes()
        return super()._objects_in(lanes)

    def _put_objects(self, lanes: np.ndarray, kept: Any, is_reseeded: bool) -> None:
        self._skip_building()
        super()._put_objects(lanes, kept, is_reseeded)
        if is_reseeded:
            seeds = self.storage.arrays["lane.seed"]
            self.run(
                np.unique(lanes).tolist(),
                lambda lane, roots: self._seed(lane, roots, int(seeds[lane]), is_for_all=True),
                keeps=True,
            )

    def _restore_objects(self, kept: Sequence[bytes] | None, started: bool) -> None:
        self._skip_building()
        super()._restore_objects(kept, started)

    def _skip_building(self) -> None:
        """Lanes that are about to be overwritten need not be built one by one."""
        if self._compiled_objects and not self._is_built:
            self._compiled_objects.built, self._is_built = [{}] * self.lanes, True
        self.build_lanes()

    def copy_lanes(self, other: Any, source: Any, targets: Any, reseed: Any) -> None:
        super().copy_lanes(other, source, targets, reseed)
        with self.lock:
            self._follow_infos()

    def restore(self, snapshot: Snapshot) -> None:
        with self.lock:
            edits, rest = self.edits.split(checked(snapshot))
            self._keep(edits.values)
            super().restore(rest)
            self.edits = edits
            self._follow_infos()

    def snapshot(self) -> Snapshot:
        with self.lock:
            snapshot = super().snapshot()
            changing = {str(place) for place in self.objects.variables}
            tables = snapshot.meta["tables"]
            snapshot.meta["tables"] = {name: tables[name] for name in tables.keys() - changing}
            return self.edits.added_to(snapshot)

    @cached_property
    def identity(self) -> dict[str, Any]:
        return super().identity | {"tables": self.task.digests}

    @cached_property
    def lane_identity(self) -> dict[str, Any]:
        own = {"rules": type(self.task.env.unwrapped).__qualname__, "options": self.task.digests}
        return super().lane_identity | own

    # Looking in.

    def get(self, name: str) -> np.ndarray:
        with self.lock:
            self.build_lanes()
            return attributes.read(self, name)

    def set(self, values: Mapping[str, Any]) -> None:
        with self.lock:
            self.build_lanes()
            self._keep(values)
            attributes.write(self, values)
            self.edits.note(values)
            self._follow_infos()

    def _keep(self, names: Container[str]) -> None:
        """Whoever sets a history means to read it."""
        places = {place for place in self.objects.forgotten if place.name in names}
        if places and self._compiled_objects:
            with self._compiling():
                self._compiled_objects.keep(places)

    def drawn_ranges(self) -> dict[str, Uniform]:
        """The attributes that are drawn at each reset."""
        (ranges,) = self.run([0], lambda lane, roots: roots[EXTRAS].ranges, keeps=False)
        return {name: Uniform(low, high) for name, low, high in ranges}

    @property
    def lane_functions(self) -> list[str]:
        return looking.methods_of(self.task.env)

    def call(self, lanes: Sequence[int], name: str, args: Any, kwargs: Any) -> tuple[Any, ...]:
        return looking.call(self, lanes, name, args, kwargs)

    def frames(self, lanes: np.ndarray) -> Sequence[np.ndarray]:
        return looking.frames(self, lanes)

    def state_and_params(self, lane: int) -> tuple[SimpleNamespace, SimpleNamespace]:
        return looking.attributes_in(self, lane), SimpleNamespace()
