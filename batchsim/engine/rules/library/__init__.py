"""Python's built-ins and NumPy, for values that depend on the lane.

A *native* emits code. A *twin* is plain Python, which the interpreter runs in place of the
original. Importing this package registers both.
"""

from batchsim.engine.rules.library import vectors  # noqa: F401
from batchsim.engine.rules.library.language import (  # noqa: F401
    builtin,
    complex_numbers,
    iteration,
    lists,
    mappings,
    scalars,
)
from batchsim.engine.rules.library.ndarrays import (  # noqa: F401
    algebra,
    construction,
    indexing,
    joining,
    linalg,
    methods,
    rearranging,
    reductions,
    sorting,
    ufuncs,
    views,
)
