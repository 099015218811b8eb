"""What an observation is made of. Storage, stacks, rollouts, policies and adapters all ask here."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete


class Part(NamedTuple):
    """One array of an observation: the whole of it, or one key of a Dict."""

    key: str | None
    shape: tuple[int, ...]
    dtype: str
    choices: tuple[int, ...] = ()
    """Of a Discrete or MultiDiscrete, how many values each entry has, in C order. Else empty."""
    starts: tuple[int, ...] = ()
    """The lowest of those values."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def flat_size(self) -> int:
        return sum(self.choices) or self.size

    @property
    def label(self) -> str:
        """For messages."""
        return "observation" if self.key is None else f"observation[{self.key!r}]"


class ObservationSpec:
    """The `parts` of a `space`. Two specs are equal if their parts are, whatever their bounds."""

    def __init__(self, space: Space, name: str = "observation_space") -> None:
        self.space = space
        self.is_dict = isinstance(space, Dict)
        keyed: Mapping[Any, Any] = space.spaces if isinstance(space, Dict) else {None: space}
        is_known = all(
            isinstance(each, Box | Discrete | MultiDiscrete | MultiBinary) and all(each.shape or ())
            for each in keyed.values()
        )
        if not (keyed and is_known and all(isinstance(k, str) for k in keyed if self.is_dict)):
            raise TypeError(
                f"{name} must be a Box, Discrete, MultiDiscrete or MultiBinary that is not empty, "
                f"or a Dict of those with strings for keys, not {space}"
            )
        self.spaces: tuple[Space, ...] = tuple(keyed.values())
        """Each part's own space."""
        self.parts = tuple(_part(key, each) for key, each in keyed.items())
        self.flat_size = sum(part.flat_size for part in self.parts)

    @classmethod
    def of_env(cls, env: Any) -> "ObservationSpec":
        """What one lane of any library's vector env shows."""
        try:
            return cls(env.single_observation_space, "the env's observation space")
        except TypeError as error:
            wrapper = "gymnasium.wrappers.FlattenObservation"
            raise TypeError(f"{error}. Wrap each env in {wrapper}, to get a Box") from None

    @classmethod
    def of_task(cls, task: Any) -> "ObservationSpec":
        """One frame of a task, before any stacking."""
        spec = cls(copy.deepcopy(task.observation_space), f"{task.name}.observation_space")
        if wide := [part for part in spec.parts if np.dtype(part.dtype).itemsize > 8]:
            raise TypeError(
                f"{task.name}.observation_space cannot hold {wide[0].dtype}: declare float64"
            )
        return spec

    @property
    def is_vector(self) -> bool:
        """Whether the space is a bare one-dimensional Box."""
        return isinstance(self.space, Box) and len(self.space.shape) == 1

    def stacked(self, depth: int) -> "ObservationSpec":
        """`depth` frames, oldest first: flat for a vector, else on a new first axis of each key."""
        if depth == 1:
            return self
        if self.is_vector:
            low, high = (np.tile(edge, depth) for edge in self.bounds()[0])
            return ObservationSpec(Box(low, high, dtype=low.dtype))
        return self._with_spaces([_repeated(space, depth) for space in self.spaces])

    def stacked_shape(self, part: Part, depth: int) -> tuple[int, ...]:
        """The shape of `part` in `stacked(depth)`, without building bounds that may be huge."""
        if depth == 1:
            return part.shape
        return (depth * part.size,) if self.is_vector else (depth, *part.shape)

    def bounds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each part, the lowest and the highest value of each entry."""
        return [_bounds(space) for space in self.spaces]

    def pack(self, arrays: Sequence[Any]) -> Any:
        """What users see, from one array for each part: that array, or a dict of them."""
        if self.is_dict:
            return {part.key: array for part, array in zip(self.parts, arrays, strict=True)}
        return arrays[0]

    def unpack(self, observations: Any) -> tuple[Any, ...]:
        """The inverse of `pack`."""
        if not self.is_dict:
            return (observations,)
        keys = [part.key for part in self.parts]
        if not isinstance(observations, Mapping):
            raise TypeError(
                f"observations must be a dict with the keys {keys}, "
                f"not {type(observations).__name__}"
            )
        if observations.keys() != set(keys):
            raise ValueError(f"observations must have the keys {keys}, not {list(observations)}")
        return tuple(observations[key] for key in keys)

    def map(self, function: Callable[..., Any], *observations: Any) -> Any:
        """`function` of each part's arrays, packed: `spec.map(lambda each: each[lane], batch)`."""
        return self.pack(list(map(function, *map(self.unpack, observations))))

    def zeros(self, *leading: int) -> Any:
        return self.pack([np.zeros((*leading, *part.shape), part.dtype) for part in self.parts])

    def leading_shape(self, observations: Any) -> tuple[int, ...]:
        """The axes that come before one observation's own. Refuses arrays of other shapes."""
        leading = None
        for part, array in zip(self.parts, self.unpack(observations), strict=True):
            shape = np.shape(array)
            if leading is None:
                leading = shape[: max(len(shape) - len(part.shape), 0)]
            if shape != (*leading, *part.shape):
                raise ValueError(
                    f"{part.label} must have shape {leading + part.shape}, not {shape}"
                )
        return leading or ()

    def flat(self, observations: Any) -> np.ndarray:
        """float32 (…, flat_size), as Gymnasium flattens: parts side by side, choices one-hot."""
        leading = self.leading_shape(observations)
        flat, at = np.zeros((math.prod(leading), self.flat_size), np.float32), 0
        for part, array in zip(self.parts, self.unpack(observations), strict=True):
            rows = np.reshape(array, (len(flat), part.size))
            if part.choices:
                np.put_along_axis(flat, at + _hot_places(part, rows), 1, axis=1)
            else:
                flat[:, at : at + part.size] = rows
            at += part.flat_size
        return flat.reshape(*leading, self.flat_size)

    def to_json(self) -> list[dict[str, Any]]:
        """The parts, as JSON values."""
        return [
            {name: list(v) if isinstance(v, tuple) else v for name, v in part._asdict().items()}
            for part in self.parts
        ]

    @classmethod
    def from_json(cls, parts: Sequence[Mapping[str, Any]]) -> "ObservationSpec":
        """A spec equal to the one that gave `parts`. Its Boxes have their dtypes' whole range."""
        return cls._of_keys([part["key"] for part in parts], [_space(part) for part in parts])

    def _with_spaces(self, spaces: Sequence[Space]) -> "ObservationSpec":
        return self._of_keys([part.key for part in self.parts], spaces)

    @classmethod
    def _of_keys(cls, keys: Sequence[Any], spaces: Sequence[Space]) -> "ObservationSpec":
        # Given as pairs, a Dict keeps their order.
        return cls(spaces[0] if keys == [None] else Dict(list(zip(keys, spaces, strict=True))))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ObservationSpec) and self.parts == other.parts

    def __hash__(self) -> int:
        return hash(self.parts)

    def __repr__(self) -> str:
        return str(self.pack([f"{part.dtype} {part.shape}" for part in self.parts]))


def _part(key: str | None, space: Any) -> Part:
    part = Part(key, tuple(map(int, space.shape)), np.dtype(space.dtype).name)
    if not isinstance(space, Discrete | MultiDiscrete):
        return part
    choices = np.ravel(space.n if isinstance(space, Discrete) else space.nvec).tolist()
    return part._replace(choices=tuple(choices), starts=tuple(np.ravel(space.start).tolist()))


def _space(part: Mapping[str, Any]) -> Space:
    shape, dtype = tuple(part["shape"]), np.dtype(part["dtype"])
    if part["choices"]:
        choices, starts = (np.reshape(part[name], shape) for name in ("choices", "starts"))
        return MultiDiscrete(choices, dtype.type, start=starts)
    if dtype.kind in "iu":
        return Box(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype.type)
    low, high = (0, 1) if dtype.kind == "b" else (-np.inf, np.inf)
    return Box(low, high, shape, dtype.type)


def _bounds(space: Any) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(space, Box):
        return space.low, space.high
    if isinstance(space, MultiBinary):
        return np.zeros(space.shape, space.dtype), np.ones(space.shape, space.dtype)
    choices = space.n if isinstance(space, Discrete) else space.nvec
    return np.asarray(space.start), np.asarray(space.start + (choices - 1))


def _repeated(space: Any, depth: int) -> Space:
    """`depth` copies of `space` on a new first axis. Discrete values stay discrete."""
    if isinstance(space, MultiBinary):
        return MultiBinary((depth, *space.shape))
    low, high = (np.repeat(edge[None], depth, 0) for edge in _bounds(space))
    if isinstance(space, Box):
        return Box(low, high, dtype=low.dtype)
    return MultiDiscrete(high - low + 1, space.dtype, start=low)


def _hot_places(part: Part, rows: np.ndarray) -> np.ndarray:
    above = rows - np.array(part.starts)
    if (bad := ~((above >= 0) & (above < part.choices) & (above % 1 == 0))).any():
        row, entry = np.argwhere(bad)[0]
        low = part.starts[entry]
        raise ValueError(
            f"row {row}: {part.label} is {rows[row, entry]}, "
            f"but its space allows {low} to {low + part.choices[entry] - 1}"
        )
    return (above + np.cumsum((0, *part.choices[:-1]))).astype(np.intp)
