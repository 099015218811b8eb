"""Taking a copy, and a digest, of everything that some functions can reach. `scope` reads it.

Data is copied. Functions, modules, classes and other objects keep their identity, and what can be
read from them is recorded beside them as entries. No code of the user's is run, but for the hashes
of keys.
"""

from batchsim.compiler.frontend.freezing.data import has_fixed_order
from batchsim.compiler.frontend.freezing.libraries import is_set_by_version, usable
from batchsim.compiler.frontend.freezing.names import PYTEST_PREFIX
from batchsim.compiler.frontend.freezing.owners import cell_content, function_parts
from batchsim.compiler.frontend.freezing.walk import (
    GLOBALS,
    MISSING,
    ORDER,
    PARTS,
    WRAPPER,
    Freezer,
    freezes,
)

__all__ = [
    "GLOBALS",
    "MISSING",
    "ORDER",
    "PARTS",
    "PYTEST_PREFIX",
    "WRAPPER",
    "Freezer",
    "cell_content",
    "freezes",
    "function_parts",
    "has_fixed_order",
    "is_set_by_version",
    "usable",
]
