"""The compiled `lane`: a handle whose attributes are one row of every column."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.ir.code import Node, Space
from batchsim.compiler.lasting import inference
from batchsim.compiler.values import arrays, control
from batchsim.compiler.values.arithmetic import equal
from batchsim.compiler.values.arrays import Array, ArrayMemory
from batchsim.compiler.values.base import POISON, Handle
from batchsim.compiler.values.numbers import (
    INT,
    Num,
    as_kind,
    operand,
    pick,
    weak,
)
from batchsim.engine.kernel import lane_fields as fields
from batchsim.engine.kernel.fields import compiled
from batchsim.engine.kernel.lane_fields import BINDING
from batchsim.engine.names import HOLDER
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
        if fields.is_object(self.layout, self.group, name):
            return trace().call(getattr, self.holder(), name)
        column = fields.column_of(self.layout, self.group, name)
        if column.shape and self.group in BINDING:
            return compiled.read(column)
        if column.shape:
            return self.row(column).described(read_only=fields.why_read_only(self.group, column))
        if column.storage == at.SHARED:  # Read once, it is known to be the same in all lanes.
            value = trace().hoisted(("value", column.key), lambda: self.row(column).get())
        else:
            value = self.row(column).get()
        return as_kind(fields.class_of(column), value)

    def set_attribute(self, name: str, value: Any) -> None:
        if fields.is_object(self.layout, self.group, name, is_written=True):
            trace().call(setattr, self.holder(), name, value)
            return
        column = fields.writable_column(self.layout, self.group, name)
        if value is not POISON:
            control.resolved(compiled.CompiledField(column, self.row(column)).assign, value)

    def holder(self) -> Any:
        return inference.variables().prototype.roots[HOLDER]

    def subscript_error(self, key: Any) -> Exception:
        return fields.subscript_error(self.group, key)

    def parameter(self, name: str) -> Any:
        return Num(trace().function.parameters[name], INT, True)

    def word(self, index: Any, of: str = "table") -> Any:
        """Of the env's table, or of the call's list of addresses."""
        return weak(arrays.load(self._words(of), index))

    def _words(self, parameter: str) -> ArrayMemory:
        base = trace().function.parameters[parameter]
        return trace().hoisted(parameter, lambda: arrays.new_memory(Space.SHARED, INT, None, base))

    def pointer(self, address: Any) -> Node:
        return trace().cast("inttoptr", operand(address, INT), "ptr")

    def row(self, column: Column) -> Array:
        """The lane's own memory for a column. That of a number has no axes."""
        if self.start is not None and column.storage != at.SHARED:
            return self._locate(column)
        return trace().hoisted(column.key, lambda: self._locate(column))

    def array_fields(self) -> dict[Column, Array]:
        """The rows of the fields to which a rule may give other arrays."""
        columns = self.layout.columns
        return {each: self.row(each) for each in columns if each.group in BINDING and each.shape}

    def _locate(self, column: Column) -> Array:
        now, dtype, slot = trace(), np.dtype(column.dtype), column.slot
        shape = [
            self.word(slot + at.SHAPE + axis) if n is None else n
            for axis, n in enumerate(column.shape)
        ]
        size, address = arrays.dense(None, shape).size, self.word(slot + at.ADDRESS)  # type: ignore[arg-type]
        if column.storage == at.SHARED:
            table = arrays.dense(self._words("table"), ())
            base = (
                self.pointer(address) if column.shape else arrays.address(table, slot + at.NUMBER)
            )
            return arrays.dense(arrays.new_memory(Space.SHARED, dtype, size, base), shape)
        if column.storage == at.PER_CALL:
            address = pick(equal(address, 0), self.word(column.position, "call"), address)
        first = self.parameter("start") if self.start is None else self.start
        if column.storage == at.PARAM:
            first = first & self.word(slot + at.ROW_MASK)
        rows = arrays.new_memory(Space.SHARED, dtype, None, self.pointer(address))
        lane = first + self.parameter("lane") if self.start is None else first
        base = now.address(rows, operand(lane * size, INT))  # `aliasing` need not hear of it.
        is_promoted = not column.shape and column.group != "lane" and not now.findings.recursive
        label = column.key if column.group in BINDING else ""
        memory = arrays.new_memory(
            Space.ROW, dtype, size, base, name=column.key, is_promoted=is_promoted, label=label
        )
        memory.born, memory.is_setting = 0, column.storage == at.PARAM
        return arrays.dense(memory, shape)
