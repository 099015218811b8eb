"""A stepper whose lanes hold Python objects beside their columns. They are copied together."""

import dataclasses
import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from batchsim.compiler.lasting.access import StateTooLarge
from batchsim.engine.objects.compiled import CompiledObjects
from batchsim.engine.objects.lanes import Objects
from batchsim.engine.stepper import Stepper
from batchsim.engine.storage.snapshots import Snapshot


class ObjectStepper(Stepper):
    """A subclass sets `objects` before it calls `__init__`."""

    objects: Objects

    def _config(self) -> dict[str, int]:
        return super()._config() | {"objects": 0}

    def _allocate(self) -> None:
        objects = self.objects
        self._compiled_objects = objects if isinstance(objects, CompiledObjects) else None
        super()._allocate()
        if self._compiled_objects:
            self._compiled_objects.on_change = partial(ObjectStepper._follow, weakref.proxy(self))
            self._follow()

    def _follow(self) -> None:
        """The lanes' objects have moved to another store, for which another kernel is compiled."""
        store = self._compiled_objects and self._compiled_objects.store
        self.storage.arrays["config.objects"][...] = store.words.ctypes.data if store else 0
        if self.dtype is not None:
            self.entry = self.runner.entry(self.dtype)

    def fail(self, code: int, actions: np.ndarray, entry: Any = None) -> NoReturn:
        try:
            super().fail(code, actions, entry)
        except StateTooLarge:
            assert self._compiled_objects is not None
            raise MemoryError(self._compiled_objects.too_large()) from None

    def _objects_in(self, lanes: np.ndarray) -> Sequence[bytes]:
        return self.objects.kept(lanes)

    def _put_objects(self, lanes: np.ndarray, kept: Any, is_reseeded: bool) -> None:
        self.objects.take_over(lanes, kept, starts=True)

    def snapshot(self) -> Snapshot:
        with self.lock:
            kept = self._objects_in(np.arange(self.lanes))
            return dataclasses.replace(super().snapshot(), objects=kept)

    def _restore_objects(self, kept: Sequence[bytes] | None, started: bool) -> None:
        if kept is None or len(kept) != self.lanes:
            raise ValueError("the snapshot is damaged, or is of another env: it lacks its objects")
        try:
            self.objects.take_over(np.arange(self.lanes), kept, started)
        except ValueError as error:
            raise ValueError(f"the snapshot does not fit this env: {error}") from None
