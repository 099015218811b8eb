"""What tells one array from another for `is`: a place, and a round of the loops around it.

The place is the trace's clock. It is negative for a constant, and 0 for what Python has written.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.ir.code import ZERO, Buffer, Space
from batchsim.compiler.values.numbers import (
    INT,
    Num,
    Size,
    address_number,
    operand,
)

if TYPE_CHECKING:
    from batchsim.compiler.frontend.scope import Scope

_MOST_ORIGINALS = 2**32


def new_identity() -> tuple[Size, Size]:
    """Where an array is made, and in which round of the loops around that place."""
    now = trace()
    return now.tick(), 0 if now.block is now.function.prologue else _rounds()[-1]


def _rounds() -> list[Size]:
    """A number for this call of the function, then for the present round of each open loop."""
    now = trace()
    return now.hoisted("rounds", lambda: [_new_round() if now.is_recursive else 0])


def _new_round() -> Size:
    """A number that no other round has. Like all that is not used, it usually leaves no code."""
    now = trace()
    if now.is_recursive:
        return address_number(now.allocate(operand(1, INT)))

    def new_counter() -> Buffer:
        now.store(counter := Buffer(Space.STACK, "i64", 1), ZERO, ZERO)
        return counter

    counter = now.hoisted("round", new_counter)
    now.store(counter, ZERO, number := now.binary("add", now.load(counter), operand(1, INT)))
    return Num(number, INT, True)


@contextmanager
def in_round() -> Iterator[None]:
    """Around a loop's body, so that the arrays of one round are not taken for those of another."""
    (rounds := _rounds()).append(_new_round())
    try:
        yield
    finally:
        rounds.pop()


def new_constant_identity(frozen: np.ndarray) -> tuple[int, int]:
    scope = trace().scope
    named = constant_identity(scope, scope.original_of(frozen))
    return named or (-_MOST_ORIGINALS - trace().tick(), 0)


def constant_identity(scope: "Scope", original: np.ndarray) -> tuple[int, int] | None:
    """That of an array which the scope has frozen. It is the same in every compilation."""
    place = scope.place_of(original)
    return None if place is None else (-1 - place, 0)


def constant_with(scope: "Scope", identity: tuple[int, int]) -> np.ndarray | None:
    """The inverse of `constant_identity`."""
    place = -1 - identity[0]
    original = scope.originals[place] if 0 <= place < len(scope.originals) else None
    return original if isinstance(original, np.ndarray) else None
