"""What a policy records of its env, so that `batchsim eval` and `render` can make that again."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from batchsim.engine.storage.fields import Uniform


class Origin(NamedTuple):
    """The arguments of `make` that `Policy.options` lacks, or that have changed since."""

    values: dict[str, Any]
    """As JSON values."""
    ranges: dict[str, list[float]]
    """The bounds of each `Uniform`."""
    unknown: list[str]
    """The names of those that no file holds: data, objects, and values for each lane."""

    def arguments(self) -> dict[str, Any]:
        return self.values | {name: Uniform(*bounds) for name, bounds in self.ranges.items()}

    @classmethod
    def unpack(cls, meta: Mapping[str, Any]) -> "Origin":
        ranges = {name: [float(low), float(high)] for name, (low, high) in meta["ranges"].items()}
        return cls(dict(meta["values"]), ranges, list(map(str, meta["unknown"])))
