"""PPO's update, compiled: targets, then epochs of minibatches, each one step of Adam.

A minibatch is cut into shards, whose number depends on its size alone. One network's gradient on
one shard is a job for any thread, and the shards' gradients are added in order. So the weights come
out the same, bit for bit, on any number of threads.
"""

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
    Team,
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
from batchsim.compiler.staging.simd import WIDTH, filled, sqrt, total
from batchsim.learn.nn import adam, noise, normalise
from batchsim.learn.nn.adam import Trained
from batchsim.learn.nn.distribution import Head
from batchsim.learn.nn.inputs import Reader, read_inputs
from batchsim.learn.nn.network import add_gradient, backward, forward, unit_count
from batchsim.learn.ppo.experience import Batch
from batchsim.learn.ppo.losses import (
    MEASURES,
    Objective,
    Tile,
    policy_loss,
    spare_vectors,
    value_loss,
)
from batchsim.learn.ppo.targets import Statistics, find_targets

# Samples worked on together: enough to pay for the gradient's sums, few enough to stay in cache.
_CHUNK = 256
_DIVERGED = 1e4  # No healthy weight comes near this: inputs and targets are of order 1.


class Model(Record):
    """Both networks, and room to work."""

    reader: Reader
    head: Head
    actor: Trained
    critic: Trained
    objective: Objective
    shards: Int
    squares: Floats  # (jobs, WIDTH): of each slice of the gradient, in the first column.
    measures: Floats  # (jobs, len(MEASURES), WIDTH), summed over the samples visited.
    scratch: Floats  # (threads, room, WIDTH)
    room: Int


class Schedule(Record):
    epochs: Int
    minibatch_size: Int  # In samples.
    learning_rate: Real
    max_grad_norm: Real
    key: Int
    adam_steps: Ints  # (2,): the count before this update, and after it.


def room_for(reader: Reader, head: Head, actor: Trained) -> int:
    """The vectors that a thread needs. The critic has no more units than the actor."""
    tiles = 2 * _CHUNK // WIDTH * unit_count(actor.network)
    return tiles + reader.taken + spare_vectors(head)


@Kernel
def learn(
    team: Team, thread: Int, model: Model, seen: Statistics, batch: Batch, plan: Schedule
) -> None:
    member, scratch = Member(team, thread), model.scratch.vectors(WIDTH) + thread * model.room
    find_targets(member, model.reader, model.critic.network, seen, batch, scratch)
    with when(batch.counts[0] > 0):
        _run_epochs(member, model, batch, plan, scratch)


def _run_epochs(
    member: Member, model: Model, batch: Batch, plan: Schedule, scratch: Pointer
) -> None:
    shards, count = model.shards, batch.counts[0]
    # They are of equal size, as near to that asked for as can be.
    minibatches = maximum((count + plan.minibatch_size // 2) // plan.minibatch_size, 1)
    for epoch in loop(plan.epochs):
        steps = plan.adam_steps[0] + epoch * minibatches
        for _ in member.share(1):
            noise.shuffle(batch.samples, count, noise.branch(plan.key, steps))
            plan.adam_steps[1] = steps + minibatches
        for index in loop(minibatches):
            start = index * count // minibatches
            size = (index + 1) * count // minibatches - start
            for job in member.share(2 * shards):
                _find_gradient(model, batch, job, batch.samples + start, size, scratch)
            for job in member.share(2 * shards):
                model.squares[job * WIDTH] = adam.add_shards(*_assigned(model, job), shards)
            for job in member.share(2 * shards):
                step = (_shrink(model, plan), plan.learning_rate, steps + index + 1)
                adam.take_step(*_assigned(model, job), shards, *step)


def _assigned(model: Model, job: Value) -> tuple[Trained, Value]:
    """A job's network, and its shard or slice. The first half of the jobs are the actor's."""
    is_actor = job < model.shards
    return either(is_actor, model.actor, model.critic), where(is_actor, job, job - model.shards)


def _find_gradient(
    model: Model, batch: Batch, job: Value, minibatch: Pointer, size: Value, units: Pointer
) -> None:
    """Set a job's part of the gradient of the minibatch's mean loss, and add to its measures."""
    (trained, shard), is_actor = _assigned(model, job), job < model.shards
    network, gradient = trained.network, trained.gradients + shard * trained.size * WIDTH
    for place in loop(trained.size):
        gradient.vectors(WIDTH)[place] = filled(0.0)

    stride, share = unit_count(network), 1 / size.astype(np.float32)
    deltas = units + stride * (_CHUNK // WIDTH)
    taken = deltas + stride * (_CHUNK // WIDTH)
    measures = model.measures.vectors(WIDTH) + job * len(MEASURES)
    tiles = (size + (WIDTH - 1)) // WIDTH
    start, stop = (minimum(tiles * (shard + n) // model.shards * WIDTH, size) for n in (0, 1))
    for chunk in loop(start, stop, _CHUNK):
        at = Variable(0)
        for first in loop(chunk, minimum(chunk + _CHUNK, stop), WIDTH):
            samples, count = minibatch + first, minimum(stop - first, WIDTH)
            own_units, own_deltas = units + at.value, deltas + at.value
            read_inputs(model.reader, batch.numbers, samples, count, taken, own_units)
            forward(network, own_units)
            ends = (own_units + network.outputs_at, own_deltas + network.outputs_at)
            with when(is_actor):
                tile = Tile(samples, count, share, taken, measures)
                policy_loss(model.head, model.objective, batch, tile, *ends, gradient)
            with when(~is_actor):
                value_loss(
                    model.objective, batch, Tile(samples, count, share, taken, measures), *ends
                )
            backward(network, own_units, own_deltas)
            at.value += stride
        add_gradient(network, units, deltas, at.value, stride, gradient)


def _shrink(model: Model, plan: Schedule) -> Value:
    """The factor that clips the norm of both networks' gradient together."""
    squares = Variable(constant(0.0, np.float32))
    for job in loop(2 * model.shards):
        squares.value += model.squares[job * WIDTH]
    return minimum(plan.max_grad_norm.astype(np.float32) / (sqrt(squares.value) + 1e-6), 1.0)


@Kernel
def conclude(model: Model, means: Doubles, visits: Real, observation_moments: Doubles) -> Value:
    """Move the measures' sums into `means`, and rescale the inputs unless the moments are None.

    Gives 0 instead if training has diverged.
    """
    sums, is_healthy = model.measures.vectors(WIDTH), Variable(constant(True, bool, WIDTH))
    for measure in loop(len(MEASURES)):
        summed = Variable(filled(0.0))
        for place in loop(measure, 2 * model.shards * len(MEASURES), len(MEASURES)):
            summed.value += sums[place]
            sums[place] = 0.0
        is_healthy.value &= abs(summed.value) < np.inf
        means[measure] = total(summed.value.astype(np.float64)) / visits
    for trained in (model.actor, model.critic):
        for place in loop(trained.size):
            is_healthy.value &= abs(trained.network.weights.vectors(WIDTH)[place]) < _DIVERGED
    goes_on = (~is_healthy.value).bits() == 0
    # Only now: the probabilities in the rollout were found with the old scaling.
    with when(goes_on & (observation_moments.address != 0)):
        normalise.set_scaling(model.reader, observation_moments)
    return goes_on.astype(np.int64)
