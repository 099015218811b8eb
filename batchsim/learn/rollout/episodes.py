"""Returns and lengths of episodes, which may span several rollouts."""

import numpy as np

from batchsim.compiler.staging import (
    Bytes,
    Doubles,
    Int,
    Ints,
    Kernel,
    Record,
    Value,
    Variable,
    constant,
    in_vectors,
    loop,
    set_bits,
    where,
)
from batchsim.engine.kernel.calling import GRANULE
from batchsim.learn.rollout.record import RolloutBuffer
from batchsim.learn.rollout.spec import REWARD, TERMINATED, TRUNCATED, VALID

_UNSEEN = -(2**62)
_GROUP = 64  # Lanes whose ends fit in one word.
_PLACE, _LENGTH, _RETURNS = range(3)  # An EpisodeLog's entry. A place is row * lanes + lane.
_EACH = slice(_RETURNS, None)  # Each agent's return.


class EpisodeTotals:
    """Each lane's episode so far. A length below 0 marks one whose start was not seen."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.returns = np.zeros(shape)
        self.lengths = np.zeros(shape[0], np.int64)

    def forget(self, lanes: np.ndarray, first: np.ndarray) -> None:
        """Start afresh in `lanes` (a mask), of which those marked `first` begin an episode."""
        self.returns[lanes] = 0.0
        self.lengths[lanes] = np.where(first[lanes], 0, _UNSEEN)


class EpisodeLog(Record):
    """The episodes that end in one rollout, as `add_row` finds them.

    There is room for an entry at each step of each lane, so that threads can log their lanes in
    any order. A range of lanes fills its room from the start, and notes in `counts` how far.
    """

    steps: Int
    lanes: Int
    agents: Int
    granules: Int
    rewards: Doubles  # The rollout's, as are the flags.
    terminated: Bytes
    truncated: Bytes
    valid: Bytes
    returns: Doubles  # The EpisodeTotals', as are the lengths.
    lengths: Ints
    entries: Doubles  # (T * B, 2 + A)
    counts: Ints  # (T, granules)

    @classmethod
    def of(cls, buffer: RolloutBuffer, totals: EpisodeTotals) -> "EpisodeLog":
        steps, lanes = buffer.steps, len(totals.lengths)
        agents, granules = totals.returns.size // lanes, -(-lanes // GRANULE)
        return cls(
            steps=steps,
            lanes=lanes,
            agents=agents,
            granules=granules,
            rewards=buffer.after[REWARD],
            terminated=buffer.after[TERMINATED].view(np.uint8),
            truncated=buffer.after[TRUNCATED].view(np.uint8),
            valid=buffer.before[VALID].view(np.uint8),
            returns=totals.returns,
            lengths=totals.lengths,
            entries=np.empty((steps * lanes, _RETURNS + agents)),
            counts=np.zeros((steps, granules), np.int64),
        )

    def count(self, buffer: RolloutBuffer, steps: int) -> None:
        """Log the first `steps` rows of a buffer that no Recorder has filled, then `report`."""
        _add_rows(self, steps)
        self.report(buffer)

    def report(self, buffer: RolloutBuffer) -> None:
        """Set `buffer.episodes` to those logged, in the order of steps and lanes."""
        found = self.entries[: _compact(self)]
        buffer.last_steps = found[:, _PLACE].astype(np.int64)
        buffer.episodes = {
            "episode_lanes": buffer.last_steps % len(self.lengths),
            "episode_lengths": found[:, _LENGTH].astype(np.int64),
            "episode_returns": found[:, _RETURNS if self.returns.ndim == 1 else _EACH].copy(),
        }


def add_row(log: EpisodeLog, row: Value, start: Value, stop: Value) -> None:
    """Staged: add a step of some lanes to the log and the totals.

    `start` is a multiple of GRANULE.
    """
    agents, before, returns, lengths = log.agents, row * log.lanes, log.returns, log.lengths
    for at in in_vectors(start * agents, stop * agents, 8):
        at(returns)[0] += at(log.rewards + before * agents)[0]
    for at in in_vectors(start, stop, 8):
        at(lengths)[0] += at(log.valid + before)[0].astype(np.int64)

    count = Variable(0)
    for group in loop(start, stop, _GROUP):
        # Testing the flags one by one would mispredict a branch at each end.
        terminated, truncated, valid = (
            ((flags + before + group).vectors(_GROUP)[0] != 0).bits()
            for flags in (log.terminated, log.truncated, log.valid)
        )
        inside = where(stop - group < _GROUP, (constant(1, np.int64) << stop - group) - 1, -1)
        for place in set_bits((terminated | truncated) & valid & inside):
            lane = group + place
            entry = log.entries + (before + start + count.value) * (_RETURNS + agents)
            entry[_PLACE] = (before + lane).astype(float)
            entry[_LENGTH] = lengths[lane].astype(float)
            for agent in loop(agents):
                entry[_RETURNS + agent] = returns[lane * agents + agent]
                returns[lane * agents + agent] = 0.0
            count.value += (lengths[lane] > 0).astype(np.int64)
            lengths[lane] = 0
    log.counts[row * log.granules + start // GRANULE] = count.value


@Kernel
def _add_rows(log: EpisodeLog, steps: Int) -> None:
    for row in loop(steps):
        add_row(log, row, constant(0, np.int64), log.lanes)


@Kernel
def _compact(log: EpisodeLog) -> Value:
    """Move the entries to the start, and count them."""
    width, done = _RETURNS + log.agents, Variable(0)
    for row in loop(log.steps):
        for granule in loop(log.granules):
            first = (row * log.lanes + granule * GRANULE) * width
            for index in loop(first, first + log.counts[row * log.granules + granule] * width):
                log.entries[done.value] = log.entries[index]
                done.value += 1
    return done.value // width
