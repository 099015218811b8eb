"""The one timing loop, which batchsim and every peer go through."""

import copy
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import itemgetter
from time import perf_counter
from typing import Any, NamedTuple, Protocol, TypeVar

import gymnasium
import numpy as np
from gymnasium.vector.utils import batch_space

from batchsim.support.actions import ActionSpec
from batchsim.support.nesting import mapped

ROUNDS = 5
POOL = 64  # How many batches of actions a loop cycles through.

_SHIFT = 16  # Lanes from one batch of the pool to the next.
_LEAD_IN = 0.25  # The untimed stepping before a sample, as a share of its length.

Key = TypeVar("Key")


class Timing(NamedTuple):
    calls: int
    transitions: int
    seconds: float


class Sampler(Protocol):
    def sample(self, seconds: float) -> float:
        """Real transitions a second, over about `seconds`."""


class TimedLoop:
    """Calls `step(actions)` on a pool of actions in turn. Each call steps `rows` lanes.

    With `resets_next_step`, `step` gives Gymnasium's five results, and a lane that ended spends its
    next row on a reset, which is not a transition. `prepare(actions, the result before)` may
    change the actions. It and the counting are done while the clock is stopped.
    """

    def __init__(
        self,
        step: Callable[[Any], Any],
        pool: Sequence[Any],
        rows: int,
        resets_next_step: bool = False,
        prepare: Callable[[Any, Any], Any] | None = None,
    ) -> None:
        self.step, self.pool, self.rows = step, pool, rows
        self.prepare = prepare
        self._actions = itertools.cycle(pool)
        self._resets_next_step = resets_next_step
        self._resetting = 0
        self._pace = 0.0
        self._result: Any = None

    def run(self, seconds: float = 0.0, calls: int = 1) -> Timing:
        """Step for at least `seconds`, at least `calls` times, and at least one real transition."""
        step, rows, resetting = self.step, self.rows, self._resetting
        # Held as a caller would hold it, so that freeing it is part of the next call's time.
        result, self._result = self._result, None
        made, transitions, spent = 0, 0, 0.0
        deadline = perf_counter() + seconds
        for actions in self._actions:
            if self.prepare:
                actions = self.prepare(actions, result)
            began = perf_counter()
            result = step(actions)
            now = perf_counter()
            spent += now - began
            made += 1
            transitions += rows - resetting
            if self._resets_next_step:
                resetting = int(np.count_nonzero(result[2] | result[3]))
            if now >= deadline and made >= calls and transitions:
                break
        self._result, self._resetting, self._pace = result, resetting, spent / made
        return Timing(made, transitions, spent)

    def sample(self, seconds: float) -> float:
        # The lead-in refills the caches, and lets the previous runner's threads stop spinning.
        if self._pace < seconds:
            self.run(_LEAD_IN * seconds)
        tally = self.run(seconds)
        return tally.transitions / tally.seconds


NamedLoops = Iterator[tuple[str, TimedLoop]]
"""A peer's loops, each with the name of its setting."""


def race(runners: Mapping[Key, Sampler], seconds: float) -> dict[Key, list[float]]:
    """ROUNDS samples of each runner, `seconds` in all. Taking turns, they meet the same noise.

    A runner that gives NaN has failed, and is left out.
    """
    samples: dict[Key, list[float]] = {key: [] for key in runners}
    for _ in range(ROUNDS):
        for key, runner in runners.items():
            samples[key].append(runner.sample(seconds / ROUNDS))
    return {key: rates for key, rates in samples.items() if not any(map(math.isnan, rates))}


def action_pool(space: gymnasium.Space, lanes: int, agents: tuple[int, ...] = ()) -> list[Any]:
    """POOL batches of random actions, each (lanes, *agents, …), from this single action space.

    They are overlapping windows of one array, so the pool takes about as much cache as the one
    batch that a policy would write.
    """
    rows = (lanes + POOL * _SHIFT, *agents)
    batch = batch_space(copy.deepcopy(space), math.prod(rows))
    batch.seed(0)
    drawn = mapped(lambda part: part.reshape(*rows, *part.shape[1:]), batch.sample())
    windows = (slice(start, start + lanes) for start in range(0, POOL * _SHIFT, _SHIFT))
    return [mapped(itemgetter(window), drawn) for window in windows]


def made_legal(actions: Any, masks: np.ndarray, space: Any, rng: np.random.Generator) -> Any:
    """A copy of `actions` in which each masked one is drawn again, from those that are legal."""
    spec = ActionSpec(space)
    sizes, actions = spec.choices, spec.flat(actions, masks.shape[:-1])
    choices = (actions - spec.low).reshape(-1, len(sizes))
    parts = np.split(masks.reshape(len(choices), -1), np.cumsum(sizes)[:-1], axis=1)
    for chosen, legal in zip(choices.T, parts, strict=True):
        masked = np.flatnonzero(~legal[np.arange(len(chosen)), chosen])
        lots = rng.integers(1, 2**16, (len(masked), legal.shape[1]), np.uint16)
        chosen[masked] = (lots * legal[masked]).argmax(axis=1)
    return spec.nested(choices.reshape(actions.shape) + spec.low)
