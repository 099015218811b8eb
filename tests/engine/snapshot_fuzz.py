"""Feeding damaged snapshot files to an env. It caps its process, so it needs one of its own."""

import copy
import resource
from pathlib import Path

import numpy as np
from stepping import assert_identical, play, random_actions

import batchsim

_SECONDS, _BYTES = 60, 2**29
_JUNK = [None, -1, 10**400, 1e308, "", [], [[]], {}, {"gravity": 1}, {"band": [0, 10**400]}, True]


def fuzz(cases):
    """(files refused, files restored). Any other outcome raises, or ends the process."""
    rng, path, counts = np.random.default_rng(0), Path("snapshot"), [0, 0]
    envs = [
        batchsim.make("CartPole-v1", 5, frame_stack=3, gravity=batchsim.Uniform(5, 15)),
        batchsim.make("Trading-v0", 3, n_days=12, lookback=3, delay=1, episode_length=4),
    ]
    sources = []
    for env in envs:
        env.reset(seed=0)
        play(env, random_actions(env, 5))
        env.snapshot().save(path)
        sources.append((env.snapshot(), path.read_bytes()))
    _cap_this_process()

    for case in range(cases):
        env, (whole, content) = envs[case % 2], sources[case % 2]
        is_checksummed = case % 4 >= 2
        if is_checksummed:
            _with_wrong_contents(copy.deepcopy(whole), rng).save(path)
        else:
            path.write_bytes(_with_wrong_bytes(bytearray(content), rng))
        expected = env.snapshot()
        try:
            env.restore(batchsim.load_snapshot(path))
        except ValueError:
            counts[0] += 1
        else:
            counts[1] += 1
            expected = None if is_checksummed else whole
        if expected:
            assert env.snapshot().meta == expected.meta
            assert_identical(env.snapshot().arrays, expected.arrays)
        if env.snapshot().meta["started"]:
            for actions in random_actions(env, 8):
                env.step(actions)
    return counts


def _cap_this_process():
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    seconds = int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2])) + _SECONDS
    resource.setrlimit(resource.RLIMIT_AS, (used + _BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (seconds,) * 2)


def _with_wrong_bytes(content, rng):
    at, length = rng.integers(len(content)), rng.choice([1, 4, 8, 200])
    match rng.integers(5):
        case 0:
            del content[at:]
        case 1:
            del content[at : at + length]
        case 2:
            content[at:at] = rng.bytes(length)
        case 3:
            content[at : at + length] = b"\xff" * length
        case 4:
            content[at] ^= 1 << rng.integers(8)
    return content


def _with_wrong_contents(snapshot, rng):
    key = rng.choice(list(snapshot.arrays))
    array = snapshot.arrays[key]
    match rng.integers(5):
        case 0:
            snapshot.meta[rng.choice(list(snapshot.meta))] = _JUNK[rng.integers(len(_JUNK))]
        case 1:
            shapes = [(), (0,), (1,), (*array.shape, 1)]
            snapshot.arrays[key] = np.zeros(shapes[rng.integers(4)], array.dtype)
        case 2:
            snapshot.arrays[key] = np.ndarray(array.shape, array.dtype, rng.bytes(array.nbytes))
        case _:  # Just outside, or just inside, the range of an index.
            array[...] = np.array(rng.integers(-2, 15, array.shape)).astype(array.dtype)
    return snapshot
