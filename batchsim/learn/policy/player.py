"""A policy at work: its noise, and the arrays that it reads and fills."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from batchsim.engine.items import PLAIN
from batchsim.learn.nn import sources
from batchsim.learn.nn.encoder.records import workspaces_for
from batchsim.learn.nn.simd import WIDTH, aligned_zeros
from batchsim.learn.policy.actor import ACTION_DTYPES, ActArguments, act, scratch_vectors
from batchsim.learn.policy.encoding import Encoding, encode
from batchsim.learn.policy.network import PolicyNetwork
from batchsim.support import checks
from batchsim.support.nesting import subscripts
from batchsim.support.tensors import as_array

_MOST_KEPT = 2**18  # Arrays for more numbers of observations than this are not kept for reuse.
_P = TypeVar("_P", bound=PolicyNetwork)


class Noise(NamedTuple):
    """Lane i's draws depend only on `key`, `first_lane + i` and the step."""

    explore: bool = False
    key: np.uint64 = np.uint64(0)
    first_lane: int = 0
    held: int = 1  # Steps that share their random numbers.


class Shown(NamedTuple):
    """What a player reads: contiguous arrays, (T, B, …) or (T, B, A, …)."""

    parts: Sequence[np.ndarray]
    masks: Any
    first: Any = None
    """(T, B) or (T, B, A). It and the next are needed only by a recurrent policy."""
    movers: Any = None
    """(T, B), where agents take turns."""


@dataclass(eq=False)
class Player(Generic[_P]):
    """Whether a policy explores, where it stands in its noise, and what it remembers."""

    policy: _P
    noise: Noise = field(default_factory=Noise)
    step: int = 0
    states: np.ndarray | None = None
    """Of a recurrent policy: (decisions in a step, agents who take turns, `state_size`)."""

    @property
    def explore(self) -> bool:
        return self.noise.explore

    @property
    def action_dtype(self) -> np.dtype:
        """Of the flat actions that `bind` takes."""
        dtype = self.policy.spaces.action.dtype
        return np.dtype(np.int64 if dtype.kind != "f" else np.promote_types(dtype, np.float32))

    @property
    def extras_shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the float32 arrays that come with one action. Each like item has a probability."""
        inputs = self.policy.inputs
        items = () if inputs.name == PLAIN else (inputs.items,)
        return {"samples": (inputs.spaces.low.size,), "log_probs": items} if self.explore else {}

    def hold_noise(self, steps: int) -> Self:
        """From now on, let this many steps in a row share their random numbers."""
        self.noise = self.noise._replace(held=steps)
        return self

    def __call__(
        self,
        observations: Any,
        action_mask: ArrayLike | None = None,
        first: ArrayLike | None = None,
        agent: ArrayLike | None = None,
    ) -> tuple[Any, dict[str, np.ndarray]]:
        """Actions and extras. A recurrent policy needs `first`, and any `agent` who is to move."""
        parts, leading = self._parts_of(observations)
        if not (size := self.policy.state_size):
            return self._act(Shown(parts, action_mask), leading)
        if first is None:
            raise TypeError("this policy has a memory, so it needs first: where episodes start")
        movers = None if agent is None else as_array(agent).astype(np.int64, casting="safe")
        if movers is not None:
            check_shape("agent", movers.shape, leading)
            checks.integer("agent", movers.min(), 0)
        count, seats = math.prod(leading), 1 if movers is None else int(movers.max()) + 1
        if self.states is None or len(self.states) != count:
            self.states = np.zeros((count, seats, size), np.float32)
        elif (missing := seats - self.states.shape[1]) > 0:
            self.states = np.pad(self.states, ((0, 0), (0, missing), (0, 0)))
        return self._act(Shown(parts, action_mask, first, movers), leading)

    def predict(
        self, observations: Any, state: Any, first: Any, action_mask: Any
    ) -> tuple[Any, np.ndarray | None]:
        """See `Policy.predict`."""
        parts, leading = self._parts_of(observations)
        if not (size := self.policy.state_size):
            if state is not None:
                raise ValueError("this policy has no memory, so its state must be None")
            return self._act(Shown(parts, action_mask), leading)[0], None
        states = np.zeros((*leading, size), np.float32)
        if state is not None:
            check_shape("state", (state := as_array(state)).shape, states.shape)
            if state.dtype.kind != "f" or not np.isfinite(state).all():
                raise ValueError("state must be the finite floats that predict returned, or None")
            states[...] = state
        self.states = states.reshape(-1, 1, size)
        shown = Shown(parts, action_mask, False if first is None else first)
        return self._act(shown, leading)[0], states

    def _parts_of(self, observations: Any) -> tuple[list[np.ndarray], tuple[int, ...]]:
        """The observations' arrays, and their leading axes."""
        spec = self.policy.spaces.observation
        last = observations[-1] if type(observations) is tuple and observations else None
        if isinstance(last, Mapping) and not spec.nesting.fits(observations):
            raise TypeError(
                "a policy takes the observations alone, and this tuple ends in an info: "
                "write observations, info = env.reset()"
            )
        given = spec.unpack(observations)
        for each in given:
            checks.unmasked("observations and masks", each)
        parts = [as_array(part) for part in given]
        leading = self._leading_shape(parts)
        for array, part in zip(parts, spec.parts, strict=True):
            if part.choices and array.dtype.kind == "f":
                spec.flat(spec.pack(parts))  # Refuses a fraction.
        return parts, leading

    def _act(self, given: Shown, leading: tuple[int, ...]) -> tuple[Any, dict[str, np.ndarray]]:
        """On a single step's arrays, of which only the parts have been checked."""
        spaces, masks = self.policy.spaces, given.masks
        checks.unmasked("observations and masks", masks)
        masks = None if masks is None else self._masks(as_array(masks), leading)

        # Binding takes longer than acting on a small batch, so the latest arrays are used again.
        # They are taken out meanwhile, since another thread may call the same policy.
        kind = (leading, masks is None, given.movers is None, self.explore)
        reusable = self.policy.reusable
        bound = reusable.pop(kind, None) or self._new_bound(leading, masks, given.movers)
        for kept, array in zip(bound.shown.parts, given.parts, strict=True):
            kept[...] = array
        if masks is not None:
            bound.shown.masks[...] = masks
        if given.first is not None:
            first = as_array(given.first)
            check_first(first.shape, leading)
            _check_flags(first, "first must hold True (or 1) where an episode starts")
            bound.shown.first.T[..., 0] = first.T  # A lane's flag holds for all its agents.
        if given.movers is not None:
            bound.shown.movers[...] = given.movers
        bound.refresh(self)
        if bound(0, 0, bound.actions.shape[1], self.step):
            raise bound.error(0)
        self.step += 1
        actions = bound.actions.reshape(leading + spaces.low.shape).astype(spaces.low.dtype)
        extras = {name: array.copy() for name, array in bound.extras.items()}
        if math.prod(leading) * spaces.numbers <= _MOST_KEPT:
            reusable.clear()
            reusable[kind] = bound
        return spaces.action.nested(actions[()]), extras

    def _new_bound(self, leading: tuple[int, ...], masks: Any, movers: Any) -> "BoundPlayer":
        spaces, dtype = (
            self.policy.spaces,
            np.float32 if self.policy.offsets is None else np.float64,
        )
        parts = [np.empty(leading + part.shape, dtype) for part in spaces.observation.parts]
        actions = np.empty((1, *(leading or (1,)), *spaces.low.shape), self.action_dtype)
        extras = {k: np.empty(leading + v, np.float32) for k, v in self.extras_shapes.items()}
        masks = None if masks is None else np.empty(masks.shape, bool)
        movers = None if movers is None else np.empty(leading, np.int64)
        shown = Shown(parts, masks, np.empty((1, *leading), bool), movers)
        return BoundPlayer(self, shown, actions, extras)

    def _leading_shape(self, arrays: list[np.ndarray]) -> tuple[int, ...]:
        """(), (B,) or (B, A)."""
        parts = self.policy.spaces.observation.parts
        found = arrays[0].shape
        axes = len(found) - len(parts[0].shape)
        leading = found[:axes] if 0 <= axes <= 2 else found[:1] or (1,)
        for array, part in zip(arrays, parts, strict=True):
            if array.shape != leading + part.shape:
                name = f"observations{subscripts(part.path)}"
                raise ValueError(
                    f"this policy needs {name} like {(leading or (1,)) + part.shape}, "
                    f"not {array.shape}"
                )
        return leading

    def _masks(self, masks: np.ndarray, leading: tuple[int, ...]) -> np.ndarray:
        check_shape("action_mask", masks.shape, (*leading, self.policy.mask_size()))
        _check_flags(masks, "action_mask must hold True (or 1) for a legal action")
        return masks


def check_shape(name: str, found: Sequence[int], shape: tuple[int, ...]) -> None:
    if tuple(found) != shape:
        raise ValueError(f"{name} must have shape {shape}, not {tuple(found)}")


def check_first(found: Sequence[int], leading: tuple[int, ...]) -> None:
    """It has one flag for all, one for each lane, or one for each of their agents."""
    if tuple(found) != leading[: len(found)]:
        check_shape("first", found, leading[:1])


def _check_flags(flags: np.ndarray, rule: str) -> None:
    if flags.dtype != bool and not ((flags == 0) | (flags == 1)).all():
        raise ValueError(f"{rule}, else False (0)")


class BoundPlayer:
    """A player bound to arrays, for one thread.

    Calling it fills a row's lanes from `start` to `stop`. It gives 0, or 1 for a bad observation,
    which `error` then explains. Machine code calls `entry(address, row, start, stop, step)`.
    """

    def __init__(
        self, player: Player, shown: Shown, actions: np.ndarray, extras: Mapping[str, np.ndarray]
    ) -> None:
        """It fills `actions` and `extras`, which have the leading axes of what is `shown`."""
        policy, spaces, (parts, masks, first, movers) = player.policy, player.policy.spaces, shown
        self._spaces, self.shown, self.actions, self.extras = spaces, shown, actions, extras
        row_shape = actions.shape[1 : actions.ndim - spaces.low.ndim]
        policy.check_mask(masks)
        if masks is not None and masks.shape[-1] != policy.mask_size():
            raise ValueError(f"an action mask must have {policy.mask_size()} entries")
        if actions.dtype != player.action_dtype or not all(
            array.flags.c_contiguous for array in (*parts, actions)
        ):
            raise TypeError(f"contiguous arrays are needed, and actions of {player.action_dtype}")
        decisions, encoding = math.prod(row_shape), None
        table = sources.table_of(spaces.observation, parts, policy.offsets)
        if layout := policy.architecture.encoder:
            encoding = Encoding(
                encoder=policy.actor.encoder,
                work=workspaces_for(layout, WIDTH, 1, learns=False)[0],
                sources=table,
                decisions=decisions,
                agents=decisions // (math.prod(first.shape[1:]) or 1),
                states=None,
                seats=1,
                first=first,
                movers=movers,
            )
        self._call = ActArguments(
            actor=policy.actor,
            decisions=decisions,
            agents=math.prod(row_shape[1:]),
            sources=table,
            source_count=len(table),
            encode=encode.entry if layout else 0,
            encoding=cast(Encoding, encoding),
            masks=masks,
            actions=actions.ctypes.data,
            action_dtype=ACTION_DTYPES.index(actions.dtype),
            draws=extras["samples"] if player.explore else None,
            log_probs=extras["log_probs"] if player.explore else None,
            key=player.noise.key,
            first_lane=player.noise.first_lane,
            held=player.noise.held,
            scratch=aligned_zeros(scratch_vectors(policy.actor), WIDTH),
        )
        self.entry, self.address = act.entry, self._call.address

    def __call__(self, row: int, start: int, stop: int, step: int) -> int:
        return act(self._call, row, start, stop, step)

    def refresh(self, player: Player) -> None:
        """Take on the present noise and states of a player with the same policy."""
        call, noise = self._call, player.noise
        call.key, call.first_lane, call.held = noise.key, noise.first_lane, noise.held
        if (states := player.states) is not None:
            call.encoding.states, call.encoding.seats = states, states.shape[1]

    def error(self, row: int) -> ValueError:
        spaces, call = self._spaces, self._call
        pairs = zip(self.shown.parts, spaces.observation.parts, strict=True)
        rows = [array.reshape(-1, call.decisions, part.size)[row] for array, part in pairs]
        with np.errstate(over="ignore"):
            numbers = np.hstack(rows, dtype=np.float32, casting="unsafe")
        low, high = spaces.allowed()
        decision, place = np.argwhere(~((numbers >= low) & (numbers <= high)))[0]
        lane, number = decision // call.agents, numbers[decision, place]
        if not np.isfinite(number):
            if np.isfinite(given := np.hstack([each[decision] for each in rows])[place]):
                return ValueError(f"lane {lane}'s observation {given:.3g} is not finite in float32")
            return ValueError(f"lane {lane}'s observation is not finite")
        return ValueError(
            f"lane {lane}'s observation holds {number:.0f}, "
            f"where its space allows {low[place]:.0f} to {high[place]:.0f}"
        )
