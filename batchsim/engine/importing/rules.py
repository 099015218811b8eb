"""The rules of an imported env. They call its `reset` and `step`, and keep the results in State.

All of this is plain Python. It is compiled with the env, and also run as it is.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.lib.numpy.construction import as_array
from batchsim.compiler.lib.random.splitmix import splitmix
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.marks import internal
from batchsim.compiler.values import visiting
from batchsim.compiler.values.arrays import Array
from batchsim.engine.importing import infos
from batchsim.engine.importing.infos import Entry
from batchsim.engine.kernel.callers import nester
from batchsim.engine.kernel.lane_access import for_each, load_objects, save_objects
from batchsim.engine.rules import Rules
from batchsim.engine.storage.observations import ObservationSpec, Part
from batchsim.support.nesting import subscripts

PROCESS, DRAWS = "process", "draws"
"""The names of the roots that have a lane's global generators, and its `new_draws`."""
MASK, IS_RESET = "_mask", "_is_reset"
MASK_KEY = "action_mask"


def new_draws() -> SimpleNamespace:
    """Its `ranges` are (name, low, high) for each attribute that is drawn before each reset."""
    return SimpleNamespace(ranges=(), stream=np.uint64(0))


class Masking(NamedTuple):
    """Where the legal actions come from."""

    size: int
    depth: int | None
    """How many wrappers lie around the env with the method `action_masks`. None for the info."""


@dataclass(frozen=True)
class Shown:
    """What an env's calls give, and the field of State that keeps each."""

    parts: tuple[Part, ...]
    entries: tuple[Entry, ...]
    masking: Masking | None

    def part_fields(self) -> list[tuple[str, Part]]:
        return [(f"_observation_{n}", part) for n, part in enumerate(self.parts)]

    def entry_fields(self) -> list[tuple[str, str | None, Entry]]:
        """Each with the field for its mask, if it has one."""
        return [
            (f"_info_{n}", f"_has_info_{n}" if entry.comes_and_goes else None, entry)
            for n, entry in enumerate(self.entries)
        ]

    def fields_kept_from(self, earlier: "Shown") -> Iterator[tuple[str, str]]:
        """(its field, the earlier one's) for each entry and mask that both have."""
        theirs = {(x.path, x.shape): names for *names, x in earlier.entry_fields()}
        for *names, entry in self.entry_fields():
            pairs = zip(names, theirs.get((entry.path, entry.shape), ()), strict=False)
            yield from ((own, other) for own, other in pairs if own and other)

    def labels(self) -> dict[str, str]:
        """For messages, by field."""
        parts = {name: part.label for name, part in self.part_fields()}
        entries = {name: f"info{subscripts(x.path)}" for name, _, x in self.entry_fields()}
        return parts | entries | {MASK: "the action mask"}


class Row:
    """One lane's State, for `record` in Python."""

    def __init__(self, fields: Mapping[str, np.ndarray], lane: int) -> None:
        vars(self).update(fields=fields, lane=lane)

    def __getattr__(self, name: str) -> Any:
        return self.fields[name][self.lane]

    def __setattr__(self, name: str, value: Any) -> None:
        self.fields[name][self.lane] = value


def names_used(env: Any, draws: Any) -> object:
    """Never called. A scope opens the members that its roots name, and internal code names none."""
    return env.step, env.reset, env.env, env.action_masks, draws.ranges, draws.stream


@internal
def reset_env(env: Any, inner: Any, draws: Any, seed: int | None, options: Any) -> Any:
    """`inner` is the unwrapped env."""
    for name, low, high in draws.ranges:
        with np.errstate(over="ignore"):
            draws.stream, unit = splitmix(draws.stream)
        setattr(inner, name, low + (high - low) * unit)
    return env.reset(seed=seed, options=options)


@internal
def recorder(shown: Shown) -> Callable[[Any, Any, Any, Any], None]:
    """`record(state, env, observation, info)`."""
    parts = tuple((name, x.path, x.shape, _wrong_shape(x)) for name, x in shown.part_fields())
    entries = tuple((*each, np.dtype(each[2].dtype).type) for each in shown.entry_fields())
    masking = shown.masking

    def record(state: Any, env: Any, observation: Any, info: Any) -> None:
        for_each(parts, _record_part, state, observation)
        infos.observed(info)
        for_each(entries, _record_entry, state, info)
        if masking is not None:
            getattr(state, MASK)[...] = _legal_actions(env, info, masking)

    return record


@internal
def _record_part(
    state: Any, part: Any, name: str, path: Any, shape: tuple[int, ...], wrong_shape: str
) -> None:
    for key in path:
        part = part[key]
    array, row = np.asarray(part), getattr(state, name)
    if not has_shape(array, shape):
        raise ValueError(f"{wrong_shape}, not {array.shape}")
    _fill_row(row, array.reshape(row.shape).astype(row.dtype, copy=False))


def _fill_row(row: np.ndarray, array: np.ndarray) -> None:
    row[...] = array


@intrinsic(_fill_row, folds=False)
def _fill_row_directly(row: Array, array: object) -> None:
    """An assignment would first copy the array, lest it lie in the row, which no env can reach."""
    visiting.copy_into(row, as_array(array))


@internal
def _record_entry(state: Any, info: Any, name: str, mask: Any, entry: Entry, number: Any) -> None:
    value = infos.look_up(info, entry)
    if value is None:
        infos.missed(entry.path)
    if mask is not None:
        setattr(state, mask, value is not None)
    if entry.shape:
        row = getattr(state, name)
        row[...] = 0 if value is None else np.asarray(value).astype(row.dtype, copy=False)
    else:
        setattr(state, name, number(0 if value is None else value))


@internal
def has_shape(array: np.ndarray, shape: tuple[int, ...]) -> bool:
    """One number will do for an array of one, and the other way round."""
    return array.shape == shape or (shape in ((), (1,)) and array.size == 1)


def _wrong_shape(part: Part) -> str:
    return f"observation{subscripts(part.path)} must have its space's shape, {part.shape}"


@internal
def _legal_actions(env: Any, info: Any, masking: Masking) -> Any:
    if masking.depth is None:
        return flat_mask(info[MASK_KEY]) if MASK_KEY in info else True
    for _ in range(masking.depth):
        env = env.env
    return flat_mask(env.action_masks())


@internal
def flat_mask(mask: Any) -> np.ndarray:
    """Gymnasium gives a MultiDiscrete's as a tuple of arrays, and Stable-Baselines3 as one."""
    if isinstance(mask, tuple) and isinstance(mask[0], np.ndarray):
        return np.concatenate(mask) != 0
    return np.asarray(mask).reshape(-1) != 0


@internal
def outcome(reward: Any, terminated: Any, truncated: Any) -> tuple[float, bool, bool]:
    number = reward.item() if isinstance(reward, np.ndarray) else reward
    return float(number), bool(terminated), bool(truncated)


@internal
def showing_rules(shown: Shown, spec: ObservationSpec) -> tuple[Any, Any]:
    """(observe, action_mask or None)"""
    pack, parts = nester(spec.nesting), tuple((x, part.shape) for x, part in shown.part_fields())

    def observe(state: Any) -> Any:
        return pack([getattr(state, x) if shape else getattr(state, x)[0] for x, shape in parts])

    def action_mask(state: Any) -> Any:
        return getattr(state, MASK)

    return observe, action_mask if shown.masking else None


@internal
def compiled_rules(env: Any, draws: Any, shown: Shown, spec: ObservationSpec) -> Rules:
    record, inner = recorder(shown), env.unwrapped

    def reset(state: Any) -> None:
        if getattr(state, IS_RESET):  # Python has done it.
            setattr(state, IS_RESET, False)
            return
        load_objects(state)
        observation, info = reset_env(env, inner, draws, None, None)
        record(state, env, observation, info)
        save_objects(state)

    def step(state: Any, action: Any) -> tuple[float, bool, bool]:
        load_objects(state)
        observation, reward, terminated, truncated, info = env.step(action)
        record(state, env, observation, info)
        result = outcome(reward, terminated, truncated)
        save_objects(state)
        return result

    return Rules(reset, step, *showing_rules(shown, spec), None)
