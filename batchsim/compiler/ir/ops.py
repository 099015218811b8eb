"""Every operation of the IR, with its operands and its `detail`."""

import enum


class Op(enum.StrEnum):
    # These stand outside any block's list of nodes.
    CONSTANT = enum.auto()
    """No operands. The detail is a number, a tuple with one for each element, or None for any."""
    PARAMETER = enum.auto()
    """No operands. The detail is its name."""
    PHI = enum.auto()
    """A block's own parameter. Each jump to the block passes a value for it."""
    FUNCTION = enum.auto()
    """No operands. The address of the Function in the detail."""
    GLOBAL = enum.auto()
    """No operands. The address of the process's variable whose symbol is the detail."""

    # These work on numbers, or on each element of vectors.
    BINARY = enum.auto()
    """(a, b). The detail names LLVM's instruction, such as "fadd" or "shl"."""
    COMPARE = enum.auto()
    """(a, b). The detail is LLVM's instruction and condition, such as "icmp slt"."""
    CAST = enum.auto()
    """(a). The detail names LLVM's conversion, such as "sitofp"."""
    SELECT = enum.auto()
    """(condition, if true, if false)."""
    FREEZE = enum.auto()
    """(a). Some fixed value where `a` is undefined, as after converting NaN to an integer."""
    AT_MOST = enum.auto()
    """(a, limit). Gives `a`, which is known to lie between 0 and the limit. It leaves no code."""
    MULTIPLY_HIGH = enum.auto()
    """(a, b). The upper 64 bits of the unsigned product."""
    MATH = enum.auto()
    """(a, ...), all of the result's type. The detail names an intrinsic of LLVM, such as "sqrt"."""
    LIBRARY = enum.auto()
    """(needed, otherwise, a, ...). Where needed, a call of the C function that the detail names.

    The detail may also be a Function that has no effects.
    """
    FITS = enum.auto()
    """(a, b). Whether the detail, "add", "sub" or "mul", gives a result that an i64 holds.

    In vectors it may be false for a result that only just fits, so it must decide no more than
    whether to give up.
    """

    # These move the elements of vectors.
    SPLAT = enum.auto()
    """(a). A vector with `a` in every element."""
    EXTRACT = enum.auto()
    """(vector). The detail is the element's index."""
    SHUFFLE = enum.auto()
    """(first, second). The detail lists indices into the two, joined end to end."""

    # The detail of these is a Buffer. If that has a `base`, it is one more operand, the last.
    LOAD = enum.auto()
    """(index)."""
    STORE = enum.auto()
    """(index, value)."""
    ADDRESS = enum.auto()
    """(index). A vector of indices gives a vector of addresses."""

    ATOMIC = enum.auto()
    """(address) to read a word, or (address, operand) to update it. Gives the word as it was.

    The detail is "load", or the update: "add", "max" or "or".
    """
    ALLOCATE = enum.auto()
    """(arena, bytes). Gives an address, or fails as a check does.

    If the bytes are to hold pointers, the detail is the `runtime.layout` of their slots.
    """
    CALL = enum.auto()
    """(argument, ...). The detail is a Function or an External; if None, an address comes first."""
    CHECK = enum.auto()
    """(condition, value, ...). Unless it holds, the function returns the address of a new fault.

    A fault is the number in the detail, then the values, a word each.
    """
    GUARD = enum.auto()
    """(condition, quick). A CHECK without values.

    Vectorised code gives up unless `quick` holds, which implies the condition and may be the same.
    """
    GUARDED = enum.auto()
    """(condition, a). Gives `a`, and is a GUARD if anything uses that."""
    PROPAGATE = enum.auto()
    """(fault). Unless that address is null, the function returns it."""


ELEMENTWISE = frozenset(
    {Op.BINARY, Op.COMPARE, Op.CAST, Op.SELECT, Op.FREEZE, Op.AT_MOST}
    | {Op.MULTIPLY_HIGH, Op.MATH, Op.LIBRARY}
)
INTEGER_DIVISIONS = ("sdiv", "udiv", "srem", "urem")
SLOW_INSTRUCTIONS = (*INTEGER_DIVISIONS, "fdiv", "frem", "sqrt")
"""The details of BINARY and MATH that take as long as many simple operations."""
GUARDING = frozenset({Op.FITS, Op.GUARD, Op.GUARDED})
ACCESSES = frozenset({Op.LOAD, Op.STORE, Op.ADDRESS})
EFFECTS = frozenset({Op.STORE, Op.ATOMIC, Op.CALL, Op.CHECK, Op.GUARD, Op.PROPAGATE})
"""Those that matter even if nothing uses their result."""
