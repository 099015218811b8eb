"""The matrix products of dense layers, in blocks whose sums stay in the processor's registers."""

from collections.abc import Iterable, Iterator, Sequence

from batchsim.compiler.staging import Pointer, Value, Variable, fma, loop, minimum, when, where
from batchsim.learn.nn.simd import REGISTER, REGISTERS, WIDTH, before, filled, totals, transposed

# A row's sums fill two registers. With fewer than four rows, each multiply-add waits for the last.
_ROWS, _FEWEST_ROWS = 6 if REGISTERS == 16 else 8, 4
_DOTS = (REGISTERS // 8, 4)  # The rows and columns of a matrix that `_add_dots` sums at once.
_WORTH_TRANSPOSING = 16  # Rows of a matrix.
OVERRUN = 7
"""`add_outer_products` and `add_totals` add zeros to this many places past their last."""


def blocks(rows: Value) -> Iterator[list[Value]]:
    """Loop over so many rows, several at once. At a ragged edge the last is repeated."""
    whole = rows // _ROWS * _ROWS
    for first in loop(0, whole, _ROWS):
        yield [first + step for step in range(_ROWS)]
    for first in loop(whole, rows, _FEWEST_ROWS):
        yield _following(first, _FEWEST_ROWS, rows)


def _following(first: Value, count: int, stop: Value) -> list[Value]:
    return [first, *(minimum(first + step, stop - 1) for step in range(1, count))]


def weighted_sums(rows: Sequence[Pointer], terms: Iterable[tuple[Value, Value]]) -> list[Value]:
    """For each row, the sum in order of row[place] * vector. `terms` loops over both."""
    sums = [Variable(filled(0.0)) for _ in rows]
    for place, vector in terms:
        for total, row in zip(sums, rows, strict=True):
            total.value = fma(vector, row[place], total.value)
    return [total.value for total in sums]


class Tiles:
    """Some units of the tiles that start `stride` vectors apart, before `end`."""

    def __init__(self, first: Pointer, count: Value, stride: Value, end: Value) -> None:
        self.first, self.count, self.stride, self.end = first, count, stride, end

    def starts(self) -> Iterator[Value]:
        return loop(0, self.end, self.stride)


def add_outer_products(left: Tiles, right: Tiles, matrix: Pointer, room: Pointer) -> None:
    """Add to matrix[j, i] the sum over samples of unit j of `left` times unit i of `right`.

    `room` has a vector for each sample.
    """
    whole = where(left.count < _WORTH_TRANSPOSING, 0, right.count // WIDTH * WIDTH)
    for column in loop(0, whole, WIDTH):
        _transpose(right, column, room)
        for rows in blocks(left.count):
            sums = weighted_sums([(left.first + j).scalars() for j in rows], _samples(left, room))
            targets = [(matrix + (j * right.count + column)).vectors(WIDTH) for j in rows]
            # All are read before any is written, since a row may be repeated.
            sums = [total + target[0] for total, target in zip(sums, targets, strict=True)]
            for total, target in zip(sums, targets, strict=True):
                target[0] = total
    with when(whole < right.count):
        _add_dots(left, right, whole, matrix)


def _transpose(tiles: Tiles, first: Value, room: Pointer) -> None:
    """Give each sample a vector in `room`, of WIDTH units from `first` on.

    It stays in the nearest cache while every row reads it, and no sum has to be folded.
    """
    parts, target = WIDTH // REGISTER, Variable(0)
    for tile in tiles.starts():
        for square in loop(parts * parts):
            units, samples = square // parts, square % parts
            source = (tiles.first + (tile + first + units * REGISTER)).vectors(REGISTER) + samples
            turned = (room + (target.value + samples * REGISTER)).vectors(REGISTER) + units
            for row, vector in enumerate(transposed([source[n * parts] for n in range(REGISTER)])):
                turned[row * parts] = vector
        target.value += WIDTH


def _samples(tiles: Tiles, room: Pointer) -> Iterator[tuple[Value, Value]]:
    """Loop over the samples: how far each lies from a unit's first, and its vector in `room`."""
    done = Variable(0)
    for tile in tiles.starts():
        for slot in loop(0, WIDTH, 4):
            for step in range(4):
                yield tile * WIDTH + slot + step, (room + done.value)[step]
            done.value += 4


def _add_dots(left: Tiles, right: Tiles, start: Value, matrix: Pointer) -> None:
    """`add_outer_products` for the columns from `start` on, where they or the rows are few."""
    height, width = _DOTS
    for j in loop(0, left.count, height):
        rows = _following(j, height, left.count)
        for i in loop(start, right.count, width):
            columns = [right.first + k for k in _following(i, width, right.count)]
            sums = _dot_products(left, [left.first + row for row in rows], columns)
            for step, row in enumerate(rows):
                with when(j + step < left.count):
                    part = sums.shuffled(range(step * width, (step + 1) * width))
                    _add_first(right.count - i, part, matrix + (row * right.count + i))


def add_totals(tiles: Tiles, target: Pointer) -> None:
    """Add to target[j] the sum over samples of unit j."""
    for j in loop(0, tiles.count, OVERRUN + 1):
        units = [tiles.first + unit for unit in _following(j, OVERRUN + 1, tiles.count)]
        _add_first(tiles.count - j, _dot_products(tiles, units, [None]), target + j)


def _dot_products(tiles: Tiles, left: list[Pointer], right: Sequence[Pointer | None]) -> Value:
    """Of each unit in `left` with each in `right`, over the tiles' samples. None is all ones."""
    sums = [[Variable(filled(0.0, REGISTER)) for _ in right] for _ in left]
    for tile in tiles.starts():
        for register in range(WIDTH // REGISTER):
            xs = [1.0 if x is None else (x + tile).vectors(REGISTER)[register] for x in right]
            for row, unit in zip(sums, left, strict=True):
                delta = (unit + tile).vectors(REGISTER)[register]
                for total, x in zip(row, xs, strict=True):
                    total.value = fma(delta, x, total.value)
    return totals([total.value for row in sums for total in row])


def _add_first(count: Value, values: Value, target: Pointer) -> None:
    """Add the first `count` entries of a vector to those at `target`."""
    target.vectors(values.width)[0] += where(before(count, values.width), values, 0.0)
