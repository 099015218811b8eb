"""The Pythons whose bytecode the compiler knows, and how they differ. Any other is refused.

An instruction that only some versions have needs nothing here: `opcodes` knows it by its name.
These are the cases in which one instruction, or one built-in function, means different things.

`import batchsim` loads this first, and scripts/ runs it alone, so it must work on old Pythons too.
"""

import sys

KNOWN = ((3, 11), (3, 12), (3, 13), (3, 14), (3, 15))
_RUNNING = sys.version_info[:2]

if sys.implementation.name != "cpython" or _RUNNING not in KNOWN:
    _REFUSAL = (
        "batchsim compiles Python's bytecode, and knows only that of CPython {}.{} to {}.{}. "
        "This is {} {}.{}: use one of those instead"
    ).format(*KNOWN[0], *KNOWN[-1], sys.implementation.name, *_RUNNING)
    raise SystemExit(_REFUSAL) if __name__ == "__main__" else ImportError(_REFUSAL)

# Loops and `yield from`.
ITERATOR_SLOTS = 2 if _RUNNING >= (3, 15) else 1
"""The places that an iterator takes on the stack. The second holds CPython's index into it."""
HAS_END_INSTRUCTIONS = _RUNNING >= (3, 12)
"""Whether END_FOR and END_SEND tidy the stack. Otherwise FOR_ITER and SEND do, as they finish."""
END_FOR_POPS = 2 if _RUNNING == (3, 12) else 1

# Calls.
HAS_PRECALL = _RUNNING < (3, 12)
"""If so, `dis.stack_effect` counts a call's arguments under PRECALL, and not under CALL."""
LOAD_ATTR_LOADS_METHODS = _RUNNING >= (3, 12)
NULL_FOLLOWS_CALLABLE = _RUNNING >= (3, 13)
CALL_EX_ALWAYS_HAS_KEYWORDS = _RUNNING >= (3, 14)

# Whether `sum` keeps track of what rounding loses.
SUM_COMPENSATES_FLOATS = _RUNNING >= (3, 12)
SUM_COMPENSATES_MORE = _RUNNING >= (3, 14)
"""For ints that are added to a float, and for complex numbers."""

# What LOAD_COMMON_CONSTANT gives, by its argument. 3.14 has only the first five.
COMMON_CONSTANTS = (
    *(AssertionError, NotImplementedError, tuple, all, any),
    *(list, set, None, "", True, False, -1),
)
