"""The arrays that one call of a kernel fills, and how they are handed to the caller."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from batchsim.engine.declarations import declared_fields
from batchsim.engine.kernel.calling import MAX_ADDRESSES
from batchsim.engine.storage.observations import ObservationSpec
from batchsim.engine.storage.recycling import allocator, zeroed_allocator
from batchsim.engine.task import Task
from batchsim.support.infos import NEEDS_MASKS, InfoEntry, Reported, entries_of, info_packer
from batchsim.support.nesting import packer

# Every call starts with these outputs. OBSERVATION is the observation's first part.
OBSERVATION, REWARD, TERMINATED, TRUNCATED, FIRST = range(5)
ENGINES_KEYS = frozenset({"first", "final_obs", "final_info"})  # In an info.
ROWS = "rows"
"""The role of an output that says which final observations are filled in. The others are zeros."""
_SPARSE = 256  # Bytes. It is quicker to copy smaller observations in all lanes.
_MANY = 6  # So many like infos are quicker to make as the rows of one array.


class Output(NamedTuple):
    """One (B, …) array of a call."""

    role: str
    """observation, reward, terminated, truncated, first, info, action_mask, agent or rows."""
    name: str | None
    """The key of an observation's part, or the field of an info."""
    shape: tuple[int, ...]
    """The shape of one lane's row."""
    dtype: np.dtype
    final: bool = False
    """Whether it is as it stood before a same-step reset."""
    entry: InfoEntry | None = None
    """Of an Info field, where it is reported, if it is."""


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
        own = [each.role for each in shown if each.role != "observation"]
        entries = entries_of(infos, task.info_entries(), ENGINES_KEYS.union(own))
        by_kind = sorted(infos.items(), key=lambda item: (item[1].dtype.name, item[1].shape))
        shown_bytes = sum(math.prod(each.shape) * each.dtype.itemsize for each in shown)
        is_sparse = task.sizes_vary or shown_bytes >= _SPARSE
        self.all = (
            shown[0],
            output("reward", np.float64, each_agent),
            *(output(flag, np.bool_) for flag in ("terminated", "truncated", "first")),
            *(Output("info", n, v.shape, v.dtype, entry=entries.get(n)) for n, v in by_kind),
            *shown[1:],
            *(each._replace(final=True) for each in shown),
            *[output(ROWS, np.uint8)._replace(final=True)] * is_sparse,
        )
        self.used = tuple(each for each in self.all if same_step or not each.final)
        is_plain = not (frame.nesting.is_nested or NEEDS_MASKS)
        self.are_usual = len(self.used) == FIRST + 1 and is_plain
        """Whether a step's result is just the first five arrays."""
        if (room := MAX_ADDRESSES - 1 - len(self.all) + len(infos)) < len(infos):
            raise ValueError(
                f"Info may have at most {room} fields"
                if room >= 0
                else f"{task.name}.observation_space has too many keys: join some in one array"
            )

        self._places = {(each.role, each.name, each.final): i for i, each in enumerate(self.all)}
        fields = {
            path: Reported(self.place("info", name), self._places.get(("info", mask, False)))
            for name, (path, mask) in entries.items()
        }

        def parts(final: bool) -> Any:
            return packer({p.path: self.place("observation", p.key, final) for p in frame.parts})

        def reported(final: bool) -> dict[Any, Reported]:
            return fields | {(role,): Reported(self.place(role, None, final)) for role in own}

        self.observations, self._final_obs = parts(final=False), parts(final=True)
        """Each nests the observations that are among a call's arrays."""
        self._info = info_packer({("first",): Reported(FIRST)} | reported(final=False), FIRST)
        self._final_info = info_packer(reported(final=True), FIRST, is_partial=True)
        self._same_step, self._has_infos = same_step, bool(fields or own or NEEDS_MASKS)

    def place(self, role: str, name: str | None = None, final: bool = False) -> int:
        return self._places[role, name, final]

    def lane_bytes(self) -> int:
        return sum(math.prod(each.shape) * each.dtype.itemsize for each in self.used)

    def unshared(self, lanes: int) -> tuple[np.ndarray, ...]:
        """All of a call's arrays, in memory that no allocator keeps."""
        rest = self.allocator_of_rest(lanes) or tuple
        return *[allocate() for allocate in self.allocators(lanes)], *rest()

    def allocators(self, lanes: int) -> list[Callable[[], np.ndarray]]:
        """For each of the first five outputs."""
        return [_allocator(lanes, each) for each in self.used[: FIRST + 1]]

    def allocator_of_rest(self, lanes: int) -> Callable[[], tuple[np.ndarray, ...]] | None:
        """For all the other outputs at once, if there are any."""
        steps: list[tuple[Callable[[], Any], bool]] = []
        finals = [each for each in self.used if each.final and self.used[-1].role == ROWS]
        for _, group in itertools.groupby(
            self.used[FIRST + 1 : len(self.used) - len(finals)], _kind
        ):
            alike = list(group)
            if len(alike) >= _MANY and alike[0].role == "info":
                steps.append((_allocator(lanes, alike[0], len(alike)), True))
            else:
                steps += [(_allocator(lanes, each), False) for each in alike]
        if finals:
            steps.append((zeroed_allocator([((lanes, *x.shape), x.dtype) for x in finals]), True))

        def allocate_rest() -> tuple[np.ndarray, ...]:
            arrays: tuple[np.ndarray, ...] = ()
            for allocate, gives_many in steps:
                arrays += tuple(allocate()) if gives_many else (allocate(),)
            return arrays

        return allocate_rest if steps else None

    def of_reset(self, arrays: Sequence[np.ndarray]) -> tuple[Any, dict[str, Any]]:
        return self.observations(arrays), self._info(arrays)

    def of_step(self, arrays: Sequence[np.ndarray]) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        first = arrays[FIRST]
        info: dict[str, Any] = self._info(arrays) if self._has_infos else {"first": first}
        if self._same_step:
            info["final_obs"], info["_final_obs"] = self._final_obs(arrays), first
            info["final_info"] = self._final_info(arrays) if self._has_infos else {}
            info["_final_info"] = first
        observations = self.observations(arrays)
        return observations, arrays[REWARD], arrays[TERMINATED], arrays[TRUNCATED], info


def _kind(output: Output) -> tuple[Any, ...]:
    return output.role, output.shape, output.dtype


def _allocator(lanes: int, output: Output, count: int | None = None) -> Callable[[], np.ndarray]:
    return allocator((lanes, *output.shape), output.dtype, count)
