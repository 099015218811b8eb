"""NumPy's more specialised functions. Importing this registers them."""

from batchsim.compiler.lib.scientific import (  # noqa: F401
    decompositions,
    floats,
    polynomials,
    series,
    statistics,
    triangles,
)
