"""One constant out of a table of them, with a lookup for each number in it.

The rows are sorted by their *form*, such as "a float" or "a tuple of three". Each form makes one
value, column by column, and only these few are merged.
"""

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from batchsim.compiler.frontend import classes
from batchsim.compiler.values import control
from batchsim.compiler.values.arrays import Array, constant_array
from batchsim.compiler.values.base import POISON, is_constant, parts_of, with_parts
from batchsim.compiler.values.composites import Method
from batchsim.compiler.values.numbers import (
    NUMBERS,
    Num,
    Size,
    dtype_of,
    is_long,
    kinds_of,
    number_of,
)
from batchsim.compiler.values.tables.families import is_member, is_string, one_of
from batchsim.compiler.values.tables.lookups import integer_at, looked_up

_Form = tuple[Callable[[Sequence[Any], Num], object], object]
"""The function that reads such a column, and what all its rows have in common."""


def is_row(value: object) -> bool:
    """Whether a table can hold it: a constant, or a method of one."""
    if isinstance(value, Method):
        return is_constant(value.parts())
    if isinstance(value, tuple):
        return all(map(is_row, value))
    return is_constant(value)


def tabulated(rows: Sequence[Any], index: Size, promotes: bool = False) -> Any:
    """`rows[index]`, for an index that is known to be in range. See `arrive` for `promotes`."""
    if not isinstance(index, Num):
        return rows[index]
    if all(row is rows[0] for row in rows):
        return rows[0]
    by_class: dict[type, _Form] = {}
    forms = [by_class.get(type(row)) or _form_of(row, by_class, promotes) for row in rows]
    models = dict(zip(forms, rows, strict=True))
    if len(models) == 1:
        return forms[0][0](rows, index)
    values = []
    for form, model in models.items():  # The model fills the rows of other forms.
        column = [row if own == form else model for row, own in zip(rows, forms, strict=True)]
        values.append(form[0](column, index))
    places = {form: place for place, form in enumerate(models)}
    return control.merged_item(values, integer_at([places[x] for x in forms], index), promotes)


def by_parts(rows: Sequence[Any], index: Num) -> Any:
    """For tuples, slices, lists or dicts of one layout: one more, whose parts vary."""
    columns = zip(*(parts_of(row) or () for row in rows), strict=True)
    return with_parts(rows[0], [tabulated(column, index) for column in columns])


def _form_of(row: Any, by_class: dict[type, _Form], promotes: bool) -> _Form:
    """A form that the row's class settles is added to `by_class`."""
    kind = type(row)
    if kind is int:
        return (one_of, False) if is_long(row) else (_number, int)
    if isinstance(row, tuple | slice):
        return by_parts, (kind, len(parts_of(row) or ()))
    if isinstance(row, np.ndarray):
        return (one_of, False) if is_member(row) else (_array, (row.dtype, row.ndim))
    if isinstance(row, Method):
        return _method, id(row.function)
    has_class = isinstance(row, enum.Enum) or classes.is_users(kind)
    if isinstance(row, NUMBERS) and (promotes or not has_class):
        by_class[kind] = _number, kinds_of(row)
    elif row is not POISON and is_member(row):
        by_class[kind] = one_of, is_string(row)
    else:
        return _first, id(row)
    return by_class[kind]


def _first(rows: Sequence[object], index: Num) -> object:
    return rows[0]


def _number(rows: Sequence[Any], index: Num) -> object:
    (kind,) = kinds_of(rows[0])
    found = looked_up(np.array(rows, dtype_of(rows[0])), index)
    return number_of(kind, found.node) if isinstance(found, Num) else kind(found)


def _method(rows: Sequence[Method], index: Num) -> Method:
    return Method(rows[0].function, tabulated([row.owner for row in rows], index))


def _array(rows: Sequence[np.ndarray], index: Num) -> object:
    """A view of one constant that has the items of them all."""
    originals = {id(row): constant_array(row) for row in rows}
    if len(originals) == 1:
        return rows[0]
    sizes = [math.prod(array.shape) for array in originals.values()]
    starts = dict(zip(originals, np.cumsum([0, *sizes]).tolist(), strict=False))
    whole = constant_array(np.concatenate([array.memory.contents for array in originals.values()]))
    whole.memory.sources = {array.memory for array in originals.values()}
    whole.memory.is_rearranged = any(source.is_rearranged for source in whole.memory.sources)
    layouts = [(x.shape, x.strides, x.identity) for x in (originals[id(row)] for row in rows)]
    shape, strides, identity = by_parts(layouts, index)
    offset = integer_at([starts[id(row)] for row in rows], index)
    result = Array(whole.memory, shape, strides, offset, whole.read_only)
    result.identity = identity
    return result
