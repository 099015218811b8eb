"""The compilation that is under way."""

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from batchsim.compiler.ir.code import builder

if TYPE_CHECKING:
    from batchsim.compiler.values.trace import Trace

Site = tuple[tuple[int, int], ...]
"""A place in the code, with the calls that led to it: a code's key and an offset for each."""

# These are mistakes in any lane, so they are refused. Others are raised where a lane meets them.
MISTAKES = (TypeError, AttributeError, NameError, RecursionError)

trace = cast("Callable[[], Trace]", builder)
"""While a rule is interpreted, the builder in use is its `Trace`."""


class Ended(Exception):
    """The current path goes no further: it has raised, or left for a label."""
