"""Importing this registers every intrinsic and overload."""

from batchsim.compiler.lib import scientific, subscripts, vectors  # noqa: F401
from batchsim.compiler.lib.numpy import (  # noqa: F401
    algebra,
    construction,
    elementwise,
    indexing,
    joining,
    linalg,
    methods,
    rearranging,
    reductions,
    sorting,
    statistics,
    ufuncs,
    views,
)
from batchsim.compiler.lib.python import (  # noqa: F401
    builtin,
    complex_numbers,
    copying,
    deques,
    heaps,
    iteration,
    iteration_tools,
    iterators,
    lists,
    mappings,
    math_module,
    scalars,
    sets,
    unbound,
)
