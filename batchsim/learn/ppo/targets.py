"""What a rollout teaches: each sample's advantage, and the return for the critic to predict."""

import numpy as np

from batchsim.compiler.staging import (
    Doubles,
    Int,
    Member,
    Pointer,
    Real,
    Record,
    Value,
    Variable,
    loop,
    minimum,
    when,
    where,
)
from batchsim.compiler.staging.simd import WIDTH, sqrt
from batchsim.learn.nn import normalise
from batchsim.learn.nn.inputs import Reader, read_inputs
from batchsim.learn.nn.network import Network, forward, unit_count
from batchsim.learn.ppo.experience import Batch
from batchsim.learn.rollout.advantages import estimate, estimate_by_turns

_PREDICTED = 256  # Samples in one job.


class Statistics(Record):
    """How rewards add up, and what has been seen. Only real transitions count."""

    gamma: Real
    lam: Real
    normalize_rewards: Int
    normalize_observations: Int
    discounted: Doubles  # Each earner's discounted return so far in its episode.
    return_moments: Doubles
    observation_moments: Doubles
    room: Doubles  # As large as the last.


def most_jobs(batch: Batch) -> int:
    return 2 + 2 * _jobs(batch.steps * batch.columns)


def _jobs(count: Value) -> Value:
    return (count + (_PREDICTED - 1)) // _PREDICTED


def find_targets(
    member: Member, reader: Reader, critic: Network, seen: Statistics, batch: Batch, units: Pointer
) -> None:
    """Fill the second half of `batch`, and add to `seen`. `units` is this thread's room to work."""
    for _ in member.share(1):
        _list_samples(batch)
    count, cut = batch.counts[0], batch.counts[1]
    with when(count > 0):
        for job in member.share(2 + _jobs(count) + _jobs(cut)):
            with when((job == 0) & (seen.normalize_observations != 0)):
                observed = (batch.numbers, batch.samples, count, seen.room)
                normalise.add_observations(seen.observation_moments, reader, *observed)
            with when(job == 1):
                _scale_rewards(seen, batch)
            with when(job > 1):
                _predict(reader, critic, batch, job - 2, units)
        for _ in member.share(1):
            _estimate(seen, batch)
            _standardise(batch)


def _list_samples(batch: Batch) -> None:
    """An item that is absent has the value 0."""
    size, count, cut = batch.steps * batch.columns, Variable(0), Variable(0)
    for sample in loop(size):
        is_used, following = batch.used[sample] != 0, sample + batch.columns
        is_cut = (following >= size) | (batch.truncated[sample] != 0)
        batch.samples[count.value], batch.cut[cut.value] = sample, sample
        count.value += is_used.astype(np.int64)
        cut.value += (is_used & is_cut).astype(np.int64)
        batch.values[sample] = batch.next_values[sample] = 0.0
    batch.counts[0], batch.counts[1] = count.value, cut.value


def _scale_rewards(seen: Statistics, batch: Batch) -> None:
    earners, size = batch.earners, batch.steps * batch.columns * batch.earners
    with when(seen.normalize_rewards == 0):
        for place in loop(size):
            batch.scaled_rewards[place] = batch.rewards[place]
    with when(seen.normalize_rewards != 0):
        sums = normalise.Sums(batch.rewards[batch.samples[0] * earners])
        for earner in loop(earners):
            for step in loop(batch.steps):
                for column in loop(batch.columns):
                    sample = step * batch.columns + column
                    running = seen.discounted + (column * earners + earner)
                    earlier = where(batch.first[sample] != 0, 0.0, seen.gamma * running[0])
                    running[0] = earlier + batch.rewards[sample * earners + earner]
                    with when(batch.used[sample] != 0):
                        sums.add(running[0])
        normalise.merge(seen.return_moments, 1, *sums.moments())
        normalise.scale_rewards(batch.rewards, size, seen.return_moments, batch.scaled_rewards)


def _predict(reader: Reader, network: Network, batch: Batch, job: Value, units: Pointer) -> None:
    """The first jobs find the values of the samples, and the rest the next values of the cut."""
    own_jobs = _jobs(batch.counts[0])
    is_own = job < own_jobs

    def chosen(own: Pointer, following: Pointer) -> Pointer:
        return Pointer.at(where(is_own, own.address, following.address), own.dtype)

    numbers, values = (
        chosen(batch.numbers, batch.next_numbers),
        chosen(batch.values, batch.next_values),
    )
    start = where(is_own, job, job - own_jobs) * _PREDICTED
    stop = minimum(start + _PREDICTED, where(is_own, batch.counts[0], batch.counts[1]))
    for first in loop(start, stop, WIDTH):
        samples, count = chosen(batch.samples, batch.cut) + first, minimum(stop - first, WIDTH)
        read_inputs(reader, numbers, samples, count, units + unit_count(network), units)
        forward(network, units)
        for slot in loop(count):
            values[samples[slot]] = (units + network.outputs_at).scalars()[slot].astype(np.float64)


def _estimate(seen: Statistics, batch: Batch) -> None:
    """Within an episode, a sample's next value is the value in the following row."""
    size = batch.steps * batch.columns
    for sample in loop(size - batch.columns):
        following, is_cut = batch.values[sample + batch.columns], batch.truncated[sample] != 0
        batch.next_values[sample] = where(is_cut, batch.next_values[sample], following)
    given = (batch.scaled_rewards, batch.values, batch.next_values)
    flags, found = (
        (batch.terminated, batch.truncated, batch.valid),
        (batch.advantages, batch.returns),
    )
    with when(batch.agents.address == 0):
        estimate.inline(*given, *flags, size, batch.columns, seen.gamma, seen.lam, *found)
    with when(batch.agents.address != 0):
        turns = (batch.agents, batch.next_agents, batch.steps, batch.columns, batch.earners)
        estimate_by_turns.inline(*given, *flags, *turns, seen.gamma, seen.lam, batch.ahead, *found)


def _standardise(batch: Batch) -> None:
    advantages, samples, count = batch.advantages, batch.samples, batch.counts[0]
    sums = normalise.Sums(advantages[samples[0]])
    for index in loop(count):
        sums.add(advantages[samples[index]])
    _, mean, variance = sums.moments()
    factor = 1 / (sqrt(variance) + 1e-8)
    for index in loop(count):
        advantages[samples[index]] = (advantages[samples[index]] - mean) * factor
