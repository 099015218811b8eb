"""What callers have changed in an imported env. Training treats that as the env's parameters."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from batchsim.engine.storage.fields import Uniform
from batchsim.engine.storage.snapshots import Snapshot

_GROUP = "params."


@dataclass
class Edits:
    """Snapshots hold `values` and `bounds` where they hold a task's parameters."""

    count: int = 0
    """Of the calls of `set_attr` and of the env's own methods, which may have changed anything."""
    values: dict[str, np.ndarray] = field(default_factory=dict)
    """The numbers and strings that `set_attr` last gave, by attribute."""
    bounds: dict[str, list[float]] = field(default_factory=dict)
    """Of those that it gave a `Uniform`."""

    def note(self, changes: Mapping[str, Any]) -> None:
        self.count += 1
        for name, given in changes.items():
            self.values.pop(name, None)
            self.bounds.pop(name, None)
            if isinstance(given, Uniform):
                self.values[name], self.bounds[name] = np.zeros(()), [given.low, given.high]
                continue
            with suppress(ValueError):  # It is ragged.
                if (array := np.array(given)).dtype.kind in "biufU":
                    self.values[name] = array

    def added_to(self, snapshot: Snapshot) -> Snapshot:
        arrays = snapshot.arrays | {_GROUP + name: x for name, x in self.values.items()}
        return Snapshot(snapshot.meta | {"redrawn": dict(self.bounds)}, arrays, snapshot.objects)

    def split(self, snapshot: Snapshot) -> tuple["Edits", Snapshot]:
        """The reverse of `added_to`."""
        arrays = {key: x for key, x in snapshot.arrays.items() if not key.startswith(_GROUP)}
        values = {
            key.removeprefix(_GROUP): snapshot.arrays[key]
            for key in snapshot.arrays.keys() - arrays
        }
        edits = Edits(self.count + 1, values, dict(snapshot.meta.get("redrawn") or {}))
        return edits, Snapshot(snapshot.meta | {"redrawn": {}}, arrays, snapshot.objects)
