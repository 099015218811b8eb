"""The compiled `lane`: a handle whose attributes are one row of every column."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from batchsim.compiler.ir.code import Node, Space
from batchsim.compiler.lib.numpy.construction import as_array, is_array
from batchsim.compiler.values import arrays, control, sequences, visiting
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import POISON, Choice, Handle
from batchsim.compiler.values.context import trace
from batchsim.compiler.values.numbers import (
    INT,
    NUMBERS,
    Num,
    assigned,
    dtype_of,
    operand,
    pick,
    weak,
)
from batchsim.engine.kernel import lane_fields as fields
from batchsim.engine.kernel.lane_fields import BINDING
from batchsim.engine.storage import layout as at
from batchsim.engine.storage.layout import Column, Layout


@dataclass(eq=False)
class CompiledLane(Handle):
    """One group of a lane's fields."""

    layout: Layout
    group: str = "lane"
    start: Any = None
    """Of the first lane of a block. Otherwise it is the lane whose function is being emitted."""

    def attribute(self, name: str) -> Any:
        if self.group == "lane" and not self.layout.find("lane", name):
            return self.parameter("phase") if name == "phase" else replace(self, group=name)
        column = fields.column_of(self.layout, self.group, name)
        if column.shape:
            return (
                trace().heap[trace().fields[column.key]]
                if column.group in BINDING
                else self.row(column)
            )
        if column.storage == at.SHARED:  # Read once, it is known to be the same in all lanes.
            value = self._once(("value", column.key), lambda: self.row(column).get())
        else:
            value = self.row(column).get()
        return value if column.dtype in fields.NUMPY_TYPES else weak(value)

    def set_attribute(self, name: str, value: Any) -> None:
        column = fields.writable_column(self.layout, self.group, name)
        if value is POISON:
            return
        if isinstance(value, Choice):
            control.for_options(value, lambda option: self.set_attribute(name, option))
            return
        row = self.row(column)
        if not (
            isinstance(value, NUMBERS)
            or is_array(value)
            or (column.shape and sequences.is_sequence(value))
        ):
            raise TypeError(fields.bad_shape(column))
        given: Any = value if isinstance(value, NUMBERS) else as_array(value)
        shape, dtype = (
            (given.shape, given.dtype) if isinstance(given, Array) else ((), dtype_of(given))
        )
        may_fit = len(shape) == row.ndim and not any(
            arrays.is_static(a, b) and a != b for a, b in zip(shape, row.shape, strict=True)
        )
        fields.check_assigned(column, dtype, may_fit)
        if not column.shape:
            row.put((), given.get() if isinstance(given, Array) else assigned(given, row.dtype))
            return
        for have, wanted in zip(shape, row.shape, strict=True):
            trace().require(equal(have, wanted), ValueError, fields.bad_shape(column))
        given = replace(given if is_array(value) else as_array(value, row.dtype), shape=row.shape)
        if column.group in BINDING:
            self._bind(column, given)
        else:
            visiting.assign(row, given)

    def subscript_error(self, key: Any) -> Exception:
        return fields.subscript_error(self.group, key)

    def _bind(self, column: Column, array: Array) -> None:
        """As in Python, the field becomes another name of the array, unless that is shared."""
        now = trace()
        if visiting.is_same_view(array, now.heap[cell := now.fields[column.key]]):
            return
        others = [now.heap[other] for other in now.fields.values() if other is not cell]
        taken = set().union(*(_memories(other) for other in others))
        is_own = all(
            memory.space in (Space.STACK, Space.ARENA) and memory not in taken
            for memory in _memories(array)
        )
        if array.read_only or array.dtype != column.dtype or not is_own:
            array = visiting.copy(array, np.dtype(column.dtype))
        now.heap[cell] = array

    def parameter(self, name: str) -> Any:
        return Num(trace().function.parameters[name], INT, True)

    def word(self, index: Any, of: str = "table") -> Any:
        """Of the env's table, or of the call's list of addresses."""
        now = trace()
        memory = self._once(
            of, lambda: arrays.new_memory(Space.SHARED, INT, None, now.function.parameters[of])
        )
        return weak(arrays.load(memory, index))

    def pointer(self, address: Any) -> Node:
        return trace().cast("inttoptr", operand(address, INT), "ptr")

    def row(self, column: Column) -> Array:
        """The lane's own memory for a column. That of a number has no axes."""
        if self.start is not None and column.storage != at.SHARED:
            return self._locate(column)
        return self._once(column.key, lambda: self._locate(column))

    def _once(self, key: Any, make: Any) -> Any:
        """Work out at the top of the function what stays the same throughout."""
        now = trace()
        if (now.function, key) not in now.columns:
            with now.in_prologue():
                known, now.known = now.known, {}
                now.columns[now.function, key] = make()
                now.known = known
        return now.columns[now.function, key]

    def _locate(self, column: Column) -> Array:
        now, dtype, slot = trace(), np.dtype(column.dtype), column.slot
        shape = [
            self.word(slot + at.SHAPE + axis) if n is None else n
            for axis, n in enumerate(column.shape)
        ]
        size, address = arrays.dense(None, shape).size, self.word(slot + at.ADDRESS)  # type: ignore[arg-type]
        read_only = fields.NOT_WRITABLE.format(column.key) if fields.is_read_only(column) else ""
        if column.storage == at.SHARED:
            table = arrays.dense(now.columns[now.function, "table"], ())
            base = (
                self.pointer(address) if column.shape else arrays.address(table, slot + at.NUMBER)
            )
            return arrays.dense(
                arrays.new_memory(Space.SHARED, dtype, size, base), shape, read_only
            )
        if column.storage == at.PER_CALL:
            address = pick(equal(address, 0), self.word(column.position, "call"), address)
        first = self.parameter("start") if self.start is None else self.start
        if column.storage == at.PARAM:
            first = first & self.word(slot + at.ROW_MASK)
        rows = arrays.new_memory(Space.SHARED, dtype, None, self.pointer(address))
        lane = first + self.parameter("lane") if self.start is None else first
        base = arrays.address(arrays.dense(rows, ()), lane * size)
        is_promoted = not column.shape and column.group != "lane" and not now.findings.recursive
        label = column.key if column.group in BINDING else ""
        memory = arrays.new_memory(
            Space.ROW, dtype, size, base, name=column.key, is_promoted=is_promoted, label=label
        )
        memory.born = 0
        return arrays.dense(memory, shape, read_only)


def _memories(array: Array) -> set[Any]:
    """Where its items may lie."""
    return {memory for memory in array.memory.sources if not memory.sources} or {array.memory}
