"""The arrays that one call of a kernel fills, and how they are handed to the caller."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from batchsim.engine.declarations import declared_fields
from batchsim.engine.kernel.calling import MAX_ADDRESSES
from batchsim.engine.storage.observations import ObservationSpec
from batchsim.engine.task import Task

# In these versions, DictInfoToList needs a `_key` mask even for a key that every lane has.
_NEEDS_MASKS = gymnasium.__version__ in ("1.2.0", "1.2.1")

# Every call starts with these outputs. OBSERVATION is the observation's first part.
OBSERVATION, REWARD, TERMINATED, TRUNCATED, FIRST = range(5)


class Output(NamedTuple):
    """One (B, …) array of a call."""

    role: str
    """observation, reward, terminated, truncated, first, info, action_mask or agent."""
    name: str | None
    """The key of an observation's part, or the field of an info."""
    shape: tuple[int, ...]
    """The shape of one lane's row."""
    dtype: np.dtype
    final: bool = False
    """Whether it is as it stood before a same-step reset."""


class Outputs:
    """`used` are the outputs of an env's calls, in order: `all`, or all but the final ones."""

    def __init__(self, task: Task, mask_size: int | None, stack: int, same_step: bool) -> None:
        self.frame = frame = ObservationSpec.of_task(task)
        agents, infos = task.agents, declared_fields(task.Info)
        together, each_agent = (agents.axis, (agents.count,)) if agents else ((), ())

        def output(role: str, dtype: Any, shape: Any = (), name: str | None = None) -> Output:
            return Output(role, name, shape, np.dtype(dtype))

        shown = [
            output("observation", p.dtype, together + frame.stacked_shape(p, stack), p.key)
            for p in frame.parts
        ]
        if mask_size is not None:
            shown.append(output("action_mask", np.bool_, (*together, mask_size)))
        if agents and agents.take_turns:
            shown.append(output("agent", np.int64))
        self.all = (
            shown[0],
            output("reward", np.float64, each_agent),
            *(output(flag, np.bool_) for flag in ("terminated", "truncated", "first")),
            *(output("info", value.dtype, value.shape, name) for name, value in infos.items()),
            *shown[1:],
            *(each._replace(final=True) for each in shown),
        )
        self.used = tuple(each for each in self.all if same_step or not each.final)
        self.are_usual = len(self.used) == FIRST + 1 and not (frame.is_dict or _NEEDS_MASKS)
        """Whether a step's result is just the first five arrays."""

        reported = {"first", "final_obs", "final_info"} | {each.role for each in shown}
        if taken := (reported - {"observation"}) & infos.keys():
            raise ValueError(f"Info cannot have a field {min(taken)}: the env reports that itself")
        if (room := MAX_ADDRESSES - 1 - len(self.all) + len(infos)) < len(infos):
            raise ValueError(
                f"Info may have at most {room} fields"
                if room >= 0
                else f"{task.name}.observation_space has too many keys: join some in one array"
            )
        self._same_step, self._is_dict = same_step, frame.is_dict
        self._parts = self._places(["observation"], final=False)
        self._final_parts = self._places(["observation"], final=True)
        self._infos = self._places(["first", "info", "action_mask", "agent"], final=False)
        self._final_infos = self._places(["info"], final=False)
        self._final_infos += self._places(["action_mask", "agent"], final=True)
        self._final, self._has_infos = self._final_parts[0][1], len(self._infos) > 1 or _NEEDS_MASKS

    def place(self, role: str, name: str | None = None) -> int:
        return next(i for i, each in enumerate(self.all) if (each.role, each.name) == (role, name))

    def observations(self, arrays: Sequence[np.ndarray]) -> Any:
        return _keyed(arrays, self._parts) if self._is_dict else arrays[OBSERVATION]

    def of_reset(self, arrays: Sequence[np.ndarray]) -> tuple[Any, dict[str, Any]]:
        return self.observations(arrays), _info(arrays, self._infos)

    def of_step(self, arrays: Sequence[np.ndarray]) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        first = arrays[FIRST]
        info: dict[str, Any] = _info(arrays, self._infos) if self._has_infos else {"first": first}
        if self._same_step:
            final = _keyed(arrays, self._final_parts) if self._is_dict else arrays[self._final]
            info["final_obs"], info["_final_obs"] = final, first
            info["final_info"] = _info(arrays, self._final_infos) if self._has_infos else {}
            info["_final_info"] = first
        observations = _keyed(arrays, self._parts) if self._is_dict else arrays[OBSERVATION]
        return observations, arrays[REWARD], arrays[TERMINATED], arrays[TRUNCATED], info

    def _places(self, roles: Sequence[str], final: bool) -> list[tuple[str, int]]:
        return [
            (each.role if each.name is None else each.name, place)
            for place, each in enumerate(self.all)
            if each.role in roles and each.final == final
        ]


def _keyed(arrays: Sequence[np.ndarray], places: Sequence[tuple[str, int]]) -> dict[str, Any]:
    keyed = {}
    for name, place in places:  # Before Python 3.12, a comprehension is slower.
        keyed[name] = arrays[place]
    return keyed


def _with_masks(arrays: Sequence[np.ndarray], places: Sequence[tuple[str, int]]) -> dict[str, Any]:
    info = _keyed(arrays, places)
    return info | {f"_{name}": np.ones(arrays[FIRST].size, np.bool_) for name in info}


_info = _with_masks if _NEEDS_MASKS else _keyed
