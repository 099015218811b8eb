"""Kernels written as Python that runs once, and leaves machine code behind.

A staged function is called with `Value`s and `Pointer`s. Arithmetic on them emits the IR,
as do `loop` and `when`; everything else, such as a `for` over a list, is plain Python and unrolls.
Unlike a rule, such code chooses its own vectors, and nothing in it is checked.
"""

from batchsim.compiler.staging.calls import call_address, routine, set_bits
from batchsim.compiler.staging.flow import (
    Pointer,
    Variable,
    in_vectors,
    loop,
    repeat_while,
    when,
)
from batchsim.compiler.staging.kernels import Kernel
from batchsim.compiler.staging.records import (
    Bytes,
    Doubles,
    Floats,
    Int,
    Ints,
    Real,
    Record,
    either,
    row_of,
)
from batchsim.compiler.staging.team import Member, Team, run_together
from batchsim.compiler.staging.values import Value, constant, fma, maximum, minimum, where

__all__ = [
    "Bytes",
    "Doubles",
    "Floats",
    "Int",
    "Ints",
    "Kernel",
    "Member",
    "Pointer",
    "Real",
    "Record",
    "Team",
    "Value",
    "Variable",
    "call_address",
    "constant",
    "either",
    "fma",
    "in_vectors",
    "loop",
    "maximum",
    "minimum",
    "repeat_while",
    "routine",
    "row_of",
    "run_together",
    "set_bits",
    "when",
    "where",
]
