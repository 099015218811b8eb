"""A rollout as a compiled update reads it: a table of samples, (steps, columns).

Each item of each agent that acts is a column, as if it were a lane of its own.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from batchsim.compiler.staging import (
    Bytes,
    Doubles,
    Floats,
    Int,
    Ints,
    Pointer,
    Record,
    Value,
    Variable,
    loop,
    where,
)
from batchsim.learn.nn import sources
from batchsim.learn.nn.encoder.passes import Observed
from batchsim.learn.nn.inputs import Inputs
from batchsim.learn.rollout.advantages import AHEAD
from batchsim.learn.rollout.record import Rollout
from batchsim.learn.rollout.spec import RolloutSpec
from batchsim.support.machine import check_memory


class Batch(Record):
    """Observations have a row for each decision, and the rest one for each sample."""

    observed: Observed
    next_observed: Observed
    steps: Int
    columns: Int
    earners: Int  # The rewards in a sample: one, or where agents take turns, one for each.
    masks: Bytes  # Or None.
    draws: Floats
    log_probs: Floats
    rewards: Doubles
    first: Bytes
    terminated: Bytes
    truncated: Bytes
    valid: Bytes
    used: Bytes  # Valid, and of an item that is present.
    agents: Ints  # This and `next_agents` are None unless agents take turns.
    next_agents: Ints

    # For a recurrent network. Else None and 0.
    sequences: Ints  # Those of the first piece of each column, then of the second, and so on.
    sequence_count: Int

    # For `list_samples` to fill.
    counts: Ints  # The lengths of the next two lists.
    samples: Ints  # Those that are used.
    cut: Ints  # Those of them whose next observation is not in the following row.

    # For the algorithm to fill.
    scaled_rewards: Doubles
    values: Doubles
    next_values: Doubles
    advantages: Doubles
    returns: Doubles
    ahead: Doubles  # Room for `estimate_by_turns`.


def list_samples(batch: Batch) -> None:
    """Staged: fill `counts`, `samples` and `cut`. Values are zeroed, which absent items keep."""
    size, count, cut = batch.steps * batch.columns, Variable(0), Variable(0)
    for sample in loop(size):
        is_used, following = batch.used[sample] != 0, sample + batch.columns
        is_cut = (following >= size) | (batch.truncated[sample] != 0)
        batch.samples[count.value], batch.cut[cut.value] = sample, sample
        count.value += is_used.astype(np.int64)
        cut.value += (is_used & is_cut).astype(np.int64)
        batch.values[sample] = batch.next_values[sample] = 0.0
    batch.counts[0], batch.counts[1] = count.value, cut.value


def sequences_of(batch: Batch) -> tuple[Pointer, Value]:
    """Staged: the sequences to learn from, and how many they are."""
    remembers = batch.sequences.address != 0
    starts = Pointer.either(remembers, batch.sequences, batch.samples)
    return starts, where(remembers, batch.sequence_count, batch.counts[0])


class BatchBuilder:
    """Lays out one env's rollouts in a `Batch`, which is used again for each."""

    def __init__(
        self,
        spec: RolloutSpec,
        inputs: Inputs,
        offsets: np.ndarray | None,
        item_rewards: Callable[..., Any] | None,
    ) -> None:
        self._inputs, self._offsets, self._item_rewards = inputs, offsets, item_rewards
        self._decider_axes, self._deciders = spec.deciders, math.prod(spec.deciders)
        self._columns = self._deciders * inputs.items
        self._earners = spec.seats
        self._batch = self._allocate(0)

    def what_is_not_finite(self, rollout: Rollout) -> str | None:
        """Names a lane's reward or observation that is NaN or infinite, if a real step has one."""
        parts = self._inputs.spaces.observation.unpack(rollout.next_observations)
        for name, given in (("reward", rollout.rewards), *(("observation", p) for p in parts)):
            finite = np.isfinite(given).reshape(*rollout.valid.shape, -1).all(axis=2)
            if (broken := ~finite & rollout.valid).any():
                return f"lane {broken.any(axis=0).argmax()}'s {name}"
        return None

    def batch_of(self, rollout: Rollout) -> Batch:
        if (steps := len(rollout.valid)) != self._batch.steps:
            self._batch = self._allocate(steps)
        batch, masks = self._batch, rollout.action_masks
        self._parts = (  # Kept alive for the batch, which has only their addresses.
            self._observe(batch.observed, rollout.observations),
            self._observe(batch.next_observed, rollout.next_observations),
        )
        batch.masks = None if masks is None else np.ascontiguousarray(masks, bool)
        batch.draws = np.ascontiguousarray(rollout.extras["samples"], np.float32)
        batch.log_probs = np.ascontiguousarray(rollout.extras["log_probs"], np.float32)
        batch.rewards = self._by_column(self._rewards(rollout, batch), np.float64, self._earners)
        for name in ("first", "terminated", "truncated", "valid"):
            setattr(batch, name, self._by_column(getattr(rollout, name), np.bool_))
        if rollout.agents is not None and rollout.next_agents is not None:
            batch.agents = self._by_column(rollout.agents, np.int64)
            batch.next_agents = self._by_column(rollout.next_agents, np.int64)
        batch.used, present = batch.valid, self._inputs.present
        if present is not None:
            batch.used = batch.valid.ravel() & (batch.observed.numbers[:, present] != 0).ravel()
        batch.observed.used = batch.next_observed.used = batch.used
        return batch

    def _observe(self, observed: Observed, observations: Any) -> list[np.ndarray]:
        inputs, rows = self._inputs, self._batch.steps * self._deciders
        if inputs.encoder is None or observed is self._batch.observed:
            observed.numbers = inputs.to_numbers(observations, rows, self._offsets)
        if inputs.encoder is None:
            return []
        parts = list(map(np.ascontiguousarray, inputs.spaces.observation.unpack(observations)))
        observed.sources = sources.table_of(inputs.spaces.observation, parts, self._offsets)
        return parts

    def _allocate(self, steps: int) -> Batch:
        size = steps * self._columns
        check_memory(8 * size * (7 + 2 * self._earners), f"learning from {size:,} samples at once")
        given: dict[str, Any] = {
            name: np.empty(size) for name in ("values", "next_values", "advantages", "returns")
        }
        given |= {name: np.empty(size, np.int64) for name in ("samples", "cut")}
        given |= {"counts": np.zeros(2, np.int64), "scaled_rewards": np.empty(size * self._earners)}
        given |= {"ahead": np.empty((self._columns, self._earners, AHEAD))}
        nothing = dict.fromkeys(Observed.fields) | {"size": size, "columns": self._columns}
        given |= {name: Observed(**nothing) for name in ("observed", "next_observed")}
        given |= {"steps": steps, "columns": self._columns, "earners": self._earners}
        given["sequence_count"] = 0
        unset: dict[str, Any] = dict.fromkeys(Batch.fields)
        return Batch(**unset | given)

    def _by_column(self, array: np.ndarray, dtype: type, each: int = 1) -> np.ndarray:
        """`array` with one row of `each` values for every column: an item gets its agent's."""
        repeats = self._batch.steps * self._columns * each // array.size
        if repeats > 1:
            array = array.reshape(-1, each).repeat(repeats, axis=0)
        return np.ascontiguousarray(array, dtype)

    def _rewards(self, rollout: Rollout, batch: Batch) -> np.ndarray:
        if self._item_rewards is None:
            return rollout.rewards
        numbers = [batch.observed.numbers, batch.next_observed.numbers]
        if self._offsets is not None and self._offsets.any():
            numbers = [each + self._offsets for each in numbers]
        shape, rewards = (len(numbers[0]), self._inputs.items), rollout.rewards.ravel()
        form = self._inputs.spaces.action
        actions = form.flat(rollout.actions, (batch.steps, *self._decider_axes))
        actions = form.nested(actions.reshape(shape[0], *form.shape))
        own = self._item_rewards(*numbers, actions, rewards)
        own = np.array(own, np.float64, order="C")
        if own.shape != shape:
            raise ValueError(f"Items.rewards must give shape {shape}, not {own.shape}")
        own.reshape(rollout.valid.size, -1)[~rollout.valid.ravel()] = 0.0
        if not np.isfinite(own).all() and np.isfinite(rewards).all():
            raise ValueError("Items.rewards gave NaN or infinity")
        return own
