"""Running statistics of the rollouts learnt from, which normalise observations and rewards."""

import numpy as np

from batchsim.compiler.staging import (
    Doubles,
    Int,
    Pointer,
    Real,
    Record,
    Value,
    Variable,
    constant,
    loop,
    maximum,
    minimum,
    when,
    where,
)
from batchsim.learn.batches.batch import Batch
from batchsim.learn.nn import normalise
from batchsim.learn.nn.inputs import InputReader
from batchsim.learn.nn.normalise import MEAN, VARIANCE
from batchsim.learn.nn.simd import clip, sqrt

_SHORTEST, _LONGEST = range(2)
# Standard deviations. A mean reward is subtracted in part from here, and whole at twice.
_FAR = 3.0


class RunningStatistics(Record):
    """Only real transitions count. Moments are as in normalise.py."""

    gamma: Real
    normalize_rewards: Int
    normalize_observations: Int
    discounted: Doubles  # For each reward of a row: the discounted return so far in its episode.
    ages: Doubles  # Likewise: the steps so far in its episode.
    lengths_seen: Doubles  # Of the shortest episode that terminated, and of the longest of all.
    reward_moments: Doubles
    return_moments: Doubles
    observation_moments: Doubles
    scratch: Doubles  # As large as `observation_moments`.
    scales_first: Int  # 1 if this batch is to set the scaling before the update, not only after.

    @classmethod
    def empty(
        cls,
        reader: InputReader,
        rewards: int,
        gamma: float,
        of_observations: bool,
        of_rewards: bool,
    ) -> "RunningStatistics":
        """For batches with so many `rewards` in a row. The flags say what is to be normalised."""
        return cls(
            gamma=gamma,
            normalize_rewards=of_rewards,
            normalize_observations=of_observations,
            discounted=np.zeros(rewards),
            ages=np.zeros(rewards),
            lengths_seen=np.array([2.0**62, 0.0]),
            reward_moments=np.zeros((3, 1)),
            return_moments=np.zeros((3, 1)),
            observation_moments=np.zeros((3, reader.taken)),
            scratch=np.zeros((3, reader.taken)),
            scales_first=False,
        )

    def state(self) -> dict[str, list[np.ndarray]]:
        """The arrays that a checkpoint keeps."""
        moments = ("observation_moments", "return_moments", "reward_moments")
        names = (*moments, "discounted", "ages", "lengths_seen")
        return {name: [getattr(self, name)] for name in names}


def add_observations(seen: RunningStatistics, reader: InputReader, batch: Batch) -> None:
    """Staged: count the observations of the batch's listed samples."""
    with when((seen.normalize_observations != 0) & (reader.taken > 0)):
        observed = (batch.observed.numbers, batch.samples, batch.counts[0], seen.scratch)
        normalise.add_observations(seen.observation_moments, reader, *observed)


def scale_first(seen: RunningStatistics, reader: InputReader, batch: Batch) -> None:
    """Staged: if it `scales_first`, count the observations now, and set the scaling."""
    with when((seen.scales_first != 0) & (batch.counts[0] > 0)):
        add_observations(seen, reader, batch)
        normalise.set_scaling(reader, seen.observation_moments)


def scale_rewards(seen: RunningStatistics, batch: Batch) -> None:
    """Staged: count the batch's discounted returns, then fill its `scaled_rewards`."""
    earners, size = batch.earners, batch.steps * batch.columns * batch.earners
    rewards, centre = batch.scaled_rewards, Variable(constant(0.0, float))
    with when((seen.normalize_rewards != 0) & _is_length_fixed(seen)):
        centre.value = _centre(seen, batch)
    for place in loop(size):
        rewards[place] = batch.rewards[place] - centre.value
    with when(seen.normalize_rewards != 0):
        sums = normalise.Sums(rewards[batch.samples[0] * earners])
        for earner in loop(earners):
            for step in loop(batch.steps):
                for column in loop(batch.columns):
                    sample = step * batch.columns + column
                    running = seen.discounted + (column * earners + earner)
                    earlier = where(batch.first[sample] != 0, 0.0, seen.gamma * running[0])
                    running[0] = earlier + rewards[sample * earners + earner]
                    with when(batch.used[sample] != 0):
                        sums.add(running[0])
        normalise.merge(seen.return_moments, 1, *sums.moments())
        normalise.scale_rewards(rewards, size, seen.return_moments)


def _is_length_fixed(seen: RunningStatistics) -> Value:
    """Whether no episode has yet outlasted one that terminated."""
    return seen.lengths_seen[_LONGEST] <= seen.lengths_seen[_SHORTEST]


def _mean_if_far(moments: Pointer) -> Value:
    mean, variance = moments[MEAN], moments[VARIANCE]
    share = clip(abs(mean) / (_FAR * sqrt(variance)) - 1.0, 0.0, 1.0)
    return where(variance > 0.0, share * mean, 0.0)


def _centre(seen: RunningStatistics, batch: Batch) -> Value:
    """Count the batch's rewards and lengths, and give what is to be subtracted from each reward.

    An offset that is large beside the rewards' spread would drown them. It may be subtracted only
    while episodes have one length, since otherwise it is a reason to end them sooner or later.
    """
    earners, before = batch.earners, _mean_if_far(seen.reward_moments)
    sums = normalise.Sums(batch.rewards[batch.samples[0] * earners])
    shortest, longest = (Variable(seen.lengths_seen[each]) for each in (_SHORTEST, _LONGEST))
    for row in loop(0, batch.steps * batch.columns, batch.columns):
        for column in loop(batch.columns):
            sample = row + column
            for earner in loop(earners):
                age = seen.ages + (column * earners + earner)
                age[0] = where(batch.first[sample] != 0, 0.0, age[0]) + 1.0
                with when(batch.used[sample] != 0):
                    longest.value = maximum(longest.value, age[0])
                    with when(batch.terminated[sample] != 0):
                        shortest.value = minimum(shortest.value, age[0])
                    sums.add(batch.rewards[sample * earners + earner])
    seen.lengths_seen[_SHORTEST], seen.lengths_seen[_LONGEST] = shortest.value, longest.value
    normalise.merge(seen.reward_moments, 1, *sums.moments())
    centre = where(_is_length_fixed(seen), _mean_if_far(seen.reward_moments), 0.0)
    # Where the centre jumps, the returns so far were of another size.
    with when(abs(centre - before) > _FAR * sqrt(seen.reward_moments[VARIANCE])):
        for moment in range(3):
            seen.return_moments[moment] = 0.0
        for place in loop(batch.columns * earners):
            seen.discounted[place] = 0.0
    return centre
