"""Which network an observation gets, and how an encoder reads each of its parts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from batchsim.engine.items import NETWORKS, PLAIN
from batchsim.engine.storage.observations import ObservationSpec, Part
from batchsim.support import checks

_SMALLEST_GRID = 5  # The shortest side that gets a convolution without being asked.
_SMALLEST_PICTURE = 16  # The same, for floats with no channels.
_WIDEST = 255  # The range of a pixel.
_WORTH_LISTING = 64  # With fewer inputs than this, a dense first layer is as fast.

FIXED, FLAGS, GRID, QUANTITY = "fixed", "flags", "grid", "quantity"
"""How a part is scaled: not at all, by batches/ranges.py in two ways, or by its moments."""


class PartPlan(NamedTuple):
    is_binary: bool
    """Whether its space holds only 0 and 1."""
    axis: int | None
    """Of a grid: that of its rows. The next is that of its columns, and all others are channels."""


@dataclass(frozen=True)
class EncoderPlan:
    """`name` is one of NETWORKS. For "mlp", the encoder is just a sparse first layer."""

    name: str
    parts: tuple[PartPlan, ...]

    @property
    def convolves(self) -> bool:
        return "cnn" in self.name

    @property
    def remembers(self) -> bool:
        return "gru" in self.name

    def scalings(self, parts: Sequence[Part]) -> list[str]:
        """How each part is scaled."""

        def scaling(part: Part, own: PartPlan) -> str:
            if part.choices or (own.is_binary and self.convolves and own.axis is not None):
                return FIXED
            return FLAGS if own.is_binary else QUANTITY if own.axis is None else GRID

        return list(map(scaling, parts, self.parts))

    def depth(self, hidden: tuple[int, ...]) -> int:
        """How many of the `hidden` layers are the encoder's. The last of them is any GRU."""
        return min(len(hidden), 2 if self.convolves and self.remembers else 1)

    def stored(self) -> dict[str, Any]:
        return {"name": self.name, "parts": [part._asdict() for part in self.parts]}

    @classmethod
    def from_stored(cls, spec: ObservationSpec, meta: Any) -> "EncoderPlan":
        plans = []
        for part, stored in zip(spec.parts, meta["parts"], strict=True):
            if (axis := stored["axis"]) is not None:
                checks.integer("a grid's axis", axis, 0, len(part.shape) - 2)
                if len(set(part.choices)) > 1:
                    raise ValueError("a grid's cells must have the same choices")
            plans.append(PartPlan(checks.flag("is_binary", stored["is_binary"]), axis))
        return cls(checks.choice("its network", meta["name"], NETWORKS), tuple(plans))


def plan_for(
    spec: ObservationSpec, network: str | None, hidden: tuple[int, ...]
) -> EncoderPlan | None:
    """The encoder of `network`, or of the default one. None is a dense stack alone."""
    if not hidden:
        if network not in (None, PLAIN):
            raise ValueError(f"network={network!r} needs at least one width in hidden")
        return None
    parts, bounds = spec.parts, spec.bounds()
    is_unit = [bool((low == 0).all() and (high == 1).all()) for low, high in bounds]
    is_grid = [_looks_like_a_grid(*each) for each in zip(parts, is_unit, bounds, strict=True)]
    name = network or ("cnn" if any(is_grid) else PLAIN)
    if "cnn" not in name:  # Planes of 0 and 1 in floats are still scaled so that 0 stays 0.
        is_grid = [grid and unit for grid, unit in zip(is_grid, is_unit, strict=True)]
    elif not any(is_grid) and not any(is_grid := [_shortest_side(part) > 1 for part in parts]):
        raise ValueError(
            f"network={name!r} needs an observation with rows and columns, and this has the shape "
            f"{spec.pack([part.shape for part in parts])}"
        )
    plans = tuple(
        PartPlan(unit and _is_whole(part) and not part.choices, _rows_axis(part) if grid else None)
        for part, unit, grid in zip(parts, is_unit, is_grid, strict=True)
    )
    plan = EncoderPlan(name, plans)
    pairs = zip(parts, plan.scalings(parts), strict=True)
    sparse = sum(part.flat_size for part, scaling in pairs if scaling != QUANTITY)
    return None if name == PLAIN and sparse < max(_WORTH_LISTING, spec.flat_size / 2) else plan


def grid_of(part: Part, axis: int) -> np.ndarray:
    """(rows, columns, channels): the place of each among the part's inputs."""
    places = np.arange(part.flat_size).reshape(*part.shape, -1)
    places = np.moveaxis(places, (axis, axis + 1), (0, 1))
    return places.reshape(*places.shape[:2], math.prod(places.shape[2:]))


def _is_whole(part: Part) -> bool:
    return np.dtype(part.dtype).kind != "f"


def _rows_axis(part: Part) -> int:
    """Of the neighbouring axes, the pair that is largest. Equal sides count double."""
    pairs = zip(part.shape, part.shape[1:], strict=False)
    return int(np.argmax([min(pair) * (1 + (pair[0] == pair[1])) for pair in pairs]))


def _shortest_side(part: Part) -> int:
    """0 for a part that cannot be a grid."""
    if len(part.shape) < 2 or len(set(part.choices)) > 1:
        return 0
    return min(part.shape[_rows_axis(part) :][:2])


def _looks_like_a_grid(part: Part, is_unit: bool, bounds: tuple[np.ndarray, np.ndarray]) -> bool:
    """Not a table of features, whose columns may differ in size, and so need their own scaling."""
    if (side := _shortest_side(part)) < _SMALLEST_GRID:
        return False
    rows = _rows_axis(part)
    if not (bounds[1] <= bounds[0].astype(float) + _WIDEST).all():
        return False
    cells = [np.moveaxis(edge, (rows, rows + 1), (0, 1)) for edge in bounds]
    if any((each != each[0, 0]).any() for each in cells):
        return False
    is_picture = side >= _SMALLEST_PICTURE and (is_unit or part.shape[0] == part.shape[1])
    return len(part.shape) > 2 or _is_whole(part) or is_picture
