"""Large outputs reuse memory, but never any that the caller can still see."""

import numpy as np
import pytest

import batchsim

LANES = 300_000  # Their observations take over 4 MiB.


@pytest.mark.parametrize("keep", [lambda a: a, lambda a: a[5:9].T, memoryview, np.from_dlpack])
@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_whatever_is_kept_of_an_array_stays_as_it_was(keep, mode):
    env, actions = batchsim.make("CartPole-v1", LANES, autoreset_mode=mode), np.ones(LANES, int)
    kept = keep(env.reset(seed=0)[0])
    before = np.array(kept)
    for _ in range(4):
        env.step(actions)
    np.testing.assert_array_equal(kept, before)


def test_the_memory_of_a_dropped_array_is_used_again():
    env = batchsim.make("CartPole-v1", LANES)
    address = env.reset(seed=0)[0].ctypes.data
    other = np.empty((LANES, 4), np.float32)
    assert env.step(np.ones(LANES, int))[0].ctypes.data == address != other.ctypes.data
