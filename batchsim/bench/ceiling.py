"""The rate that a step would reach if moving its bytes were all that it did."""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import NamedTuple

import numpy as np

from batchsim.compiler.functions import compiled
from batchsim.engine.env import BatchEnv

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
    sizes, task, stored = env.row_bytes(), env.task, env.snapshot().arrays

    def numbers(group: str) -> list[str]:
        keys = (f"{group}.{name}" for name in vars(getattr(task, group)) if name not in task.kept)
        return [key for key in keys if key in stored and stored[key].ndim < 2]

    updated = sum(sizes[key] for key in (*numbers("state"), "lane.elapsed", "lane.ended"))
    varied = [key for key in numbers("params") if len(np.unique(stored[key])) > 1]
    rings = [key for key in sizes if key.startswith("lane.ring")]
    read = sum(sizes[key] for key in ("lane.given", *rings, *varied))
    written = sum(math.prod(output.shape) * output.dtype.itemsize for output in env.outputs)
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


@compiled
def _update(values: np.ndarray, passes: int) -> None:
    for _ in range(passes):
        values += 1.0
