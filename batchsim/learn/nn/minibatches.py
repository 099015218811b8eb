"""Fitting an actor and a critic to any losses, in staged code: epochs of minibatches, with Adam.

A minibatch is cut into shards, whose number depends on its size alone. One network's gradient on
one shard is a job for any thread, and the shards' gradients are added in order. So the weights come
out the same, bit for bit, on any number of threads.

A recurrent network's minibatches are made of *sequences*: pieces of a column of samples, each named
by its first sample. To any other network, each sample is a sequence of one step.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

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
    call_address,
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
from batchsim.learn.nn.encoder.passes import Observed
from batchsim.learn.nn.heads import Head
from batchsim.learn.nn.inputs import InputReader
from batchsim.learn.nn.simd import WIDTH, before, filled, sqrt, total

# Samples worked on together: enough to pay for the gradient's sums, few enough to stay in cache.
CHUNK = 128
# Unused tiles after a thread's scratch. The processor fetches several tiles ahead of a loop over
# them, and would otherwise take the next thread's out of its cache.
_GAP = 24
_DIVERGED = 1e4  # No healthy weight comes near this: inputs and targets are of order 1.


class Passes(Record):
    """How the networks' encoders are called. The first five are encoder/passes.py's, or 0."""

    forward: Int
    remember: Int
    backward: Int
    give_outputs: Int
    take_deltas: Int
    workspaces: Ints  # The address of each thread's Workspace.
    samples: Ints  # (threads, slots): for `forward` to list.
    slots: Int
    group: Int  # The sequences that are worked on together.
    granule: Int  # A shard has a multiple of so many.
    steps: Int  # In a sequence.


class Networks(Record):
    """An actor and a critic that read the same inputs. An update has 2 * `shards` jobs."""

    reader: InputReader
    head: Head
    passes: Passes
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
    minibatch_size: Int  # In sequences.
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
    tiles = (2 * CHUNK // WIDTH + _GAP) * dense.unit_count(actor.network)
    return tiles + max(reader.taken + head.parts + head.outputs + 2, CHUNK)


class Scratch(NamedTuple):
    """A thread's own memory."""

    vectors: Pointer
    workspace: Value  # Its address.
    samples: Pointer


def scratch_of(networks: Networks, thread: Value) -> Scratch:
    passes, vectors = networks.passes, networks.scratch.vectors(WIDTH)
    samples = passes.samples + thread * passes.slots
    return Scratch(vectors + thread * networks.scratch_size, passes.workspaces[thread], samples)


class Group:
    """`count` sequences of so many `steps`, taken through any encoder. It lists those used."""

    def __init__(
        self,
        networks: Networks,
        trainable: Trainable,
        observed: Observed,
        sequences: tuple[Pointer, Value, Value],
        scratch: Scratch,
    ) -> None:
        self._reader, self._numbers = networks.reader, observed.numbers
        self._own, self._passes = (trainable.encoder.address, scratch.workspace), networks.passes
        self.network, (starts, count, _) = trainable.network, sequences
        listed, given = Variable(count), (observed.address, *sequences, scratch.samples)
        with when(is_encoded := self.network.is_encoded != 0):
            listed.value = call_address(self._passes.forward, *self._own, *given)
        self.samples = Pointer.either(is_encoded, scratch.samples, starts)
        self.count = listed.value

    def call(self, name: str, *arguments: Any) -> None:
        """One of the `Passes`, if there is an encoder."""
        with when(self.network.is_encoded != 0):
            call_address(getattr(self._passes, name), *self._own, *arguments)

    def forward(self, first: Value, count: Value, spare: Pointer, units: Pointer) -> None:
        """Compute a tile for `count` samples, from the `first` on."""
        self.call("give_outputs", first, count, units)
        with when(self.network.is_encoded == 0):
            inputs.forward(self._reader, self._numbers, self.samples + first, count, spare, units)
        dense.forward(self.network, units)

    def predict(self, values: Pointer, scratch: Scratch) -> None:
        """Set `values[sample]` to the network's first output."""
        units = scratch.vectors
        spare, outputs = units + dense.unit_count(self.network), units + self.network.outputs_at
        for first in loop(0, self.count, WIDTH):
            count = minimum(self.count - first, WIDTH)
            self.forward(first, count, spare, units)
            for slot in loop(count):
                values[self.samples[first + slot]] = outputs.scalars()[slot].astype(np.float64)


def fit(
    member: Member,
    networks: Networks,
    schedule: Schedule,
    losses: Losses,
    observed: Observed,
    sequences: Pointer,
    count: Value,
    samples: Value,
    scratch: Scratch,
) -> None:
    """Take a step of Adam for each minibatch of each epoch.

    The `count` `sequences`, which get shuffled, hold so many `samples` that are used.
    """
    shards, each = networks.shards, samples.astype(np.float32) / count.astype(np.float32)
    # Minibatches are of equal size, as near to that asked for as can be.
    minibatches = maximum((count + schedule.minibatch_size // 2) // schedule.minibatch_size, 1)
    for epoch in loop(schedule.epochs):
        steps = schedule.adam_steps[0] + epoch * minibatches
        for _ in member.share(1):
            noise.shuffle(sequences, count, noise.branch(schedule.key, steps))
            schedule.adam_steps[1] = steps + minibatches
        for index in loop(minibatches):
            start = index * count // minibatches
            size = (index + 1) * count // minibatches - start
            minibatch = (sequences + start, size, 1 / (size.astype(np.float32) * each))
            for job in member.share(2 * shards):
                _find_gradient(networks, losses, job, observed, *minibatch, scratch)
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
    observed: Observed,
    minibatch: Pointer,
    size: Value,
    share: Value,
    scratch: Scratch,
) -> None:
    """Set a job's part of the gradient of the minibatch's mean loss, and add to its measures."""
    (trainable, shard), is_actor = _assigned(networks, job), job < networks.shards
    network, gradient, passes = trainable.network, adam.clear(trainable, shard), networks.passes
    stride = dense.unit_count(network)
    units, deltas, spare = (scratch.vectors + stride * (n * CHUNK // WIDTH) for n in range(3))
    own_measures = networks.measures.vectors(WIDTH) + job * len(losses.measures)
    sums = {name: own_measures + place for place, name in enumerate(losses.measures)}

    def learn_from(group: Group, first: Value, at: Value) -> None:
        count, own_units, own_deltas = minimum(group.count - first, WIDTH), units + at, deltas + at
        group.forward(first, count, spare, own_units)
        ends = (own_units + network.outputs_at, own_deltas + network.outputs_at)
        for applies, loss in ((is_actor, losses.actor), (~is_actor, losses.critic)):
            with when(applies):
                loss(Tile(*ends, gradient, share, group.samples + first, count, spare, sums))
        dense.backward(network, own_units, own_deltas)
        group.call("take_deltas", first, count, own_deltas)

    granules = (size + passes.granule - 1) // passes.granule
    start, stop = (
        minimum(granules * (shard + n) // networks.shards * passes.granule, size) for n in (0, 1)
    )
    for begin in loop(start, stop, passes.group):
        sequences = (minibatch + begin, minimum(stop - begin, passes.group), passes.steps)
        group = Group(networks, trainable, observed, sequences, scratch)
        for chunk in loop(0, group.count, CHUNK):
            at = Variable(0)
            for first in loop(chunk, minimum(chunk + CHUNK, group.count), WIDTH):
                learn_from(group, first, at.value)
                at.value += stride
            dense.add_gradient(network, units, deltas, at.value, spare, gradient)
        group.call("backward", gradient, adam.marks_of(trainable, shard))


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
        for place in loop(trainable.eager):
            is_healthy.value &= abs(trainable.network.weights.vectors(WIDTH)[place]) < _DIVERGED
    goes_on = (~is_healthy.value).bits() == 0
    with when(goes_on & (networks.observation_moments.address != 0)):
        normalise.set_scaling(networks.reader, networks.observation_moments)
    return goes_on.astype(np.int64)
