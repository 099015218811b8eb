"""What an action is made of. The engine, rollouts, policies and adapters all ask here.

They handle an action as one *flat* array. That of a Tuple or Dict has its parts' entries side by
side, and that of any other space is the action itself.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box

from batchsim.support.checks import kept_by_cast, unmasked
from batchsim.support.nesting import Nesting, Path, subscripts
from batchsim.support.spaces import array_spaces, bounds_of
from batchsim.support.tensors import as_array


class ActionPart(NamedTuple):
    """One array of an action: the whole of it, or a leaf of its Dicts and Tuples."""

    path: Path
    shape: tuple[int, ...]
    dtype: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class ActionForm:
    """The `parts` of an action, and the `shape` and `dtype` of its flat array."""

    def __init__(self, parts: Sequence[ActionPart]) -> None:
        self.parts = tuple(parts)
        self.nesting = Nesting(part.path for part in parts)
        self.is_nested = self.nesting.is_nested
        self.shape, self.dtype = parts[0].shape, np.dtype(parts[0].dtype)
        if self.is_nested:
            has_floats = any(np.dtype(part.dtype).kind == "f" for part in parts)
            self.shape = (sum(part.size for part in parts),)
            self.dtype = np.dtype(np.float64 if has_floats else np.int64)
        stops = np.cumsum([part.size for part in parts]).tolist()
        self.slices = [slice(end - part.size, end) for part, end in zip(parts, stops, strict=True)]
        """Where each part lies among the entries."""
        self.is_whole = self.for_entries([np.dtype(part.dtype).kind != "f" for part in parts])

    def for_entries(self, values: Any) -> np.ndarray:
        """From a value for each part, one for each entry."""
        return np.repeat(values, [part.size for part in self.parts])

    def flat(self, actions: Any, leading: tuple[int, ...], name: str = "actions") -> Any:
        """Actions with these `leading` axes as one array. They may also be given one by one.

        An array of numbers is taken to have each action's entries side by side already.
        """
        if not self.is_nested:
            return actions
        is_listed = isinstance(actions, list) and isinstance(self.parts[0].path[0], str)
        if leading and (is_listed or getattr(actions, "dtype", None) == np.dtype(object)):
            return np.array([self.flat(each, leading[1:], name) for each in actions])
        if hasattr(actions, "shape") and getattr(actions, "dtype", None) != np.dtype(object):
            has_rows = actions.shape[: len(leading)] == leading
            return actions.reshape(*leading, -1) if has_rows else actions
        actions = actions.tolist() if isinstance(actions, np.ndarray) else actions
        flat = np.empty((*leading, *self.shape), self.dtype)
        given = self.nesting.unpack(actions, name)
        for part, entries, values in zip(self.parts, self.slices, given, strict=True):
            label, shape = name + subscripts(part.path), (*leading, *part.shape)
            unmasked(label, values)
            array = as_array(values)
            if array.dtype.kind not in "biuf":
                raise TypeError(f"{label} must be numbers, not {array.dtype}")
            if array.shape != shape:
                raise ValueError(f"{label} must have shape {shape}, not {array.shape}")
            if not np.can_cast(array.dtype, flat.dtype):  # Whoever checks it must see a fraction.
                flat = flat if _cast_if_kept(array, flat.dtype) is not array else flat.astype(float)
            flat[..., entries] = array.reshape(*leading, part.size)
        return flat

    def nested(self, flat: np.ndarray) -> Any:
        """The inverse of `flat`. Each part has its own dtype, unless that cannot hold it."""
        if not self.is_nested:
            return flat
        arrays = (
            _cast_if_kept(flat[..., entries], part.dtype).reshape(flat.shape[:-1] + part.shape)[()]
            for part, entries in zip(self.parts, self.slices, strict=True)
        )
        return self.nesting.pack(list(arrays))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ActionForm) and self.parts == other.parts

    def __hash__(self) -> int:
        return hash(self.parts)

    def __repr__(self) -> str:
        return str(self.nesting.pack([f"{part.dtype} {part.shape}" for part in self.parts]))


class ActionSpec(ActionForm):
    """The form of the actions of a `space`, and the values that each entry can take."""

    def __init__(self, space: Space, name: str = "the env's action space") -> None:
        found = array_spaces(space, name)
        self.spaces = tuple(found.values())
        """Each part's own space."""
        parts = ((path, tuple(map(int, each.shape)), each.dtype) for path, each in found.items())
        super().__init__([ActionPart(p, shape, np.dtype(kind).name) for p, shape, kind in parts])
        self.low, self.high = map(self._joined, zip(*map(bounds_of, self.spaces), strict=True))
        """The bounds of the flat array."""
        self.is_box = self.for_entries([isinstance(each, Box) for each in self.spaces])
        self.choices = np.zeros(0, np.int64)
        """How many actions each part of a mask covers. Empty if the space can have no mask."""
        if not self.is_box.any():
            self.choices = np.ravel(self.high).astype(np.int64) - np.ravel(self.low).astype(int) + 1

    def _joined(self, arrays: Sequence[Any]) -> np.ndarray:
        """The flat array of one action with these parts."""
        entries = np.concatenate([np.ravel(each).astype(self.dtype) for each in arrays])
        return entries.reshape(self.shape)


def _cast_if_kept(array: np.ndarray, dtype: Any) -> np.ndarray:
    """A copy in `dtype`, which may round a float; or `array`, if that would change an integer."""
    with np.errstate(all="ignore"):
        cast = array.astype(dtype, order="C")
    is_safe = cast.dtype.kind == "f" or np.can_cast(array.dtype, dtype)
    return cast if is_safe or kept_by_cast(cast, array).all() else array
