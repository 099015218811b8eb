"""Between a lane's real values and what it stores: a word for each leaf, rows, and its heap.

Each abstract type has a `Coder`, which is built once and then serves thousands of lanes.
"""

from batchsim.compiler.lasting.codec import arrays, groups, scalars  # noqa: F401
from batchsim.compiler.lasting.codec.base import (
    WORD,
    Codec,
    Coder,
    Misfit,
    Reader,
    Words,
    Writer,
    coder_of,
    in_turn,
)
from batchsim.compiler.lasting.codec.objects import SlotCoder

__all__ = [
    "WORD",
    "Codec",
    "Coder",
    "Misfit",
    "Reader",
    "SlotCoder",
    "Words",
    "Writer",
    "coder_of",
    "in_turn",
]
