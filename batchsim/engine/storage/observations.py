"""What an observation is made of. Storage, stacks, rollouts, policies and adapters all ask here."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

from batchsim.support.nesting import Nesting, Path, subscripts
from batchsim.support.spaces import UnfitSpace, array_spaces, bounds_of, space_of


class Part(NamedTuple):
    """One array of an observation: the whole of it, or a leaf of its Dicts and Tuples."""

    key: str | None
    """Its name among the parts: its path with dots between the steps, or None for the whole."""
    shape: tuple[int, ...]
    dtype: str
    choices: tuple[int, ...] = ()
    """Of a Discrete or MultiDiscrete, how many values each entry has, in C order. Else empty."""
    starts: tuple[int, ...] = ()
    """The lowest of those values."""
    path: Path = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def flat_size(self) -> int:
        return sum(self.choices) or self.size

    @property
    def label(self) -> str:
        """For messages."""
        return f"observation{subscripts(self.path)}"


class ObservationSpec:
    """The `parts` of a `space`. Two specs are equal if their parts are, whatever their bounds."""

    def __init__(self, space: Space, name: str = "observation_space") -> None:
        self.space = space
        try:
            found = array_spaces(space, name)
        except UnfitSpace as error:
            raise TypeError(f"{error}. {_remedy(space, error)}") from None
        self.nesting = Nesting(found)
        self.spaces: tuple[Space, ...] = tuple(found.values())
        """Each part's own space."""
        self.parts = tuple(map(_part, self.nesting.names(), found, self.spaces))
        self.flat_size = sum(part.flat_size for part in self.parts)

    @classmethod
    def of_env(cls, env: Any) -> "ObservationSpec":
        """What one lane of any library's vector env shows."""
        return cls(env.single_observation_space, "the env's observation space")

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
        """`depth` frames, oldest first: flat for a vector, else on a new first axis of parts."""
        if depth == 1:
            return self
        if self.is_vector:
            low, high = (np.tile(edge, depth) for edge in self.bounds()[0])
            return ObservationSpec(Box(low, high, dtype=low.dtype))
        return ObservationSpec(
            space_of(self.pack([_repeated(each, depth) for each in self.spaces]))
        )

    def stacked_shape(self, part: Part, depth: int) -> tuple[int, ...]:
        """The shape of `part` in `stacked(depth)`, without building bounds that may be huge."""
        if depth == 1:
            return part.shape
        return (depth * part.size,) if self.is_vector else (depth, *part.shape)

    def bounds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each part, the lowest and the highest value of each entry."""
        return [bounds_of(space) for space in self.spaces]

    def pack(self, arrays: Sequence[Any]) -> Any:
        """What users see, from one array for each part: that array, or dicts and tuples."""
        return self.nesting.pack(arrays)

    def unpack(self, observations: Any) -> tuple[Any, ...]:
        """The inverse of `pack`."""
        return self.nesting.unpack(observations, "observations")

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
        paths = (tuple(each.get("path", _path_of_key(each["key"]))) for each in parts)
        return cls(space_of(Nesting(paths).pack([_space(part) for part in parts])))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ObservationSpec) and self.parts == other.parts

    def __hash__(self) -> int:
        return hash(self.parts)

    def __repr__(self) -> str:
        return str(self.pack([f"{part.dtype} {part.shape}" for part in self.parts]))


def _remedy(space: Any, error: UnfitSpace) -> str:
    """The wrapper that would mend an env with this observation space."""
    if error.path[:1] == ("mission",) and "image" in space.spaces:
        return "Wrap the env in minigrid.wrappers.ImgObsWrapper, or in FilterObservation"
    if error.path:
        return "To leave that out, wrap the env in gymnasium.wrappers.FilterObservation"
    has_fixed_size = False
    with suppress(AttributeError, NotImplementedError):
        has_fixed_size = space.is_np_flattenable
    wrapper = "FlattenObservation" if has_fixed_size else "TransformObservation"
    return f"To get a Box, wrap the env in gymnasium.wrappers.{wrapper}"


def _path_of_key(key: str | None) -> Path:
    """Files from before spaces could nest hold only a part's key."""
    return () if key is None else (key,)


def _part(key: str | None, path: Path, space: Any) -> Part:
    part = Part(key, tuple(map(int, space.shape)), np.dtype(space.dtype).name, path=path)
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


def _repeated(space: Any, depth: int) -> Space:
    """`depth` copies of `space` on a new first axis. Discrete values stay discrete."""
    if isinstance(space, MultiBinary):
        return MultiBinary((depth, *space.shape))
    low, high = (np.repeat(edge[None], depth, 0) for edge in bounds_of(space))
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
