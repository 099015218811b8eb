"""In an env, printing and logging do nothing, and their arguments are not worked out."""

from batchsim.compiler.frontend.silence.arguments import (
    is_in_message,
    message_offsets,
    remainder_of_call,
)
from batchsim.compiler.frontend.silence.functions import is_silent, say_nothing, stream_of

__all__ = [
    "is_in_message",
    "is_silent",
    "message_offsets",
    "remainder_of_call",
    "say_nothing",
    "stream_of",
]
