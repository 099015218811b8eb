"""One short run, summed up so that processes can compare it."""

import hashlib

from stepping import arrays_in, play, random_actions

import batchsim

LARGE = 8203  # Enough lanes to share among threads, and a multiple of nothing.


def digest(threads=1, task="CartPole-v1"):
    env = batchsim.make(task, LARGE, num_threads=threads)
    results = [env.reset(seed=0), *play(env, random_actions(env, 30))]
    return hashlib.sha256(b"".join(map(bytes, arrays_in(results).values()))).hexdigest()[:16]
