"""Moving a lane's data: between memory, its draft and its outputs. Each has a plain twin."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils, config

from batchsim.engine.kernel.lane_type import WORD, LaneCode, LaneType, is_drafted, readable
from batchsim.engine.kernel.plain_lane import Place, PlainLane
from batchsim.engine.state.layout import Column, Layout
from batchsim.jit.compiler import primitive

_VECTOR_BYTES = 32


def block_opener(layout: Layout) -> Any:
    """`open_block(table, call, start, phase)`: the lane at `start`, where a block's loops begin."""

    @primitive(
        lambda storage, call, start, phase: PlainLane(Place(layout, storage, call, start, phase))
    )
    def open_block(typing_context: Any, table: Any, call: Any, start: Any, phase: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            code = LaneCode(context, builder, signature.return_type)
            table, call = (builder.inttoptr(address, WORD.as_pointer()) for address in args[:2])
            code.handle.table = readable(table, 8 * layout.table_size)
            code.handle.call = readable(call, 8 * (1 + max(c.position for c in layout.columns)))
            code.handle.start, code.handle.phase = args[2:]
            return code.handle._getvalue()

        return LaneType(layout)(*[types.int64] * 4), codegen

    return open_block


def _lane_operation(emit: Callable[[LaneCode], None], plain: Callable[[Place], None]) -> Any:
    def operation(typing_context: Any, lane: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
            emit(LaneCode(context, builder, lane, args[0]))

        return types.void(lane), codegen

    return primitive(lambda lane: plain(lane.place_))(operation)


def _emit_load(code: LaneCode) -> None:
    for column in code.drafted:
        if column.group != "info":
            for index in range(int(np.prod(column.shape))):  # type: ignore[arg-type]
                source, target = (
                    code.builder.gep(pointer, [WORD(index)])
                    for pointer in (code.row(column), code.place(column))
                )
                code.builder.store(code.read(column, source), target)
    # This emits nothing, but keeps the loads out of a rule's branches, where they would need masks.
    nothing = ir.FunctionType(ir.VoidType(), [])
    code.builder.call(code.builder.module.declare_intrinsic("llvm.sideeffect", fnty=nothing), [])


def _emit_save(code: LaneCode, group: str = "state") -> None:
    for column in filter(is_drafted, code.layout.group(group)):
        code.write(column, code.row(column), code.builder.load(code.place(column)))


def _assignment(pairs: Callable[[Layout], Iterator[tuple[Column, Column]]], save: str = "") -> Any:
    """Copy each (target, source) of `pairs`; then write the group `save` back to memory."""

    def emit(code: LaneCode) -> None:
        for target, source in pairs(code.layout):
            if target.shape:
                code.fill_row(target, code.row(source))
            else:
                kinds = (from_dtype(np.dtype(column.dtype)) for column in (source, target))
                code.set(target, code.context.cast(code.builder, code.get(source), *kinds))
        _emit_save(code, save)

    def plain(place: Place) -> None:
        for target, source in pairs(place.layout):
            place.rows(target)[0] = place.rows(source)[0]

    return _lane_operation(emit, plain)


def _pairs(layout: Layout, targets: str, sources: str) -> Iterator[tuple[Column, Column]]:
    for target in layout.group(targets):
        if source := layout.find(sources, target.name):
            yield target, source


# Fill the draft from memory, and write its state back.
load = _lane_operation(_emit_load, lambda place: None)
save = _lane_operation(_emit_save, lambda place: None)
# Give the state, or the info, its declared values.
clear_state = _assignment(lambda layout: _pairs(layout, "state", "initial_state"))
clear_info = _assignment(lambda layout: _pairs(layout, "info", "initial_info"))
# Write the info out, with the fields that mirror the state.
report = _assignment(lambda layout: _pairs(layout, "info", "state"), save="info")


def span(name: str) -> Any:
    """`span(name)(lane, count)`: the rows of `count` lanes in one column, as a flat array."""

    def plain(lane: PlainLane, count: int) -> np.ndarray:
        return lane.place_.rows(lane.place_.layout.column(f"lane.{name}"))[:count].reshape(-1)

    @primitive(plain)
    def rows(typing_context: Any, lane: Any, count: Any) -> Any:
        column = lane.layout.column(f"lane.{name}")
        flat = types.Array(from_dtype(np.dtype(column.dtype)), 1, "C")

        def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            code = LaneCode(context, builder, lane, args[0])
            return code.array(flat, code.row(column), [builder.mul(args[1], code.size(column))])

        return flat(lane, types.int64), codegen

    return rows


def _plain_set_param(lane: PlainLane, slot: int, value: Any) -> None:
    column = next(column for column in lane.place_.layout.columns if column.slot == slot)
    lane.place_.rows(column)[0] = value


@primitive(_plain_set_param)
def set_param(typing_context: Any, lane: Any, slot: Any, value: Any) -> Any:
    """Write a parameter chosen at run time. It has a row for each lane, and `value`'s type."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        handle = LaneCode(context, builder, lane, args[0]).handle
        address = builder.load(builder.gep(handle.table, [args[1]]))
        column = builder.inttoptr(address, args[2].type.as_pointer())
        builder.store(args[2], builder.gep(column, [builder.add(handle.start, handle.offset)]))

    return types.void(lane, types.int64, value), codegen


@primitive(lambda array, index: None)
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start to bring the item at a flat `index` into the cache. Any index is harmless."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        item = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        options = [cgutils.int32_t(value) for value in (0, 3, 1)]  # To read, keep, as data.
        kind = ir.FunctionType(ir.VoidType(), [item.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [item, *options])

    return types.void(array, types.int64), codegen


def _plain_copy(target: Any, target_at: int, source: Any, source_at: int, count: int) -> None:
    values = source.reshape(-1)[source_at : source_at + count]
    target.reshape(-1)[target_at : target_at + count] = values


@primitive(_plain_copy)
def copy_items(
    typing_context: Any, target: Any, target_at: Any, source: Any, source_at: Any, count: Any
) -> Any:
    """Copy `count` items between contiguous arrays of one dtype, at flat offsets."""
    if target.dtype != source.dtype or target.layout != "C" or source.layout != "C":
        return None

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointers = []
        for kind, value, offset in ((target, *args[:2]), (source, *args[2:4])):
            array = context.make_array(kind)(context, builder, value)
            if config.BOUNDSCHECK:
                for edge in (offset, builder.add(offset, args[4])):
                    cgutils.do_boundscheck(
                        context, builder, edge, builder.add(array.nitems, WORD(1))
                    )
            pointers.append(builder.gep(array.data, [offset]))
        item_bytes = context.get_abi_sizeof(context.get_data_type(target.dtype))
        _emit_copy(builder, pointers, builder.mul(args[4], WORD(item_bytes)))

    return types.void(target, types.int64, source, types.int64, types.int64), codegen


def _emit_copy(builder: Any, pointers: list[Any], size: Any) -> None:
    """A short run moves as four vectors, which may overlap: calling memcpy would cost more."""
    target, source = (builder.bitcast(pointer, cgutils.voidptr_t) for pointer in pointers)
    last = builder.sub(size, WORD(_VECTOR_BYTES))
    is_short = builder.icmp_unsigned("<=", last, WORD(3 * _VECTOR_BYTES))
    with builder.if_else(is_short) as (short, other):
        with short:
            for start in range(0, 4 * _VECTOR_BYTES, _VECTOR_BYTES):
                offset = builder.select(
                    builder.icmp_signed("<", last, WORD(start)), last, WORD(start)
                )
                places = (builder.gep(pointer, [offset]) for pointer in (target, source))
                cgutils.raw_memcpy(builder, *places, WORD(_VECTOR_BYTES), 1)
        with other:
            cgutils.raw_memcpy(builder, target, source, size, 1)
