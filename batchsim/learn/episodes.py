"""Returns and lengths of episodes, which may span several rollouts."""

import numpy as np

from batchsim.engine.compiler import kernel
from batchsim.learn.rollout import Rollout


class Tally:
    """Each lane's episode so far. A length below 0 marks one whose start was not seen."""

    def __init__(self, lanes: int) -> None:
        self.returns = np.zeros(lanes)
        self.lengths = np.zeros(lanes, np.int64)

    def forget(self, lanes: np.ndarray, first: np.ndarray) -> None:
        """Start afresh in `lanes` (a mask), of which those marked `first` begin an episode."""
        self.returns[lanes] = 0.0
        self.lengths[lanes] = np.where(first[lanes], 0, -(2**62))

    def count(self, rollout: Rollout, steps: int) -> None:
        """Take in the rollout's first `steps` rows, and tell it of the episodes that ended."""
        valid = rollout.valid[:steps]
        ended = rollout.terminated[:steps] | rollout.truncated[:steps]
        ended &= valid
        ends = np.flatnonzero(ended)
        returns, lengths = np.empty(len(ends)), np.empty(len(ends), np.int64)
        _add_up(rollout.rewards, valid, self.returns, self.lengths, ends, returns, lengths)
        if len(ends) and lengths.min() < 0:
            returns, lengths, ends = (array[lengths > 0] for array in (returns, lengths, ends))
        rollout.episode_returns, rollout.episode_lengths = returns, lengths
        rollout.episode_lanes = ends


@kernel(_nrt=False)
def _add_up(
    rewards: np.ndarray,
    valid: np.ndarray,
    running_returns: np.ndarray,
    running_lengths: np.ndarray,
    ends: np.ndarray,
    returns: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """`ends` comes in as the flat indices of the rows that end an episode, and leaves as lanes."""
    steps, lanes = valid.shape
    episode = 0
    for step in range(steps):
        for lane in range(lanes):
            running_returns[lane] += rewards[step, lane]
            running_lengths[lane] += valid[step, lane]
        while episode < len(ends) and ends[episode] < (step + 1) * lanes:
            lane = ends[episode] - step * lanes
            returns[episode], lengths[episode] = running_returns[lane], running_lengths[lane]
            running_returns[lane], running_lengths[lane], ends[episode] = 0.0, 0, lane
            episode += 1
