"""Arrays as views of a lane's memory.

Sizes, strides and offsets count items, and each is an int or a Num. Small arrays are visited item
by item while compiling, and their items are remembered, so that most never reach memory.
"""

from batchsim.compiler.values.arrays.identity import constant_identity, constant_with, in_round
from batchsim.compiler.values.arrays.lengths import at_most, covers, is_same_length, stretched
from batchsim.compiler.values.arrays.memory import (
    UNCHANGED,
    ArrayMemory,
    KnownArrays,
    forget,
    load,
    new_memory,
    note,
    recalled,
    remember,
    store,
)
from batchsim.compiler.values.arrays.views import (
    UNROLLED,
    Array,
    ArrayType,
    address,
    allocate,
    constant_array,
    constants_behind,
    dense,
    is_static,
    known_contents,
)

__all__ = [
    "UNCHANGED",
    "UNROLLED",
    "Array",
    "ArrayMemory",
    "ArrayType",
    "KnownArrays",
    "address",
    "allocate",
    "at_most",
    "constant_array",
    "constant_identity",
    "constant_with",
    "constants_behind",
    "covers",
    "dense",
    "forget",
    "in_round",
    "is_same_length",
    "is_static",
    "known_contents",
    "load",
    "new_memory",
    "note",
    "recalled",
    "remember",
    "store",
    "stretched",
]
