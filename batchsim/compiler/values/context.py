"""The compilation that is under way."""

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from batchsim.compiler.ir.code import builder

if TYPE_CHECKING:
    from batchsim.compiler.values.trace import Trace

trace = cast("Callable[[], Trace]", builder)
"""While a rule is interpreted, the builder in use is its `Trace`."""
