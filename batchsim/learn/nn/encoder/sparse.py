"""A dense layer that takes entries: forward and backward. It is exported as any dense layer is.

Its matrix is (inputs, width), so that an entry reads one row. Rows are filled up with zeros to a
multiple of ALIGNMENT, whatever the processor.
"""

from collections.abc import Iterator

from batchsim.compiler.staging import Pointer, Value, Variable, fma, loop, when
from batchsim.learn.nn.encoder.entries import Entries
from batchsim.learn.nn.simd import total

ALIGNMENT = 32
"""Floats. It is a multiple of every processor's WIDTH."""


def padded(count: int) -> int:
    return -(-count // ALIGNMENT) * ALIGNMENT


def _columns(width: Value) -> Iterator[tuple[Value, int]]:
    """Loop over blocks of columns that fit in registers: the first, and how many."""
    whole = width // (2 * ALIGNMENT) * (2 * ALIGNMENT)
    for column in loop(0, whole, 2 * ALIGNMENT):
        yield column, 2 * ALIGNMENT
    with when(whole < width):
        yield whole, ALIGNMENT


def forward(entries: Entries, width: Value, weights: Pointer, outputs: Pointer) -> None:
    """Add the entries' share to the `outputs`."""
    for column, count in _columns(width):
        own, first = (outputs + column).vectors(count), weights + column
        sums = Variable(own[0])
        for entry in entries():
            sums.value = fma((first + entry.weights).vectors(count)[0], entry.value, sums.value)
        own[0] = sums.value


def add_gradient(
    entries: Entries, width: Value, deltas: Pointer, gradient: Pointer, touched: Pointer
) -> None:
    """Add the entries' share to the gradient, and mark their rows as `touched`."""
    for column, count in _columns(width):
        delta, first = (deltas + column).vectors(count)[0], gradient + column
        for entry in entries():
            own = (first + entry.weights).vectors(count)
            own[0] = fma(delta, entry.value, own[0])
            touched[entry.target] = 1


def backward(
    entries: Entries, width: Value, weights: Pointer, deltas: Pointer, unit_deltas: Pointer
) -> None:
    """Add to the deltas of the units that the entries came from."""
    for column, count in _columns(width):
        delta, first = (deltas + column).vectors(count)[0], weights + column
        for entry in entries():
            unit_deltas[entry.unit] += total((first + entry.weights).vectors(count)[0] * delta)
