"""The rate that a step would reach if moving its bytes were all that it did."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode

from batchsim.engine.env import BatchEnv
from batchsim.jit.compiler import kernel

_TRIAL_BYTES = 2**28  # For each thread: some milliseconds' worth.
_LARGEST_SET = 2**30  # No cache is this large, so a larger set streams no differently.
_TRIALS = 3
_CACHE_LINE = 64


class Traffic(NamedTuple):
    """Bytes for each lane in one step."""

    moved: int
    """Those read, and those written."""
    touched: int
    """Each counted once."""


def traffic(env: BatchEnv) -> Traffic:
    """The least that a step moves. Only a task knows how much of its arrays and tables it uses, so
    they are left out, as are resets."""
    storage = env._storage

    def size(*keys: str) -> int:
        return sum(storage.row_bytes(key) for key in keys)

    def numbers(group: str) -> list[str]:
        columns = storage.layout.group(group)
        return [c.key for c in columns if not c.shape and c.name not in env.task.kept]

    updated = size(*numbers("state"), "lane.elapsed", "lane.ended")
    varied = [key for key in numbers("params") if (storage.read(key) != storage.read(key)[0]).any()]
    read = size("lane.given", "lane.ring", *varied)
    outputs = ("observation", "reward", "terminated", "truncated", "first")
    written = size(*(f"lane.{name}" for name in outputs))
    written += size(*(column.key for column in storage.layout.group("info")))
    written += size("lane.final") if env.autoreset_mode is AutoresetMode.SAME_STEP else 0
    return Traffic(read + written + 2 * updated, read + written + updated)


def ceiling(env: BatchEnv, threads: int) -> float:
    """Steps a second, of all lanes together."""
    moved, touched = traffic(env)
    return streaming_rate(touched * env.num_envs, threads) / moved


def streaming_rate(working_set: int, threads: int) -> float:
    """Bytes read and written a second, at best, as threads update their shares in place."""
    share = max(min(working_set, _LARGEST_SET) // threads, 64 * _CACHE_LINE)
    passes = math.ceil(_TRIAL_BYTES / share)
    barrier = threading.Barrier(threads)
    _update(np.zeros(1), 1)

    def trials(_: int) -> list[tuple[float, float]]:
        raw = np.ones(share + _CACHE_LINE, np.uint8)
        values = raw[-raw.ctypes.data % _CACHE_LINE :][: share - share % 8].view(np.float64)
        spans = []
        for _ in range(_TRIALS):
            barrier.wait()
            began = perf_counter()
            _update(values, passes)
            spans.append((began, perf_counter()))
        return spans

    with ThreadPoolExecutor(threads) as executor:
        spans = np.array(list(executor.map(trials, range(threads))))
    seconds = spans[..., 1].max(axis=0) - spans[..., 0].min(axis=0)
    return float(2 * share * passes * threads / seconds.min())


@kernel
def _update(values: np.ndarray, passes: int) -> None:
    for _ in range(passes):
        for index in range(len(values)):
            values[index] += 1.0
