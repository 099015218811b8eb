"""Machine code for strings. Each is an address of code points, as uint32, and their number."""

import functools
from collections.abc import Callable, Iterable

import numpy as np

from batchsim.compiler.staging import Pointer, Value, Variable, loop, repeat_while, routine, when
from batchsim.compiler.staging.calls import give_back
from batchsim.compiler.staging.flow import word
from batchsim.compiler.staging.values import minimum, where

CODE = np.dtype(np.uint32)
_HASH_FACTOR = 0x100000001B3


@routine
def compare(a: Pointer, a_size: Value, b: Pointer, b_size: Value) -> Value:
    """Negative if `a` comes first, and zero if they are equal."""
    for place in loop(0, minimum(a_size, b_size), stays_rolled=True):
        with when(a[place] != b[place]):
            give_back(a[place].astype(np.int64) - b[place].astype(np.int64))
    return a_size - b_size


@routine
def search(
    text: Pointer, first: Value, count: Value, step: Value, part: Pointer, size: Value
) -> Value:
    """Try `count` places, `step` apart. Gives the first at which `part` lies, or -1."""
    for turn in loop(0, count, stays_rolled=True):
        place, matched = first + turn * step, Variable(0)
        for _ in repeat_while(lambda: matched.value < size, stays_rolled=True):  # noqa: B023
            is_same = text[place + matched.value] == part[matched.value]
            matched.value = where(is_same, matched.value + 1, size + 1)
        with when(matched.value == size):
            give_back(place)
    return word(-1)


@routine
def hashed(text: Pointer, size: Value) -> Value:
    result = Variable(0)
    for place in loop(0, size, stays_rolled=True):
        result.value = result.value * _HASH_FACTOR + text[place].astype(np.int64)
    return result.value


def hash_of(text: str) -> int:
    """What `hashed` gives for it. For one character, that is its code."""
    return hash_of_codes(map(ord, text))


def hash_of_codes(codes: Iterable[int]) -> int:
    result = 0
    for code in codes:
        result = (result * _HASH_FACTOR + code) % 2**64
    return result - (result >> 63 << 64)


@functools.cache
def digit_writer(base: int, is_upper: bool) -> Callable[[Pointer, Value], Value]:
    """A routine that writes a uint64, and gives the number of its digits."""
    letters = ord("A" if is_upper else "a") - 10

    def write_digits(out: Pointer, number: Value) -> Value:
        count, rest = Variable(1), Variable(number)
        for _ in repeat_while(lambda: rest.value >= base, stays_rolled=True):
            count.value, rest.value = count.value + 1, rest.value // base
        rest.value = number
        for place in loop(0, count.value, stays_rolled=True):
            digit = (rest.value % base).astype(CODE)
            out[count.value - 1 - place] = where(digit < 10, digit + ord("0"), digit + letters)
            rest.value //= base
        return count.value

    return routine(write_digits)


@routine
def pad(text: Pointer, size: Value, before: Value, after: Value, fill: Value) -> None:
    """Move a string along by `before`, and put `fill` on both sides of it."""
    for turn in loop(0, size, stays_rolled=True):
        text[size - 1 - turn + before] = text[size - 1 - turn]
    for place in loop(0, before + after, stays_rolled=True):
        text[where(place < before, place, place + size)] = fill.astype(CODE)
