"""Fields in compiled rules. While a rule runs, a named cell holds the array of each.

Few rules can tell whether a field has an array or a copy of it, and to find out which it should be
may take tests at run time. So at first a field gets a copy wherever another may have the array, and
`aliasing` is told. If it finds that such a copy shows, the rule is compiled again, *exactly*: then
a second cell for each field holds what it has borrowed, or None.
"""

import functools
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.ir.code import Space
from batchsim.compiler.lib.numpy import complex_functions, construction, losses
from batchsim.compiler.values import arrays, control, visiting
from batchsim.compiler.values.aliasing import FIELDS, Event, Use
from batchsim.compiler.values.arithmetic import both, either, equal
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.numbers import BOOL, Flag, Num, assigned, bitcast, weak
from batchsim.compiler.values.refs import Cell
from batchsim.engine.kernel.fields import overlapping
from batchsim.engine.kernel.fields.assignment import Field, is_watched
from batchsim.engine.storage.layout import Column

_LOAN = " borrows"  # After a field's key, it names the second cell.


def open_fields(rows: dict[Column, Array]) -> None:
    """Start a lane's function, in which each of these fields has its own row."""
    now = trace()
    now.named_cells = {column.key: Cell.holding(_given(column, rows[column])) for column in rows}
    if FIELDS in now.findings.by_reference:
        now.named_cells |= {column.key + _LOAN: Cell.holding(None) for column in rows}


def read(column: Column) -> Array:
    _set_loan(column.key, None)
    return _held(column.key)


def save(rows: dict[Column, Array]) -> None:
    """Copy the fields' arrays to their rows, all at once."""
    now, sources = trace(), {}
    for column, row in rows.items():
        if isinstance(array := _held(column.key), Array):
            arrays.note(Use.READ, array.memory)
            is_safe = overlapping.is_apart_from_rows(array, row)
            sources[column] = array if is_safe else visiting.copy(array)
    logged = len(now.events)
    for column, array in sources.items():
        visiting.copy_into(rows[column], array)
    del now.events[logged:]  # The rule has ended, so these writes cannot reveal a copy.
    for column, row in rows.items():
        arrays.note(Use.BORN, row.memory)
        now.heap[now.named_cells[column.key]] = _given(column, row)
        _set_loan(column.key, None)


class CompiledField(Field):
    def __init__(self, column: Column, row: Array) -> None:
        super().__init__(column)
        self._row = row

    def require(self, condition: Flag, message: str) -> None:
        """What is wrong in every lane is refused. Otherwise the lanes are checked as they run."""
        if isinstance(condition, Num):
            trace().require(condition, TypeError, message)
        elif not condition:
            raise TypeError(message)

    def require_kept(self, value: Any) -> None:
        losses.require_kept(value, self._row.dtype, self.column.key)

    def is_complex(self, value: Any) -> bool:
        return complex_functions.is_complex(value)

    def as_array(self, value: Any, dtype: np.dtype | None = None) -> Array:
        """With a dtype its shape has been checked, so it gets the field's, which is a constant."""
        array = construction.as_array(value, dtype)
        return array if dtype is None else array.described(shape=self._row.shape)

    def has_shape_of(self, array: Array) -> Flag:
        lengths = map(equal, array.shape, self._row.shape)
        return functools.reduce(both, lengths, array.ndim == self._row.ndim)

    def number_in(self, array: Array) -> Any:
        return array.get()

    def store(self, value: Any) -> None:
        if self.column.shape:
            visiting.assign(self._row, value)
        else:
            self._row.put((), assigned(value, self._row.dtype))

    def bind(self, array: Array) -> None:
        now, key = trace(), self.column.key
        if now.is_recursive:  # `aliasing` does not follow a loan through calls.
            now.findings.by_reference.add(FIELDS)
        if visiting.is_same_view(array, old := _held(key)) and not array.read_only:
            _set_loan(key, None)
            _give(key, _given(self.column, array))
        elif key + _LOAN in now.named_cells:
            self._bind_exactly(array)
        else:
            _give(key, _given(self.column, self._safe_to_hold(array)))
            arrays.note(Use.RELEASE, old.memory)

    def _safe_to_hold(self, array: Array) -> Array:
        """The array if it is certainly the field's to have, and otherwise a copy."""
        others = _others(self.column.key)
        answers = {overlapping.known_overlap(array, other) for other in others}
        if array.read_only:  # Where paths have met, that may hold on only some of them.
            answers = {None if array.memory.is_merged else True}
        if answers <= {False}:
            return array
        copy, use = visiting.copy(array), Use.BORROW if True in answers else Use.GUESS
        if use is Use.GUESS or not array.read_only:
            held = [other.memory for other in others if overlapping.is_whole(other)]
            trace().events.append(Event(use, copy.memory, array.memory, held=held))
        return copy

    def _bind_exactly(self, array: Array) -> None:
        key = self.column.key

        def take(held: Array, loan: Array | None) -> None:
            _give(key, _given(self.column, held))
            _set_loan(key, loan)

        if array.read_only:
            take(visiting.copy(array), None)
        else:
            control.branch(
                _is_taken(array, key),
                lambda: take(visiting.copy(array), array),
                lambda: take(array, None),
            )
        for borrower in _keys():
            control.resolved(functools.partial(_claim, borrower), _held(borrower + _LOAN))


def _claim(key: str, original: Array | None) -> None:
    """Let a field have the array that it has borrowed, if no other has it any longer."""
    if original is None:
        return

    def end_loan() -> None:
        copy = _held(key)
        moved = original.described(field=copy.field, is_field=copy.is_field)
        _set_loan(key, None)
        control.branch(_is_unchanged(original, copy), lambda: _give(key, moved))

    control.branch(_is_taken(original, key), lambda: None, end_loan)


def _is_unchanged(original: Array, copy: Array) -> Flag:
    """Whether an array still has the bits that were copied from it."""
    now, made = trace(), copy.memory.born
    arrays.note(Use.READ, original.memory)
    latest = max(original.memory.written, now.wrote_anywhere, *now.loop_starts)
    if latest < made and not copy.memory.is_merged and original.memory.space is not Space.POINTER:
        return True
    is_same = visiting.variable(True, BOOL)
    for index in visiting.indices(copy.shape):
        items = (_bits(array.get(*index)) for array in (original, copy))
        is_same.put((), both(is_same.get(), equal(*items)))
    return weak(is_same.get())


def _bits(item: Any) -> Any:
    if item.dtype.kind != "f":
        return item
    whole = np.dtype(f"i{item.dtype.itemsize}")
    return bitcast(item, whole) if isinstance(item, Num) else item.view(whole)


def _is_taken(array: Array, taker: str) -> Flag:
    is_taken: Flag = False
    for other in _others(taker):
        is_taken = either(is_taken, overlapping.overlap(array, other))
    return is_taken


def _keys() -> list[str]:
    return [key for key in trace().named_cells if not key.endswith(_LOAN)]


def _others(key: str) -> list[Array]:
    return [_held(other) for other in _keys() if other != key]


def _held(key: str) -> Any:
    return trace().heap[trace().named_cells[key]]


def _give(key: str, content: Array | None) -> None:
    trace().heap[trace().named_cells[key]] = content


def _set_loan(key: str, original: Array | None) -> None:
    if key + _LOAN in trace().named_cells and _held(key + _LOAN) is not original:
        _give(key + _LOAN, original)


def _given(column: Column, array: Array) -> Array:
    """The array, as a rule gets it from this field."""
    if not is_watched(column) or (array.field == column.key and array.is_field is True):
        return array
    return array.described(field=column.key, is_field=True)
