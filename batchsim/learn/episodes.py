"""Returns and lengths of episodes, which may span several rollouts."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from batchsim.engine.compiler import inlined, kernel
from batchsim.learn.rollout import Rollout

_UNSEEN = -(2**62)
_GROUP = 64  # Lanes whose ends fit in one word.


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
        room = np.count_nonzero(flags[0]) + np.count_nonzero(flags[1])
        found = (np.empty(room), np.empty(room, np.int64), np.empty(room, np.int64))
        count = _add_up(rollout.rewards, *flags, self.returns, self.lengths, *found)
        returns, lengths, lanes = (array[:count] for array in found)
        rollout.episode_returns, rollout.episode_lengths = returns, lengths
        rollout.episode_lanes = lanes


@kernel(_nrt=False)
def _add_up(
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    valid: np.ndarray,
    running_returns: np.ndarray,
    running_lengths: np.ndarray,
    returns: np.ndarray,
    lengths: np.ndarray,
    lanes: np.ndarray,
) -> int:
    """Returns how many episodes it listed."""
    count = 0
    for step in range(len(valid)):
        for lane in range(len(running_returns)):
            running_returns[lane] += rewards[step, lane]
            running_lengths[lane] += valid[step, lane]
        for start in range(0, len(running_returns), _GROUP):
            ends = _bits(terminated[step], start) | _bits(truncated[step], start)
            ends &= _bits(valid[step], start)
            while ends:
                lane = np.uint64(start) + trailing_zeros(ends)
                ends &= ends - np.uint64(1)
                returns[count], lengths[count] = running_returns[lane], running_lengths[lane]
                lanes[count] = lane
                count += running_lengths[lane] > 0
                running_returns[lane], running_lengths[lane] = 0.0, 0
    return count


@inlined
def _bits(flags: np.ndarray, start: int) -> np.uint64:
    """Up to 64 flags as one word. Testing them one by one would mispredict a branch at each end."""
    if start + _GROUP <= len(flags):
        return _packed(flags, start)
    word = np.uint64(0)
    for place in range(len(flags) - start):
        word |= np.uint64(flags[start + place]) << np.uint64(place)
    return word


@intrinsic
def _packed(_: Any, flags: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(flags)(context, builder, args[0]).data
        group = ir.VectorType(ir.IntType(8), _GROUP)
        address = builder.bitcast(builder.gep(data, [args[1]]), group.as_pointer())
        are_set = builder.icmp_unsigned("!=", builder.load(address, align=1), group(None))
        return builder.bitcast(are_set, ir.IntType(_GROUP))

    return types.uint64(flags, types.intp), generate
