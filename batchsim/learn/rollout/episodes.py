"""Returns and lengths of episodes, which may span several rollouts."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from batchsim.jit.compiler import inlined, kernel, primitive
from batchsim.learn.rollout.record import Rollout

_UNSEEN = -(2**62)
_GROUP = 64  # Lanes whose ends fit in one word.


class Episodes(NamedTuple):
    returns: np.ndarray
    lengths: np.ndarray
    lanes: np.ndarray


def room_for(episodes: int) -> Episodes:
    return Episodes(np.empty(episodes), np.empty(episodes, np.int64), np.empty(episodes, np.int64))


def report(rollout: Rollout, episodes: Iterable[np.ndarray]) -> None:
    rollout.episode_returns, rollout.episode_lengths, rollout.episode_lanes = episodes


class Tally:
    """Each lane's episode so far. A length below 0 marks one whose start was not seen."""

    def __init__(self, lanes: int) -> None:
        self.returns = np.zeros(lanes)
        self.lengths = np.zeros(lanes, np.int64)

    def forget(self, lanes: np.ndarray, first: np.ndarray) -> None:
        """Start afresh in `lanes` (a mask), of which those marked `first` begin an episode."""
        self.returns[lanes] = 0.0
        self.lengths[lanes] = np.where(first[lanes], 0, _UNSEEN)

    def count(self, rollout: Rollout, steps: int) -> None:
        """Take in the rollout's first `steps` rows, and tell it of the episodes that ended."""
        flags = (rollout.terminated[:steps], rollout.truncated[:steps], rollout.valid[:steps])
        episodes = room_for(int(np.count_nonzero(flags[0]) + np.count_nonzero(flags[1])))
        count = _add_rows(rollout.rewards, *flags, self.returns, self.lengths, episodes)
        report(rollout, (column[:count] for column in episodes))


@kernel(_nrt=False)
def _add_rows(
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    valid: np.ndarray,
    returns: np.ndarray,
    lengths: np.ndarray,
    episodes: Episodes,
) -> int:
    count = 0
    for row in range(len(valid)):
        outcome = (rewards[row], terminated[row], truncated[row], valid[row])
        count = add_row(*outcome, returns, lengths, 0, len(returns), episodes, count)
    return count


@inlined(_nrt=False)
def add_row(
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    valid: np.ndarray,
    returns: np.ndarray,
    lengths: np.ndarray,
    start: int,
    stop: int,
    episodes: Episodes,
    count: int,
) -> int:
    """Add a step of some lanes to a Tally's arrays.

    Lists the episodes that end from place `count` on, and returns the next free place.
    """
    for lane in range(np.uint64(start), np.uint64(stop)):
        returns[lane] += rewards[lane]
        lengths[lane] += valid[lane]
    for group in range(start, stop, _GROUP):
        ends = _bits(terminated, group, stop) | _bits(truncated, group, stop)
        ends &= _bits(valid, group, stop)
        while ends:
            lane, place = np.uint64(group) + _lowest_bit(ends), np.uint64(count)
            ends &= ends - np.uint64(1)
            episodes.returns[place], episodes.lengths[place] = returns[lane], lengths[lane]
            episodes.lanes[place] = lane
            count += lengths[lane] > 0
            returns[lane], lengths[lane] = 0.0, 0
    return count


@inlined
def _bits(flags: np.ndarray, start: int, stop: int) -> np.uint64:
    """Up to 64 flags as one word. Testing them one by one would mispredict a branch at each end."""
    if start + _GROUP <= stop:
        return _packed(flags, start)
    word = np.uint64(0)
    for place in range(stop - start):
        word |= np.uint64(flags[start + place]) << np.uint64(place)
    return word


@primitive(
    lambda flags, start: np.packbits(flags[start:][:_GROUP], bitorder="little").view("<u8")[0]
)
def _packed(_: Any, flags: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(flags)(context, builder, args[0]).data
        group = ir.VectorType(ir.IntType(8), _GROUP)
        address = builder.bitcast(builder.gep(data, [args[1]]), group.as_pointer())
        are_set = builder.icmp_unsigned("!=", builder.load(address, align=1), group(None))
        return builder.bitcast(are_set, ir.IntType(_GROUP))

    return types.uint64(flags, types.intp), generate


@primitive(lambda word: np.uint64((int(word) & -int(word)).bit_length() - 1))
def _lowest_bit(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(1))

    return types.uint64(types.uint64), generate
