"""Importing this registers every intrinsic and overload."""

from batchsim.compiler.lib import subscripts, vectors  # noqa: F401
from batchsim.compiler.lib.numpy import (  # noqa: F401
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
from batchsim.compiler.lib.python import (  # noqa: F401
    builtin,
    complex_numbers,
    iteration,
    iterators,
    lists,
    mappings,
    scalars,
)
