"""Python's built-ins and NumPy, for values that depend on the lane.

A *native* emits code. A *twin* is plain Python, which the interpreter runs in place of the
original. Importing this package registers both.
"""

from batchsim.engine.rules.library import (  # noqa: F401
    algebra,
    builtin,
    construction,
    containers,
    iteration,
    reductions,
    scalars,
    shapes,
    sorting,
    ufuncs,
    vectors,
)
