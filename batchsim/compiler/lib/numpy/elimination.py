"""Gaussian elimination and Cholesky's factor, item by item on one matrix of float64.

They make no array whose length varies, so they can run in vectors. A small matrix gets no loop at
all. Its items then stay in registers, and LLVM can move the work on a matrix that does not change
out of a rule's loop.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from batchsim.compiler.context import trace
from batchsim.compiler.lib.numpy.construction import as_array
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import arrays, control, visiting
from batchsim.compiler.values.arithmetic import apply, equal, negate
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.numbers import FLOAT, Flag, Size, convert, pick

_MOST_UNROLLED = 600  # The product of the rounds of the three nested loops.


def _between(start: Size, stop: Size, rows: Array) -> Iterator[Size]:
    """Like `range`, for a loop that is unrolled if the matrix `rows` is small."""
    for place in visiting.count(stop - start, _MOST_UNROLLED if _is_small(rows) else 1):
        yield start + place


def _is_small(rows: Array) -> bool:
    return is_static(*rows.shape) and rows.size * rows.shape[0] <= _MOST_UNROLLED


@intrinsic()
def eliminated(a: Any) -> Any:
    """(the sign of the row swaps, the pivots). Their product is the determinant."""
    rows = _side_by_side(as_array(a))
    sign = _eliminate(rows)
    return sign, Array(rows.memory, rows.shape[:1], (rows.shape[1] + 1,))


@intrinsic()
def solved(a: Any, b: Any) -> Any:
    """The matrix x for which `a @ x` is `b`."""
    rows = _side_by_side(as_array(a), right := as_array(b))
    size, width = rows.shape
    _eliminate(rows)
    for place in _between(0, size, rows):
        row = size - 1 - place
        trace().require(negate(equal(rows.get(row, row), 0)), LinAlgError, "Singular matrix")
        inverse = apply(np.divide, 1.0, rows.get(row, row))
        for column in _between(size, width, rows):
            rows.put((row, column), apply(np.multiply, rows.get(row, column), inverse))
        for above in _between(0, row, rows):
            _subtract(rows, above, rows.get(above, row), row, _between(size, width, rows))
    return Array(rows.memory, right.shape, rows.strides, size)


def _side_by_side(*parts: Array) -> Array:
    height, widths = parts[0].shape[0], [part.shape[1] for part in parts]
    rows = arrays.allocate((height, sum(widths)), FLOAT)
    for row in _between(0, height, rows):
        for place, part in enumerate(parts):
            for column in _between(0, widths[place], rows):
                rows.put((row, sum(widths[:place]) + column), part.get(row, column))
    return rows


def _eliminate(rows: Array) -> Any:
    """Make the leading square triangular, in place. Returns the sign of the row swaps."""
    size, sign = rows.shape[0], visiting.variable(1.0, FLOAT)
    for top in _between(0, size, rows):
        for row in _between(top + 1, size, rows):
            _swap_if_larger(rows, row, top, sign)
        pivot = rows.get(top, top)
        inverse = pick(equal(pivot, 0), np.float64(0), apply(np.divide, 1.0, pivot))
        for row in _between(top + 1, size, rows):
            factor = apply(np.multiply, rows.get(row, top), inverse)
            _subtract(rows, row, factor, top, _between(top + 1, rows.shape[1], rows))
    return sign.get()


def _swap_if_larger(rows: Array, row: Size, top: Size, sign: Array) -> None:
    """Bring `row` to the `top`, if it has the better pivot."""

    def swap(where: Flag = True) -> None:
        for column in _between(top, rows.shape[1], rows):
            upper, lower = rows.get(top, column), rows.get(row, column)
            rows.put((top, column), pick(where, lower, upper))
            rows.put((row, column), pick(where, upper, lower))
        sign.put((), pick(where, -sign.get(), sign.get()))

    is_larger = abs(rows.get(row, top)) > abs(rows.get(top, top))
    if _is_small(rows):
        swap(is_larger)
    else:
        control.branch(is_larger, swap)


def _subtract(rows: Array, row: Size, factor: Any, other: Size, columns: Iterator[Size]) -> None:
    """`rows[row, columns] -= factor * rows[other, columns]`."""
    for column in columns:
        product = apply(np.multiply, factor, rows.get(other, column))
        rows.put((row, column), apply(np.subtract, rows.get(row, column), product))


@intrinsic()
def lower_root(a: Any) -> Any:
    """Cholesky's factor, from the lower half of `a`."""
    given = as_array(a)
    size = given.shape[0]
    lower = visiting.assign(arrays.allocate(given.shape, FLOAT), 0.0)

    def rest(row: Size, column: Size) -> Any:
        total = visiting.variable(0.0, FLOAT)
        for inner in _between(0, column, lower):
            product = apply(np.multiply, lower.get(row, inner), lower.get(column, inner))
            total.put((), apply(np.add, total.get(), product))
        return apply(np.subtract, convert(given.get(row, column), FLOAT), total.get())

    for column in _between(0, size, lower):
        square = rest(column, column)
        trace().require(negate(square <= 0), LinAlgError, "Matrix is not positive definite")
        lower.put((column, column), root := apply(np.sqrt, square))
        for row in _between(column + 1, size, lower):
            lower.put((row, column), apply(np.divide, rest(row, column), root))
    return lower
