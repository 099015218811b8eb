"""`rng`, the argument of rules: the methods of `numpy.random.Generator` over one lane's stream.

This is plain Python, which runs as it stands with `compiled=False` and is otherwise compiled with
the rule that calls it. Only `next_word` and `multiply_high` need more than 64 bits, and the
compiler has its own code for those.
"""

from batchsim.engine.state.generator.bits import MULTIPLIER, multiply_high, next_word
from batchsim.engine.state.generator.methods import Generator
from batchsim.engine.state.generator.numpy_streams import NumPyGenerator, generator_of

__all__ = [
    "MULTIPLIER",
    "Generator",
    "NumPyGenerator",
    "generator_of",
    "multiply_high",
    "next_word",
]
