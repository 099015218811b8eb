"""Sliding a small array of weights over a larger one."""

from collections.abc import Iterator
from typing import Any

import numpy as np


def each_window(padded: np.ndarray, shape: tuple[int, ...]) -> Iterator[tuple[Any, np.ndarray]]:
    """For each index in a window of this shape: that index, and its item in every window."""
    lengths = [n - width + 1 for n, width in zip(padded.shape, shape, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(padded, tuple(lengths))
    for index in np.ndindex(shape):
        yield index, windows[index]


def weighted_sums(padded: np.ndarray, weights: np.ndarray, skips_zeros: bool) -> np.ndarray:
    """One for each place at which `weights` lies wholly inside `padded`."""
    lengths = [n - width + 1 for n, width in zip(padded.shape, weights.shape, strict=True)]
    total = np.zeros(tuple(lengths), padded.dtype)
    for index, items in each_window(padded, weights.shape):
        if not skips_zeros or weights[index] != 0:
            total += items * weights[index]
    return total


def padded_as(array: np.ndarray, widths: Any, mode: Any, fill: Any) -> np.ndarray:
    if mode == "constant":
        return np.pad(array, widths, constant_values=fill)
    return np.pad(array, widths, mode)
