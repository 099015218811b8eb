"""In an env, printing and logging do nothing, and their arguments are not worked out."""

from batchsim.compiler.frontend.silence.arguments import remainder_of_call
from batchsim.compiler.frontend.silence.functions import is_silent, say_nothing, stream_of

__all__ = ["is_silent", "remainder_of_call", "say_nothing", "stream_of"]
