"""Kernels written as Python that runs once, and leaves machine code behind.

A staged function is called with `Value`s and `Pointer`s. Arithmetic on them emits LLVM's
instructions, as do `loop` and `when`; everything else, such as a `for` over a list, is plain Python
and unrolls. With no types to infer, this compiles about ten times as fast as Numba does.
"""

from batchsim.compiler.staging.entries import Kernel
from batchsim.compiler.staging.flow import (
    Pointer,
    Variable,
    call_address,
    in_vectors,
    loop,
    repeat_while,
    routine,
    when,
)
from batchsim.compiler.staging.records import (
    Bytes,
    Doubles,
    Floats,
    Int,
    Ints,
    Real,
    Record,
    either,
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
    "run_together",
    "when",
    "where",
]
