"""Dict and Tuple spaces, and the spaces of arrays that lie in them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from batchsim.support.nesting import Path, subscripts

_ALLOWED = (
    "must be a Box, Discrete, MultiDiscrete or MultiBinary that is not empty, "
    "or Tuples and Dicts of those with strings for keys"
)


class UnfitSpace(TypeError):
    """A space whose values are not a fixed set of arrays. `path` leads to the part at fault."""

    def __init__(self, message: str, path: Path = (), part: Any = None) -> None:
        super().__init__(message)
        self.path, self.part = path, part


def array_spaces(space: Any, name: str) -> dict[Path, Any]:
    """The spaces of single arrays in `space`, in its order, by their paths."""

    def found(part: Any, path: Path) -> Iterator[tuple[Path, Any]]:
        if isinstance(part, Box | Discrete | MultiDiscrete | MultiBinary) and all(part.shape or ()):
            yield path, part
        elif isinstance(part, Tuple) and part.spaces:
            for index, each in enumerate(part.spaces):
                yield from found(each, (*path, index))
        elif isinstance(part, Dict) and part.spaces and all(isinstance(k, str) for k in part):
            for key, each in part.spaces.items():
                yield from found(each, (*path, key))
        else:
            whose = f"but its part {subscripts(path)} is" if path else "not"
            raise UnfitSpace(f"{name} {_ALLOWED}, {whose} {part!s:.200}", path, part)

    return dict(found(space, ()))


def space_of(spaces: Any) -> Space:
    """The space for dicts and tuples of spaces."""
    if isinstance(spaces, Space):
        return spaces
    if isinstance(spaces, Mapping):  # Given as pairs, a Dict keeps their order.
        return Dict([(key, space_of(each)) for key, each in spaces.items()])
    return Tuple(map(space_of, spaces))


def bounds_of(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest value of each entry, in the space of a single array."""
    if isinstance(space, Box):
        return space.low, space.high
    if isinstance(space, MultiBinary):
        return np.zeros(space.shape, space.dtype), np.ones(space.shape, space.dtype)
    choices = space.n if isinstance(space, Discrete) else space.nvec
    return np.asarray(space.start), np.asarray(space.start + (choices - 1))


def is_bounded_by(low: np.ndarray, high: np.ndarray, is_whole: Any) -> np.ndarray:
    """Which entries have two useful bounds. For "none", many envs write a dtype's largest value."""
    return np.maximum(-low, high) < np.where(is_whole, 2**31 - 1, 1e30)
