"""`rng`, the argument of rules: the methods of `numpy.random.Generator` over one lane's stream.

This is plain Python, which runs as it stands with `compiled=False` and is otherwise compiled with
the rule that calls it. Only `next_word` and `multiply_high` need more than 64 bits, and the
compiler has its own code for those.
"""

from batchsim.compiler.lib.random.bits import MULTIPLIER, multiply_high, next_word
from batchsim.compiler.lib.random.methods import Generator
from batchsim.compiler.lib.random.numpy_streams import NumPyGenerator

__all__ = [
    "MULTIPLIER",
    "Generator",
    "NumPyGenerator",
    "multiply_high",
    "next_word",
]
