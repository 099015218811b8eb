"""What a rule may read and assign of a lane, compiled or not."""

from typing import Any

import numpy as np

from batchsim.compiler.precise import PRECISE
from batchsim.engine.storage import layout as at
from batchsim.engine.storage.layout import Column, Layout
from batchsim.support.checks import suggestion

BINDING = ("state", "info")  # The groups that rules write.
# The state once more, read-only, for the rules that also run between steps.
VIEWED_STATE = "viewed_state"
_ONLY_VIEWED = "{} is read-only in a rule that also runs between steps: set it in step"


def group_name(group: str) -> str:
    return "state" if group == VIEWED_STATE else group


def class_of(column: Column) -> type:
    """Of the number that a rule reads from a field.

    A narrow integer reads as Python's whatever it is declared as, so that it cannot wrap unseen.
    """
    dtype = np.dtype(column.dtype)
    if dtype.kind == "f":
        return dtype.type if column.is_numpys else PRECISE[dtype]
    if dtype == np.uint64 or (dtype == np.int64 and column.is_numpys):
        return dtype.type
    return bool if dtype.kind == "b" else int


def is_object(layout: Layout, group: str, name: str, is_written: bool = False) -> bool:
    """Whether it is a field of State that holds a list, a dict, a string or an object."""
    if name not in layout.objects or group_name(group) != "state":
        return False
    if is_written and group == VIEWED_STATE:
        raise AttributeError(_ONLY_VIEWED.format(f"state.{name}"))
    return True


def column_of(layout: Layout, group: str, name: str) -> Column:
    group = group_name(group)
    if column := layout.find(group, name):
        return column
    known = [column.name for column in layout.group(group)]
    known += layout.objects if group == "state" else ()
    hint = suggestion(name, known) if known else f"Declare fields in a class {group.title()}."
    raise AttributeError(f"{group} has no field {name!r}. {hint}")


def writable_column(layout: Layout, group: str, name: str) -> Column:
    column = column_of(layout, group, name)
    if cause := why_read_only(group, column):
        raise AttributeError(cause)
    return column


def why_read_only(group: str, column: Column) -> str:
    """The message for a write to a column that was reached through `group`. Empty if it is fine."""
    if group == VIEWED_STATE:
        return _ONLY_VIEWED.format(column.key)
    is_given = column.group == "lane" and column.position == at.ACTIONS
    if is_given or column.group not in (*BINDING, "lane"):
        return f"{column.key} is read-only: keep what changes in State"
    return ""


def subscript_error(group: str, key: Any) -> TypeError:
    group = group_name(group)
    name = key if isinstance(key, str) and key.isidentifier() else "name"
    return TypeError(
        f"{group} is not a dict or an array: declare {name} in class {group.title()}, "
        f"and write {group}.{name}"
    )
