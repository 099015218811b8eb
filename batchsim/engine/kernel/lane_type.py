"""The compiled `lane`: a handle whose attributes are one row of every column.

`lane.reward` reads or writes memory. The numbers in `lane.state`, `lane.params` and `lane.info`
live in a *draft* on the stack instead, which `load` fills and `save` writes back. LLVM keeps a
draft in registers, so a rule's branches become selects and the loop over lanes vectorises.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils, config
from numba.core.errors import TypingError
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
)

from batchsim.engine.state import layout as at
from batchsim.engine.state.layout import Column, Layout
from batchsim.jit.fingerprint import fingerprint
from batchsim.support.checks import suggestion

WORD = ir.IntType(64)
_GROUPS = ("state", "params", "tables", "options", "info", "config")
READ_ONLY = ("params", "tables", "options", "config")
_MAX_DRAFTED_ACTION = 16


class LaneType(types.Type):
    """The handle, seen through one group of columns."""

    def __init__(self, layout: Layout, group: str = "lane") -> None:
        self.layout, self.group = layout, group
        super().__init__(f"{group}#{fingerprint(layout)[:10]}")

    def through(self, group: str) -> "LaneType":
        return LaneType(self.layout, group)


@register_model(LaneType)
class _LaneModel(models.StructModel):
    def __init__(self, manager: Any, lane_type: LaneType) -> None:
        members = [(name, types.CPointer(types.int64)) for name in ("table", "call")]
        members += [(name, types.int64) for name in ("start", "offset", "phase")]
        super().__init__(manager, lane_type, [*members, ("draft", types.voidptr)])


def value_type(column: Column) -> Any:
    number = from_dtype(np.dtype(column.dtype))
    if not column.shape:
        return number
    read_only = column.group in READ_ONLY or column.position == at.ACTIONS
    return types.Array(number, len(column.shape), "C", readonly=read_only)


def readable(pointer: Any, size: int) -> Any:
    """Tell LLVM that `size` bytes can always be read here, so that a load may leave a branch."""
    pointer.set_metadata("dereferenceable", pointer.module.add_metadata([WORD(size)]))
    return pointer


def is_drafted(column: Column) -> bool:
    if column.key == "lane.action":
        return all(n is not None and n <= _MAX_DRAFTED_ACTION for n in column.shape)
    return column.group in ("state", "params", "info") and not column.shape


class LaneCode:
    """Emits the loads and stores behind one handle."""

    def __init__(self, context: Any, builder: Any, lane_type: LaneType, value: Any = None) -> None:
        self.context, self.builder, self.layout = context, builder, lane_type.layout
        self.handle = cgutils.create_struct_proxy(lane_type)(context, builder, value=value)
        self.drafted = [column for column in self.layout.columns if is_drafted(column)]
        self.draft_type = ir.LiteralStructType(
            [ir.ArrayType(self._item(c), math.prod(n or 1 for n in c.shape)) for c in self.drafted]
        )

    def get(self, column: Column) -> Any:
        """The column's value for this lane: a number, or an array over its row."""
        pointer = self.place(column)
        if column.shape:
            return self.array(value_type(column), pointer, self.shape(column))
        value = self.builder.load(pointer) if is_drafted(column) else self.read(column, pointer)
        is_flag = column.dtype == "bool"
        return self.builder.icmp_unsigned("!=", value, value.type(0)) if is_flag else value

    def set(self, column: Column, value: Any) -> None:
        if column.dtype == "bool":
            value = self.builder.zext(value, self._item(column))
        if is_drafted(column):
            self.builder.store(value, self.place(column))
        else:
            self.write(column, self.place(column), value)

    def place(self, column: Column) -> Any:
        """Where rules find the column: in the draft if it is there, else in memory."""
        if not is_drafted(column):
            return self.row(column)
        draft = self.builder.bitcast(self.handle.draft, self.draft_type.as_pointer())
        return cgutils.gep_inbounds(self.builder, draft, 0, self.drafted.index(column), 0)

    def row(self, column: Column) -> Any:
        """A pointer to this lane's row in memory."""
        builder, handle = self.builder, self.handle
        if column.storage == at.SHARED and not column.shape:
            number = builder.gep(handle.table, [WORD(column.slot + at.NUMBER)], inbounds=True)
            return builder.bitcast(number, self._item(column).as_pointer())
        address = self.word(column, at.ADDRESS)
        if column.storage == at.PER_CALL:
            given = self._constant(builder.gep(handle.call, [WORD(column.position)]))
            address = builder.select(builder.icmp_signed("==", address, WORD(0)), given, address)
        pointer = builder.inttoptr(address, self._item(column).as_pointer())
        if column.storage == at.SHARED:
            return pointer
        start, size = handle.start, self.size(column)
        if config.BOUNDSCHECK:
            lane = builder.add(start, handle.offset)
            cgutils.do_boundscheck(self.context, builder, lane, self.word(column, at.ROWS))
        if column.storage == at.PARAM:
            start = builder.and_(start, self.word(column, at.ROW_MASK))
        for index in (start, handle.offset):
            pointer = builder.gep(pointer, [builder.mul(index, size)], inbounds=True)
        return pointer

    def read(self, column: Column, pointer: Any) -> Any:
        if column.storage == at.SHARED:
            return self._constant(pointer)
        return self._own_memory(self.builder.load(pointer), column)

    def write(self, column: Column, pointer: Any, value: Any) -> None:
        self._own_memory(self.builder.store(value, pointer), column)

    def word(self, column: Column, index: int) -> Any:
        return self._constant(self.builder.gep(self.handle.table, [WORD(column.slot + index)]))

    def shape(self, column: Column) -> list[Any]:
        return [
            self.word(column, at.SHAPE + axis) if size is None else WORD(size)
            for axis, size in enumerate(column.shape)
        ]

    def size(self, column: Column) -> Any:
        total = WORD(1)
        for size in self.shape(column):
            total = self.builder.mul(total, size)
        return total

    def array(self, array_type: Any, pointer: Any, shape: list[Any]) -> Any:
        """A view that owns nothing, so that no reference is counted."""
        from numba.np.arrayobj import populate_array  # Slow, and not needed with a warm cache.

        array = self.context.make_array(array_type)(self.context, self.builder)
        strides = [WORD(self.context.get_abi_sizeof(pointer.type.pointee))]
        for size in shape[:0:-1]:
            strides.insert(0, self.builder.mul(strides[0], size))
        populate_array(array, pointer, shape, strides, strides[-1], meminfo=None)
        return array._getvalue()

    def fill_row(self, column: Column, source: Any) -> None:
        item_bytes = np.dtype(column.dtype).itemsize
        cgutils.raw_memmove(self.builder, self.row(column), source, self.size(column), item_bytes)

    def require(self, condition: Any, message: str) -> None:
        with self.builder.if_then(self.builder.not_(condition), likely=False):
            self.context.call_conv.return_user_exc(self.builder, ValueError, (message,))

    def _item(self, column: Column) -> Any:
        return self.context.get_data_type(from_dtype(np.dtype(column.dtype)))

    def _constant(self, pointer: Any) -> Any:
        """A load of something that no kernel changes, so that it can leave the loop."""
        load = self.builder.load(pointer, align=1)
        load.set_metadata("invariant.load", self.builder.module.add_metadata([]))
        return load

    def _own_memory(self, access: Any, column: Column) -> Any:
        """Tell LLVM that columns never overlap; it would otherwise test each pair at run time."""
        module = self.builder.module
        kind = module.add_metadata([column.key, module.add_metadata(["columns"]), WORD(0)])
        access.set_metadata("tbaa", module.add_metadata([kind, kind, WORD(0)]))
        return access


@infer_getattr
class _LaneAttributes(AttributeTemplate):
    key = LaneType

    def generic_resolve(self, lane: LaneType, name: str) -> Any:
        if column := lane.layout.find(lane.group, name):
            return value_type(column)
        if lane.group == "lane":
            return lane.through(name) if name in _GROUPS else {"phase": types.int64}.get(name)
        known = [column.name for column in lane.layout.group(lane.group)]
        raise TypingError(f"{lane.group} has no field {name!r}. {suggestion(name, known)}")


@lower_getattr_generic(LaneType)
def _get_attribute(context: Any, builder: Any, lane: LaneType, value: Any, name: str) -> Any:
    code = LaneCode(context, builder, lane, value)
    if column := lane.layout.find(lane.group, name):
        return code.get(column)
    return code.handle.phase if name == "phase" else value


@lower_setattr_generic(LaneType)
def _set_attribute(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    lane, given = signature.args
    column = lane.layout.column(f"{lane.group}.{name}")
    if lane.group in READ_ONLY:
        raise TypingError(f"{column.key} is read-only: keep what changes in State")
    code = LaneCode(context, builder, lane, args[0])
    value = context.cast(builder, args[1], given, value_type(column))
    if not column.shape:
        code.set(column, value)
        return
    source = context.make_array(value_type(column))(context, builder, value)
    for got, wanted in zip(
        cgutils.unpack_tuple(builder, source.shape), code.shape(column), strict=True
    ):
        code.require(builder.icmp_signed("==", got, wanted), f"{column.key} must keep its shape")
    code.fill_row(column, source.data)
