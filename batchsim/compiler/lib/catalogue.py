"""Importing this registers every intrinsic and overload."""

from batchsim.compiler.lib import clocks, mapping_views, scientific, subscripts, vectors  # noqa: F401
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
    iteration,
    iteration_tools,
    iterators,
    math_module,
    scalars,
    unbound,
)
from batchsim.compiler.lib.python.containers import (  # noqa: F401
    counters,
    deques,
    heaps,
    lists,
    mappings,
    sets,
)
