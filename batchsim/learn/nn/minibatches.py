"""Fitting an actor and a critic to any losses, in staged code: epochs of minibatches, with Adam.

A minibatch is cut into shards, whose number depends on its size alone. One network's gradient on
one shard is a job for any thread, and the shards' gradients are added in order. So the weights come
out the same, bit for bit, on any number of threads.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from batchsim.compiler.staging import (
    Doubles,
    Floats,
    Int,
    Ints,
    Kernel,
    Member,
    Pointer,
    Real,
    Record,
    Value,
    Variable,
    constant,
    either,
    loop,
    maximum,
    minimum,
    when,
    where,
)
from batchsim.learn.nn import adam, dense, inputs, noise, normalise
from batchsim.learn.nn.adam import Trainable
from batchsim.learn.nn.heads import Head
from batchsim.learn.nn.inputs import InputReader
from batchsim.learn.nn.simd import WIDTH, before, filled, sqrt, total

# Samples worked on together: enough to pay for the gradient's sums, few enough to stay in cache.
_CHUNK = 128
# Unused tiles after a thread's scratch. The processor fetches several tiles ahead of a loop over
# them, and would otherwise take the next thread's out of its cache.
_GAP = 24
_DIVERGED = 1e4  # No healthy weight comes near this: inputs and targets are of order 1.


class Networks(Record):
    """An actor and a critic that read the same inputs. An update has 2 * `shards` jobs."""

    reader: InputReader
    head: Head
    actor: Trainable
    critic: Trainable
    shards: Int
    squares: Floats  # (jobs, WIDTH): in column 0, the squared norm of a job's slice of gradient.
    measure_count: Int
    measures: Floats  # (jobs, measure_count, WIDTH), summed over the samples visited.
    means: Doubles  # Of each measure, as `finish` leaves them.
    observation_moments: Doubles  # For `finish` to scale the inputs by, or None.
    scratch: Floats  # (threads, scratch_size, WIDTH)
    scratch_size: Int


class Schedule(Record):
    epochs: Int
    minibatch_size: Int  # In samples.
    learning_rate: Real
    max_grad_norm: Real
    key: Int  # Of the random order of samples.
    adam_steps: Ints  # (2,): the count before this update, and after it.


@dataclass
class Tile:
    """What a loss is given: a network's `outputs` for some samples, and their `deltas` to set."""

    outputs: Pointer
    deltas: Pointer
    gradient: Pointer
    """Of the network's weights, for a head that has some of its own."""
    share: Value
    """Each sample's weight in the minibatch's mean loss."""
    _samples: Pointer
    _count: Value
    _spare: Pointer
    _sums: dict[str, Pointer]

    @property
    def used(self) -> Value:
        """Which slots hold a sample. The last tile of a shard may not be full."""
        return before(self._count)

    def only_used(self, values: Value) -> Value:
        return where(self.used, values, 0.0)

    def read(self, table: Pointer, columns: Value | int = 1) -> Pointer:
        """The samples' rows of `table`, as one float32 vector for each column."""
        target, self._spare = self._spare, self._spare + columns
        inputs.read_columns(table, columns, self._samples, self._count, target)
        return target

    def measure(self, **measures: Value) -> None:
        """Count these values towards the means that the update reports."""
        for name, values in measures.items():
            self._sums[name][0] += self.only_used(values)


class Losses(NamedTuple):
    """Staged functions that set a tile's deltas, and the names of what they measure."""

    actor: Callable[[Tile], None]
    critic: Callable[[Tile], None]
    measures: Sequence[str]


def scratch_size(reader: InputReader, head: Head, actor: Trainable) -> int:
    """The vectors that a thread needs. The critic has no more units than the actor.

    A loss may `read` a draw, a mask and two numbers for each sample. `dense.add_gradient` then
    uses the same room.
    """
    tiles = (2 * _CHUNK // WIDTH + _GAP) * dense.unit_count(actor.network)
    return tiles + max(reader.taken + head.parts + head.outputs + 2, _CHUNK)


def scratch_of(networks: Networks, thread: Value) -> Pointer:
    return networks.scratch.vectors(WIDTH) + thread * networks.scratch_size


def predict(
    networks: Networks,
    numbers: Pointer,
    samples: Pointer,
    count: Value,
    values: Pointer,
    scratch: Pointer,
) -> None:
    """Set `values[sample]` to the critic's output, for `count` of the `samples` in `numbers`."""
    network = networks.critic.network
    taken, outputs = scratch + dense.unit_count(network), scratch + network.outputs_at
    for first in loop(0, count, WIDTH):
        own, slots = samples + first, minimum(count - first, WIDTH)
        inputs.forward(networks.reader, numbers, own, slots, taken, scratch)
        dense.forward(network, scratch)
        for slot in loop(slots):
            values[own[slot]] = outputs.scalars()[slot].astype(np.float64)


def fit(
    member: Member,
    networks: Networks,
    schedule: Schedule,
    losses: Losses,
    numbers: Pointer,
    samples: Pointer,
    count: Value,
    scratch: Pointer,
) -> None:
    """Take a step of Adam for each minibatch of each epoch. The `count` `samples` get shuffled."""
    shards = networks.shards
    # Minibatches are of equal size, as near to that asked for as can be.
    minibatches = maximum((count + schedule.minibatch_size // 2) // schedule.minibatch_size, 1)
    for epoch in loop(schedule.epochs):
        steps = schedule.adam_steps[0] + epoch * minibatches
        for _ in member.share(1):
            noise.shuffle(samples, count, noise.branch(schedule.key, steps))
            schedule.adam_steps[1] = steps + minibatches
        for index in loop(minibatches):
            start = index * count // minibatches
            size = (index + 1) * count // minibatches - start
            for job in member.share(2 * shards):
                _find_gradient(networks, losses, job, numbers, samples + start, size, scratch)
            for job in member.share(2 * shards):
                networks.squares[job * WIDTH] = adam.add_shards(*_assigned(networks, job), shards)
            for job in member.share(2 * shards):
                step = (_clip_factor(networks, schedule), schedule.learning_rate, steps + index + 1)
                adam.take_step(*_assigned(networks, job), shards, *step)


def _assigned(networks: Networks, job: Value) -> tuple[Trainable, Value]:
    """A job's network, and its index among that network's jobs. The actor's come first."""
    is_actor = job < networks.shards
    trainable = either(is_actor, networks.actor, networks.critic)
    return trainable, where(is_actor, job, job - networks.shards)


def _find_gradient(
    networks: Networks,
    losses: Losses,
    job: Value,
    numbers: Pointer,
    minibatch: Pointer,
    size: Value,
    scratch: Pointer,
) -> None:
    """Set a job's part of the gradient of the minibatch's mean loss, and add to its measures."""
    (trainable, shard), is_actor = _assigned(networks, job), job < networks.shards
    network, gradient = trainable.network, trainable.gradients + shard * trainable.size * WIDTH
    for place in loop(trainable.size):
        gradient.vectors(WIDTH)[place] = filled(0.0)

    stride, share = dense.unit_count(network), 1 / size.astype(np.float32)
    units, deltas, spare = (scratch + stride * (n * _CHUNK // WIDTH) for n in range(3))
    own_measures = networks.measures.vectors(WIDTH) + job * len(losses.measures)
    sums = {name: own_measures + place for place, name in enumerate(losses.measures)}
    tiles = (size + (WIDTH - 1)) // WIDTH
    start, stop = (minimum(tiles * (shard + n) // networks.shards * WIDTH, size) for n in (0, 1))
    for chunk in loop(start, stop, _CHUNK):
        at = Variable(0)
        for first in loop(chunk, minimum(chunk + _CHUNK, stop), WIDTH):
            samples, count = minibatch + first, minimum(stop - first, WIDTH)
            own_units, own_deltas = units + at.value, deltas + at.value
            inputs.forward(networks.reader, numbers, samples, count, spare, own_units)
            dense.forward(network, own_units)
            ends = (own_units + network.outputs_at, own_deltas + network.outputs_at)
            for applies, loss in ((is_actor, losses.actor), (~is_actor, losses.critic)):
                with when(applies):
                    loss(Tile(*ends, gradient, share, samples, count, spare, sums))
            dense.backward(network, own_units, own_deltas)
            at.value += stride
        dense.add_gradient(network, units, deltas, at.value, spare, gradient)


def _clip_factor(networks: Networks, schedule: Schedule) -> Value:
    """What brings the norm of both networks' gradient together down to `max_grad_norm`."""
    squares = Variable(constant(0.0, np.float32))
    for job in loop(2 * networks.shards):
        squares.value += networks.squares[job * WIDTH]
    return minimum(schedule.max_grad_norm.astype(np.float32) / (sqrt(squares.value) + 1e-6), 1.0)


@Kernel
def finish(networks: Networks, visits: Real) -> Value:
    """Move the measures' sums over so many `visits` into `means`. Gives 0 if training diverged.

    Otherwise it gives 1, and rescales the inputs unless the moments are None. That has to wait
    until after `fit`, since the rollout's probabilities were found with the old scaling.
    """
    sums, count = networks.measures.vectors(WIDTH), networks.measure_count
    is_healthy = Variable(constant(True, bool, WIDTH))
    for measure in loop(count):
        summed = Variable(filled(0.0))
        for place in loop(measure, 2 * networks.shards * count, count):
            summed.value += sums[place]
            sums[place] = 0.0
        is_healthy.value &= abs(summed.value) < np.inf
        networks.means[measure] = total(summed.value.astype(np.float64)) / visits
    for trainable in (networks.actor, networks.critic):
        for place in loop(trainable.size):
            is_healthy.value &= abs(trainable.network.weights.vectors(WIDTH)[place]) < _DIVERGED
    goes_on = (~is_healthy.value).bits() == 0
    with when(goes_on & (networks.observation_moments.address != 0)):
        normalise.set_scaling(networks.reader, networks.observation_moments)
    return goes_on.astype(np.int64)
