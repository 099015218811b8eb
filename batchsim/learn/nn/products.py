"""The matrix products of dense layers, in blocks whose sums stay in the processor's registers."""

from collections.abc import Iterable, Iterator, Sequence

from batchsim.compiler.staging import Pointer, Value, Variable, fma, loop, minimum, when, where
from batchsim.learn.nn.simd import REGISTER, REGISTERS, WIDTH, before, filled, totals, transposed

# A row's sums fill two registers. With fewer than four rows, each multiply-add waits for the last.
_ROWS, _FEWEST_ROWS = 6 if REGISTERS == 16 else 8, 4
_SUMS = REGISTERS // 2  # The dot products that are summed at once.
_WORTH_TRANSPOSING = 16  # Rows of a matrix.
OVERRUN = _SUMS - 1
"""`add_outer_products` adds zeros to this many places past the last bias."""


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


def weighted_sum(row: Pointer, vectors: Pointer, count: Value) -> Value:
    """Of row[i] * vectors[i], for a row on its own. Parts of the sum keep the processor busy."""
    parts = [Variable(filled(0.0)) for _ in range(_FEWEST_ROWS)]
    whole = count // _FEWEST_ROWS * _FEWEST_ROWS
    for first in loop(0, whole, _FEWEST_ROWS):
        for step, part in enumerate(parts):
            part.value = fma(vectors[first + step], row[first + step], part.value)
    for index in loop(whole, count):
        parts[0].value = fma(vectors[index], row[index], parts[0].value)
    return sum((part.value for part in parts[1:]), parts[0].value)


class Tiles:
    """Some units of the tiles that start `stride` vectors apart, before `end`."""

    def __init__(self, first: Pointer, count: Value, stride: Value, end: Value) -> None:
        self.first, self.count, self.stride, self.end = first, count, stride, end

    def starts(self) -> Iterator[Value]:
        return loop(0, self.end, self.stride)

    def units(self, first: Value, count: int) -> list[Pointer]:
        """Where so many lie in the first tile. At a ragged edge the last is repeated."""
        return [self.first + unit for unit in _following(first, count, self.count)]


def add_outer_products(left: Tiles, right: Tiles, matrix: Pointer, room: Pointer) -> None:
    """Add to matrix[j, i] the sum over samples of unit j of `left` times unit i of `right`.

    The sums of `left` alone go to the biases, which follow the matrix. `room` has a vector for each
    sample.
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
    _add_rest(left, right, whole, matrix)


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


def _add_rest(left: Tiles, right: Tiles, start: Value, matrix: Pointer) -> None:
    """The columns from `start` on, and the biases, as dot products."""
    biases = matrix + left.count * right.count

    def add_columns(height: int, width: int, start: Value, stop: Value, biased: bool) -> None:
        for j in loop(0, left.count, height):
            for i in loop(start, stop, width):
                columns = [*right.units(i, width), *[None] * biased]
                sums, size = _dot_products(left, left.units(j, height), columns), len(columns)
                for step in range(height):
                    with when(j + step < left.count):
                        part = sums.shuffled(range(step * size, (step + 1) * size))
                        _add_first(right.count - i, part, matrix + ((j + step) * right.count + i))
                        if biased:
                            biases[j + step] += part[width]

    # Where the last block has a column to spare, the biases take it and need no pass of their own.
    last = where(left.count == 1, right.count, right.count // 4 * 4)
    with when(left.count == 1):
        add_columns(1, _SUMS, start, last, biased=False)
    with when(left.count > 1):
        add_columns(_SUMS // 4, 4, start, last, biased=False)
    with when(last < right.count):
        add_columns(_SUMS // 4, 3, last, right.count, biased=True)
    for j in loop(0, where(last < right.count, 0, left.count), _SUMS):
        _add_first(left.count - j, _dot_products(left, left.units(j, _SUMS), [None]), biases + j)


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
