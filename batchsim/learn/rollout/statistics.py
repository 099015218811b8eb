"""Running statistics of the rollouts learnt from, which normalise observations and rewards."""

import numpy as np

from batchsim.compiler.staging import Doubles, Int, Real, Record, loop, when, where
from batchsim.learn.nn import normalise
from batchsim.learn.nn.inputs import InputReader
from batchsim.learn.rollout.batch import Batch


class RunningStatistics(Record):
    """Only real transitions count. Moments are as in normalise.py."""

    gamma: Real
    normalize_rewards: Int
    normalize_observations: Int
    discounted: Doubles  # For each reward of a row: the discounted return so far in its episode.
    return_moments: Doubles
    observation_moments: Doubles
    scratch: Doubles  # As large as `observation_moments`.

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
            return_moments=np.zeros((3, 1)),
            observation_moments=np.zeros((3, reader.taken)),
            scratch=np.zeros((3, reader.taken)),
        )

    def state(self) -> dict[str, list[np.ndarray]]:
        """The arrays that a checkpoint keeps."""
        names = ("observation_moments", "return_moments", "discounted")
        return {name: [getattr(self, name)] for name in names}


def add_observations(seen: RunningStatistics, reader: InputReader, batch: Batch) -> None:
    """Staged: count the observations of the batch's listed samples."""
    with when(seen.normalize_observations != 0):
        observed = (batch.numbers, batch.samples, batch.counts[0], seen.scratch)
        normalise.add_observations(seen.observation_moments, reader, *observed)


def scale_rewards(seen: RunningStatistics, batch: Batch) -> None:
    """Staged: count the batch's discounted returns, then fill its `scaled_rewards`."""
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
