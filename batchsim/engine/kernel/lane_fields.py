"""What a rule may read and assign of a lane, compiled or not."""

from typing import Any

from batchsim.engine.storage import layout as at
from batchsim.engine.storage.layout import Column, Layout
from batchsim.support.checks import suggestion

BINDING = ("state", "info")  # The groups that rules write.
# Fields of other types read as Python's numbers. NumPy's floats divide by zero without raising.
NUMPY_TYPES = ("float32", "float64", "uint64")
NOT_WRITABLE = "{} is read-only: keep what changes in State"


def column_of(layout: Layout, group: str, name: str) -> Column:
    if column := layout.find(group, name):
        return column
    known = [column.name for column in layout.group(group)]
    hint = suggestion(name, known) if known else f"Declare fields in a class {group.title()}."
    raise AttributeError(f"{group} has no field {name!r}. {hint}")


def writable_column(layout: Layout, group: str, name: str) -> Column:
    if is_read_only(column := column_of(layout, group, name)):
        raise AttributeError(NOT_WRITABLE.format(column.key))
    return column


def is_read_only(column: Column) -> bool:
    is_given = column.group == "lane" and column.position == at.ACTIONS
    return is_given or column.group not in (*BINDING, "lane")


def subscript_error(group: str, key: Any) -> TypeError:
    name = key if isinstance(key, str) and key.isidentifier() else "name"
    return TypeError(
        f"{group} is not a dict or an array: declare {name} in class {group.title()}, "
        f"and write {group}.{name}"
    )
