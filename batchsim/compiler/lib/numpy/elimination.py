"""Gaussian elimination and Cholesky's factor, item by item on one matrix of float64.

They make no array whose length varies, so they can run in vectors. A small matrix gets no loop at
all. Its items then stay in registers, and LLVM can move the work on a matrix that does not change
out of a rule's loop.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from batchsim.compiler.context import trace
from batchsim.compiler.lib.numpy.construction import as_array
from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import arrays, control, visiting
from batchsim.compiler.values.arithmetic import apply, equal, negate
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.numbers import FLOAT, Flag, Size, convert, pick

_MOST_UNROLLED = 600  # The product of the rounds of the nested loops that are unrolled.


class _Loops(NamedTuple):
    """Which loops are unrolled. Those over rows are the first to stay loops."""

    unrolls_rows: bool
    unrolls_columns: bool

    @classmethod
    def over(cls, height: Size, width: Size) -> "_Loops":
        items = height * width if is_static(height, width) else math.inf
        is_small = items < math.inf and items * height <= _MOST_UNROLLED
        return cls(bool(is_small), bool(2 * items <= _MOST_UNROLLED))

    def rows(self, start: Size, stop: Size) -> Iterator[Size]:
        return _between(start, stop, self.unrolls_rows)

    def columns(self, start: Size, stop: Size) -> Iterator[Size]:
        return _between(start, stop, self.unrolls_columns)


def _between(start: Size, stop: Size, is_unrolled: bool) -> Iterator[Size]:
    for place in visiting.count(stop - start, _MOST_UNROLLED if is_unrolled else 1):
        yield start + place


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
    (size, width), loops = rows.shape, _Loops.over(*rows.shape)
    _eliminate(rows)
    for place in loops.columns(0, size):
        row = size - 1 - place
        trace().require(negate(equal(rows.get(row, row), 0)), LinAlgError, "Singular matrix")
        inverse = apply(np.divide, 1.0, rows.get(row, row))
        for column in loops.columns(size, width):
            rows.put((row, column), apply(np.multiply, rows.get(row, column), inverse))
        for above in loops.rows(0, row):
            _subtract(rows, above, rows.get(above, row), row, loops.columns(size, width))
    return Array(rows.memory, right.shape, rows.strides, size)


def _side_by_side(*parts: Array) -> Array:
    height, widths = parts[0].shape[0], [part.shape[1] for part in parts]
    rows = arrays.allocate((height, sum(widths)), FLOAT)
    loops = _Loops.over(*rows.shape)
    for row in loops.rows(0, height):
        for place, part in enumerate(parts):
            for column in loops.columns(0, widths[place]):
                rows.put((row, sum(widths[:place]) + column), part.get(row, column))
    return rows


def _eliminate(rows: Array) -> Any:
    """Make the leading square triangular, in place. Returns the sign of the row swaps."""
    (size, width), loops = rows.shape, _Loops.over(*rows.shape)
    sign = visiting.variable(1.0, FLOAT)
    for top in loops.columns(0, size):
        for row in loops.rows(top + 1, size):
            _swap_if_larger(rows, row, top, sign, loops)
        pivot = rows.get(top, top)
        inverse = pick(equal(pivot, 0), np.float64(0), apply(np.divide, 1.0, pivot))
        for row in loops.rows(top + 1, size):
            factor = apply(np.multiply, rows.get(row, top), inverse)
            _subtract(rows, row, factor, top, loops.columns(top + 1, width))
    return sign.get()


def _swap_if_larger(rows: Array, row: Size, top: Size, sign: Array, loops: _Loops) -> None:
    """Bring `row` to the `top`, if it has the better pivot."""

    def swap(where: Flag = True) -> None:
        for column in loops.columns(top, rows.shape[1]):
            upper, lower = rows.get(top, column), rows.get(row, column)
            rows.put((top, column), pick(where, lower, upper))
            rows.put((row, column), pick(where, upper, lower))
        sign.put((), pick(where, -sign.get(), sign.get()))

    is_larger = abs(rows.get(row, top)) > abs(rows.get(top, top))
    if loops.unrolls_rows:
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
    size, loops = given.shape[0], _Loops.over(*given.shape)
    lower = visiting.assign(arrays.allocate(given.shape, FLOAT), 0.0)

    def rest(row: Size, column: Size) -> Any:
        total = visiting.variable(0.0, FLOAT)
        for inner in loops.columns(0, column):
            product = apply(np.multiply, lower.get(row, inner), lower.get(column, inner))
            total.put((), apply(np.add, total.get(), product))
        return apply(np.subtract, convert(given.get(row, column), FLOAT), total.get())

    for column in loops.columns(0, size):
        square = rest(column, column)
        trace().require(negate(square <= 0), LinAlgError, "Matrix is not positive definite")
        lower.put((column, column), root := apply(np.sqrt, square))
        for row in loops.rows(column + 1, size):
            lower.put((row, column), apply(np.divide, rest(row, column), root))
    return lower
