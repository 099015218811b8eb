"""From single draws to arrays: `size`, `out`, and parameters that broadcast."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from batchsim.compiler.lib.random.parameters import require

Size = int | tuple[int, ...] | None


def draws(
    one: Callable[..., object],
    size: Size,
    dtype: DTypeLike,
    *parameters: ArrayLike,
    out: np.ndarray | None = None,
) -> Any:
    """`one(*parameters)`, or an array of such draws if there is a size or an array among them."""
    if out is not None:
        target = _checked_output(out, size, dtype, any_order=not parameters)
    elif size is not None:
        out = target = np.empty(size, dtype)
    elif are_numbers(*parameters):
        return one(*parameters)
    else:
        out = target = np.empty(np.broadcast_shapes(*[np.shape(x) for x in parameters]), dtype)
    flat = target.reshape(-1)
    if are_numbers(*parameters):
        for i in range(len(flat)):
            flat[i] = one(*parameters)
        return out
    columns = [_column(parameter, target.shape) for parameter in parameters]
    for i in range(len(flat)):
        flat[i] = one(*[column if np.ndim(column) == 0 else column[i] for column in columns])
    return out


def call_with_floats(one: Callable[..., Any], words: np.ndarray, values: tuple[Any, ...]) -> Any:
    return one(words, *map(float, values))


def are_numbers(*values: Any) -> bool:
    return not any(map(np.ndim, values))


def writable(out: np.ndarray) -> np.ndarray:
    """Compiled code refuses a constant here."""
    return out


def is_contiguous(array: np.ndarray) -> bool:
    return array.flags.c_contiguous


def in_memory_order(array: np.ndarray) -> np.ndarray:
    """The array, or its transpose if it has Fortran's order."""
    return array.T if not is_contiguous(array) and is_contiguous(array.T) else array


def _checked_output(out: np.ndarray, size: Size, dtype: DTypeLike, any_order: bool) -> np.ndarray:
    """A contiguous view of `out`, to be filled from its start."""
    out = writable(out)
    target = in_memory_order(out) if any_order else out
    require(is_contiguous(target), "Supplied output array must be contiguous")
    if out.dtype != dtype:
        raise TypeError("Supplied output array has the wrong type")
    require(size is None or shape_of(size) == out.shape, "size must match out.shape")
    return target


def _column(parameter: ArrayLike, shape: tuple[int, ...]) -> Any:
    """A parameter's value for each draw, as a flat array. A scalar stays as it is."""
    if np.ndim(parameter) == 0:
        return parameter
    return np.broadcast_to(np.asarray(parameter), shape).reshape(-1)


def shape_of(size: Any) -> tuple[int, ...]:
    if size is None:
        return ()
    return tuple([operator.index(length) for length in ((size,) if np.ndim(size) == 0 else size)])
