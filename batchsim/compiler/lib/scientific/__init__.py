"""NumPy's more specialised functions, and optional libraries'. Importing this registers them."""

from batchsim.compiler.lib import pandas, scipy  # noqa: F401
from batchsim.compiler.lib.scientific import (  # noqa: F401
    decompositions,
    floats,
    polynomials,
    series,
    statistics,
    triangles,
)
