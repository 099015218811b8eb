"""NumPy's more specialised functions. Importing this registers them."""

from batchsim.compiler.lib.object_arrays import functions  # noqa: F401
from batchsim.compiler.lib.scientific import (  # noqa: F401
    decompositions,
    extras,
    floats,
    polynomial_objects,
    polynomials,
    series,
    statistics,
    triangles,
)
