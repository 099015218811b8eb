"""`rng`, the argument of rules: the methods of `numpy.random.Generator` over one lane's stream.

This is plain Python, which runs as it stands with `compiled=False` and is otherwise compiled with
the rule that calls it. The compiler has its own code only for `next_word` and `multiply_high`,
which need more than 64 bits, and for `is_contiguous`.
"""

from batchsim.compiler.lib import extensions
from batchsim.compiler.lib.random import conversions  # noqa: F401
from batchsim.compiler.lib.random.bits import MULTIPLIER, multiply_high, next_word
from batchsim.compiler.lib.random.methods import Generator
from batchsim.compiler.lib.random.numpy_streams import NumPyGenerator
from batchsim.compiler.lib.random.shapes import is_contiguous

extensions.when_imported("scipy.stats", "random.stats")

__all__ = [
    "MULTIPLIER",
    "Generator",
    "NumPyGenerator",
    "is_contiguous",
    "multiply_high",
    "next_word",
]
