"""The first layer: from an observation's numbers to scaled or one-hot inputs.

The *numbers* are the observation's entries as float32, its parts side by side. The network is
applied once for each *item*: a task's like items (see `Items`), or else the whole observation as
one. A *sample* is one item of one row, and is numbered `row * items + item`.

The scaling comes from running statistics (normalise.py), so there is no backward pass. A network
that has an encoder lists the same inputs there, and does not use `forward`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from batchsim.compiler.staging import (
    Floats,
    Int,
    Ints,
    Pointer,
    Record,
    Value,
    Variable,
    loop,
    minimum,
    routine,
    when,
    where,
)
from batchsim.engine.items import PLAIN, Items
from batchsim.learn.nn.encoder.plan import QUANTITY, EncoderPlan
from batchsim.learn.nn.graph import Graph, Tensor
from batchsim.learn.nn.simd import WIDTH, before, clip
from batchsim.learn.nn.spaces import Spaces
from batchsim.support import checks

_AT_ONCE = 4  # Samples whose numbers are copied in one loop.


class InputReader(Record):
    """`Inputs`, with their scaling, for staged code."""

    numbers: Int  # In a row.
    items: Int
    places: Ints  # (items, taken)
    taken: Int  # How many numbers each item takes.
    sources: Ints  # (features,)
    equals: Floats  # (features,)
    emphasis: Floats  # (features,)
    features: Int  # The inputs of the first dense layer.
    scaling: Floats  # (3, features): the mean, 1 / the standard deviation, and a limit.


@dataclass(frozen=True, eq=False)
class Inputs:
    """`places`, (items, n), says which numbers each item takes. The rest is as in `Items`."""

    spaces: Spaces
    places: np.ndarray
    name: str = PLAIN
    present: np.ndarray | None = None
    budget: float | None = None
    scale: float | None = None
    emphasis: np.ndarray | None = None  # For each column of `places`; only training needs it.
    encoder: EncoderPlan | None = None  # Never with items.

    def __post_init__(self) -> None:
        spaces, places, present = self.spaces, self.places, self.present
        for name, table in (("inputs", places), ("present", present)):
            if table is not None and ((table < 0) | (table >= spaces.numbers)).any():
                raise ValueError(
                    f"the items' {name} must lie among the observation's {spaces.numbers} numbers"
                )
        if (
            places.ndim != 2
            or not places.size
            or (present is not None and present.shape != places.shape[:1])
        ):
            raise ValueError("there must be a row of inputs, and any `present`, for each item")
        if self.items > 1 and spaces.low.shape[:1] != (self.items,):
            raise ValueError(
                f"an action's first axis must be the {self.items} items, "
                f"and its shape is {spaces.low.shape}"
            )
        kinds = (spaces.choices().reshape(self.items, -1), *spaces.categories[:, places])
        if any((each != each[0]).any() for each in kinds):
            raise ValueError("the items must be alike in their inputs' and their actions' choices")
        for name in ("budget", "scale"):
            if (value := getattr(self, name)) is not None:
                if not checks.real(f"the items' {name}", value, 0):
                    raise ValueError(f"the items' {name} must be above 0")
                if spaces.action.is_whole.any():
                    raise ValueError(f"the items' {name} needs Box actions")
        if self.budget and ((spaces.low > 0) | (spaces.high < 0)).any():
            raise ValueError("the items' budget needs actions whose bounds allow 0")

    @classmethod
    def whole(cls, spaces: Spaces, encoder: EncoderPlan | None = None) -> "Inputs":
        return cls(spaces, np.arange(spaces.numbers)[None], encoder=encoder)

    @classmethod
    def of_items(cls, spaces: Spaces, items: Items, frames: int) -> "Inputs":
        """Each item takes its inputs from every frame of a stack, and `present` from the newest."""
        sizes = [part.size for part in spaces.observation.parts]
        parts = np.split(np.arange(spaces.numbers), np.cumsum(sizes)[:-1])
        stacked = np.hstack([part.reshape(frames, -1) for part in parts])  # (frames, one's numbers)
        shared = np.tile(items.shared, (len(items.inputs), 1))
        places, present = np.hstack([items.inputs, shared]), items.present
        if max(places.max(), -1 if present is None else present.max()) >= stacked.shape[1]:
            raise ValueError(
                f"the items name a place beyond the observation's {stacked.shape[1]} numbers"
            )
        present = None if present is None else stacked[-1, present]
        places = np.hstack([frame[places] for frame in stacked])
        emphasis = np.tile(np.r_[items.emphasis, np.ones(len(items.shared))], frames)
        return cls(spaces, places, items.name, present, items.budget, items.scale, emphasis)

    @property
    def items(self) -> int:
        return len(self.places)

    @property
    def network(self) -> str:
        return self.encoder.name if self.encoder else self.name

    @property
    def remembers(self) -> bool:
        return self.encoder is not None and self.encoder.remembers

    @cached_property
    def quantities(self) -> tuple[bool, ...]:
        """For each part, whether `reader` takes it. With an encoder it serves only statistics."""
        parts = self.spaces.observation.parts
        if self.encoder is None:
            return (True,) * len(parts)
        return tuple(each == QUANTITY for each in self.encoder.scalings(parts))

    @cached_property
    def _is_read(self) -> np.ndarray:
        """`quantities`, for each number."""
        return np.repeat(self.quantities, [part.size for part in self.spaces.observation.parts])

    def to_numbers(self, observations: Any, rows: int, offsets: np.ndarray | None) -> np.ndarray:
        """float32 (rows, `reader.numbers`), from observations with any leading axes. Or a view."""
        spec = self.spaces.observation
        triples = zip(spec.unpack(observations), spec.parts, self.quantities, strict=True)
        tables = [array.reshape(rows, part.size) for array, part, is_read in triples if is_read]
        table = tables[0] if len(tables) == 1 else np.hstack(tables or [np.empty((rows, 0))])
        if offsets is not None and offsets.any():
            table = table - offsets[self._is_read]
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(table, np.float32)

    @property
    def _widths(self) -> np.ndarray:
        """The inputs for each column of `places`. A category has one for each value."""
        return np.maximum(self.spaces.categories[0, self.places[0]], 1)

    @cached_property
    def sources(self) -> np.ndarray:
        """For each input, its column in `places`."""
        return np.repeat(np.arange(self.places.shape[1]), self._widths)

    @property
    def index(self) -> np.ndarray:
        """(items, features): the number that each input is made from."""
        return self.places[:, self.sources]

    @cached_property
    def equals(self) -> np.ndarray:
        """The value for which each one-hot input is 1. NaN where it is the number itself."""
        counts, starts = self.spaces.categories[:, self.index[0]]
        rank = np.arange(self.features) - np.searchsorted(self.sources, self.sources)
        return np.where(counts, starts + rank, np.nan).astype(np.float32)

    @cached_property
    def features(self) -> int:
        return int(self._widths.sum())

    @property
    def choices(self) -> np.ndarray:
        """`Spaces.choices` of one item's action."""
        return self.spaces.choices().reshape(self.items, -1)[0]

    def box(self) -> np.ndarray:
        """`Spaces.box`. An item's output of 0 is the action nearest to 0."""
        box = self.spaces.box()
        if self.name != PLAIN and not self.choices.any():
            box[0], box[1] = np.clip(0.0, box[2], box[3]), self.scale or box[1]
        return box

    def reader(self, scaling: np.ndarray) -> InputReader:
        emphasis = np.ones(self.places.shape[1]) if self.emphasis is None else self.emphasis
        places, sources, equals, is_read = self.places, self.sources, self.equals, self._is_read
        if self.encoder:  # The other parts' inputs are marked as one-hot, which are not scaled.
            places = np.arange(is_read.sum())[None]
            sources = (np.cumsum(is_read) - is_read)[sources]
            equals = np.where(is_read[self.sources], equals, np.float32(0))
        return InputReader(
            numbers=is_read.sum(),
            items=self.items,
            places=np.ascontiguousarray(places),
            taken=places.shape[1],
            sources=sources,
            equals=equals,
            emphasis=emphasis[self.sources].astype(np.float32),
            features=self.features,
            scaling=scaling,
        )

    def stored(self) -> tuple[dict[str, Any] | None, dict[str, np.ndarray]]:
        """What a policy's file holds of the items."""
        if self.name == PLAIN:
            return None, {}
        arrays = {"places": self.places} | (
            {} if self.present is None else {"present": self.present}
        )
        return {"name": self.name, "budget": self.budget, "scale": self.scale}, arrays

    @classmethod
    def from_stored(
        cls, spaces: Spaces, meta: Any, arrays: Mapping[str, np.ndarray], encoder: Any
    ) -> "Inputs":
        if meta is None:
            return cls.whole(
                spaces, encoder and EncoderPlan.from_stored(spaces.observation, encoder)
            )
        places = arrays["places"].astype(np.int64, "C", "safe")
        present = arrays["present"].astype(np.int64, "C", "safe") if "present" in arrays else None
        return cls(spaces, places, str(meta["name"]), present, meta["budget"], meta["scale"])

    def matches(self, other: "Inputs") -> bool:
        (meta, arrays), (other_meta, other_arrays) = self.stored(), other.stored()
        same = (np.array_equal(arrays[name], other_arrays[name]) for name in arrays)
        return (meta, arrays.keys()) == (other_meta, other_arrays.keys()) and all(same)


def numbers_of(reader: InputReader, numbers: Pointer, sample: Value) -> tuple[Pointer, Pointer]:
    """A sample's row of `numbers`, and its item's places in that row."""
    row, items = Variable(sample), reader.items
    with when(items > 1):
        row.value = sample // items
    item = sample - row.value * items
    return numbers + row.value * reader.numbers, reader.places + item * reader.taken


@routine
def forward(
    reader: InputReader,
    numbers: Pointer,
    samples: Pointer,
    count: Value,
    taken: Pointer,
    units: Pointer,
) -> None:
    """Fill a tile's inputs for `count` samples. Their unscaled numbers are left in `taken`."""
    columns, features, scaling = reader.taken, reader.features, reader.scaling
    for first in loop(0, count, _AT_ONCE):
        slots = (minimum(first + step, count - 1) for step in range(_AT_ONCE))
        rows = [numbers_of(reader, numbers, samples[slot]) for slot in slots]
        for column in loop(columns):
            target = (taken + column).scalars() + first
            for step, (row, places) in enumerate(rows):
                target[step] = row[places[column]]
    used, sources, equals = before(count), reader.sources, reader.equals
    for feature in loop(features):
        number, category = taken[sources[feature]], equals[feature]
        # NaN, which is unequal to itself, marks an input that is not one-hot.
        value = where(category == category, (number == category).astype(np.float32), number)
        mean, factor, limit = (scaling[row * features + feature] for row in range(3))
        units[feature] = where(used, clip((value - mean) * factor, -limit, limit), 0.0)


def export(
    graph: Graph,
    inputs: Inputs,
    offsets: np.ndarray | None,
    scaling: np.ndarray,
    parts: Sequence[Tensor],
) -> tuple[Tensor, Tensor]:
    """`forward`. From an observation's parts to its numbers, and to inputs (B, items, features)."""
    columns, first = [], 0
    for tensor, part in zip(parts, inputs.spaces.observation.parts, strict=True):
        if offsets is not None and (own := offsets[first:][: part.size]).any():
            shift = graph.constant(f"offsets{first}", own.reshape(part.shape), np.float64)
            tensor = graph("Sub", graph("Cast", tensor, to=np.float64), shift)
        columns.append(graph("Reshape", graph("Cast", tensor, to=np.float32), [-1, part.size]))
        first += part.size
    numbers = graph("Concat", *columns, axis=1)
    units = graph("Gather", numbers, graph.constant("index", inputs.index), axis=1)
    if (one_hot := ~np.isnan(inputs.equals)).any():
        category = graph.constant("category", np.nan_to_num(inputs.equals))
        hot = graph("Cast", graph("Equal", units, category), to=np.float32)
        units = graph("Where", graph.constant("one_hot", one_hot), hot, units)
    mean, factor, limit = map(graph.constant, ("mean", "factor", "limit"), scaling)
    units = graph("Mul", graph("Sub", units, mean), factor)
    return numbers, graph.clip(units, graph("Neg", limit), limit)


def read_columns(
    table: Pointer, columns: Value | int, samples: Pointer, count: Value, target: Pointer
) -> None:
    """Fill `columns` vectors from the rows of a table that has one for each sample."""
    for column in loop(columns):
        source, slots = table + column, target.scalars() + column * WIDTH
        for slot in loop(count):
            slots[slot] = source[samples[slot] * columns].astype(np.float32)
