"""From single draws to arrays: `size`, and parameters that broadcast."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

Size = int | tuple[int, ...] | None


def draws(one: Callable[..., object], size: Size, dtype: DTypeLike, *parameters: ArrayLike) -> Any:
    """`one(*parameters)`, or an array of such draws if there is a size or an array among them."""
    shapes = [np.shape(parameter) for parameter in parameters]
    if size is None and all(shape == () for shape in shapes):
        return one(*parameters)
    out = np.empty(np.broadcast_shapes(*shapes) if size is None else size, dtype)
    flat = out.reshape(-1)
    columns = [_column(parameter, out.shape) for parameter in parameters]
    for i in range(len(flat)):
        flat[i] = one(*[column if np.ndim(column) == 0 else column[i] for column in columns])
    return out


def _column(parameter: ArrayLike, shape: tuple[int, ...]) -> Any:
    """A parameter's value for each draw, as a flat array. A scalar stays as it is."""
    if np.ndim(parameter) == 0:
        return parameter
    return np.broadcast_to(np.asarray(parameter), shape).reshape(-1)


def rows(
    fill: Callable[[np.ndarray], None], size: Size, length: int, dtype: DTypeLike
) -> np.ndarray:
    """An array of draws that are vectors of this length. `fill` writes each into a row of zeros."""
    out = np.zeros((*shape_of(size), length), dtype)
    for row in out.reshape(-1, length):
        fill(row)
    return out


def shape_of(size: Any) -> tuple[int, ...]:
    if size is None:
        return ()
    return (size,) if np.ndim(size) == 0 else tuple(size)
