"""Branches and loops on a lane's values, and the merging of the paths that they make."""

from batchsim.compiler.values.control.branches import (
    attempt,
    branch,
    for_options,
    leave_if,
    merged_item,
    narrowed,
    negated,
    promoted,
    resolved,
    select,
)
from batchsim.compiler.values.control.loops import repeat
from batchsim.compiler.values.control.paths import arrive, built, note_merge

__all__ = [
    "arrive",
    "attempt",
    "branch",
    "built",
    "for_options",
    "leave_if",
    "merged_item",
    "narrowed",
    "negated",
    "note_merge",
    "promoted",
    "repeat",
    "resolved",
    "select",
]
