"""Loops over the items of arrays, with broadcasting. Small arrays are unrolled."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.ir.arrays.loops import NEXT_ITEM
from batchsim.compiler.ir.code import Block, Space, constant
from batchsim.compiler.staging import Pointer
from batchsim.compiler.staging.calls import inlined_routine
from batchsim.compiler.values.aliasing import Use
from batchsim.compiler.values.arithmetic import both, either, equal
from batchsim.compiler.values.arrays import (
    UNCHANGED,
    UNROLLED,
    Array,
    address,
    allocate,
    constant_array,
    covers,
    forget,
    is_same_length,
    is_static,
    note,
    stretched,
)
from batchsim.compiler.values.base import is_same
from batchsim.compiler.values.numbers import (
    BOOL,
    INT,
    Flag,
    Num,
    Size,
    operand,
    pick,
    weak,
)

_LONGEST_PLAIN_CHANNEL = 48  # In items. A longer channel is stored a vector at a time.


def count(length: Size, unrolled: int = UNROLLED) -> Iterator[Size]:
    """Like `range`, for a `for` statement in the compiler that emits a loop's body.

    Up to `unrolled` rounds it gives each index. Otherwise it emits a loop and gives its counter,
    once. The body may write arrays, but must not change the heap.
    """
    if not isinstance(length, Num) and length <= unrolled:
        yield from range(length)
        return
    now = trace()
    began, before, header = now.tick(), now.known, Block.taking(["i64"])
    counter = Num(header.phis[0], INT, True)
    now.jump(header, constant("i64", 0))
    now.block, now.known = header, {}
    now.block, after = now.split(operand(counter < length, BOOL))
    yield counter
    following = now.binary(NEXT_ITEM, counter.node, constant("i64", 1))
    now.jump(header, following)
    now.block = after
    # What was known before the loop still is, for any memory that the loop did not write.
    kept = before.items() if now.wrote_anywhere < began else ()
    now.known = {memory: known for memory, known in kept if memory.written < began}


def indices(shape: Sequence[Size], unrolled: int = UNROLLED) -> Iterator[tuple[Size, ...]]:
    """Like `np.ndindex`. Of a large shape, only a short last axis is unrolled."""
    if not shape:
        yield ()
        return
    is_small = is_static(*shape) and math.prod(shape) <= unrolled
    for first in count(shape[0], unrolled if is_small else 1):
        for rest in indices(shape[1:], unrolled if is_small else 4):
            yield first, *rest


def simplified(*arrays: Array) -> list[Array]:
    """Views of arrays of one shape, with neighbouring axes merged wherever all of them allow it."""
    shape: list[Size] = []
    strides: list[list[Size]] = []
    for axis, length in enumerate(arrays[0].shape):
        steps = [array.strides[axis] for array in arrays]
        if is_same(length, 1):
            continue
        if shape and all(
            _spans(outer, step, length) for outer, step in zip(strides[-1], steps, strict=True)
        ):
            shape[-1], strides[-1] = shape[-1] * length, steps
        else:
            shape.append(length)
            strides.append(steps)
    return [
        replace(array, shape=tuple(shape), strides=tuple(steps[place] for steps in strides))
        for place, array in enumerate(arrays)
    ]


def _spans(outer: Size, step: Size, length: Size) -> bool:
    """Whether the stride `outer` is certainly `step * length`, so that two axes can be one."""
    if is_static(step, length):
        return is_same(outer, step * length)
    return (is_same(step, 0) and is_same(outer, 0)) or (is_same(step, 1) and is_same(outer, length))


def broadcast_shape(*shapes: Sequence[Size]) -> tuple[Size, ...]:
    """`np.broadcast_shapes`. Lengths that vary are checked when the code runs."""
    result: list[Size] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis in range(-len(shape), 0):
            a, b = result[axis], shape[axis]
            if is_same(b, 1) or covers(a, b):
                continue
            if is_same(a, 1) or covers(b, a):
                result[axis] = b
            else:
                fits = either(equal(a, b), either(equal(a, 1), equal(b, 1)))
                shown = [piece for shape in shapes for piece in (" ", tuple(shape))]
                message = "operands could not be broadcast together with shapes"
                trace().require(fits, ValueError, message, *shown)
                result[axis] = b if isinstance(a, Num) else a
                if isinstance(a, Num) and isinstance(b, Num):
                    result[axis] = stretched(a, b)
    return tuple(result)


def broadcast_to(array: Array, shape: Sequence[Size]) -> Array:
    """A view with this shape, in which an axis of length 1 is repeated by a stride of 0."""
    extra = array.ndim - len(shape)  # Leading axes of length 1 may be dropped.
    wanted = [1] * extra + list(shape)
    fits: Flag = True
    strides = [0] * -extra
    for have, step, want in zip(array.shape, array.strides, wanted[max(-extra, 0) :], strict=True):
        is_kept = is_same_length(have, want) or (not is_same(have, 1) and equal(have, want))
        fits = both(fits, covers(want, have) or either(is_kept, equal(have, 1)))
        strides.append(pick(is_kept, step, 0))  # `ir.arrays.loops` looks for such a choice.
    message = "could not broadcast input array from shape "
    trace().require(fits, ValueError, message, array.shape, " into shape ", tuple(shape))
    return replace(array, shape=tuple(shape), strides=tuple(strides[max(extra, 0) :]))


def overlaps(a: Array, b: Array) -> bool:
    """Whether two arrays may share memory."""
    kinds = {a.memory.space, b.memory.space}
    return a.memory is b.memory or (Space.POINTER in kinds and Space.CONSTANT not in kinds)


def is_same_view(a: Array, b: Array) -> bool:
    layouts = [(array.offset, *array.shape, *array.strides) for array in (a, b)]
    return a.memory is b.memory and a.ndim == b.ndim and all(map(is_same, *layouts))


def is_identical(a: Array, b: Array) -> Flag:
    """`a is b`."""
    memories = {a.memory, b.memory}
    are_old = all(x.is_merged or x.space not in (Space.STACK, Space.ARENA) for x in memories)
    if are_old and (len(memories) > 1 or a.memory.is_merged):
        for memory in memories:
            memory.keep_identity()
    return weak(both(*map(equal, a.identity, b.identity)))


def fill(
    target: Array, function: Callable[..., object], *operands: object, unrolled: int = UNROLLED
) -> Array:
    """`target[...] = function(*operands)`, item by item. Operands are numbers or Arrays."""
    views = {}
    for place, given in enumerate(operands):
        if isinstance(given, Array):
            is_safe = not overlaps(given, target) or is_same_view(given, target)
            views[place] = broadcast_to(given if is_safe else copy(given), target.shape)
    flat, *sources = simplified(target, *views.values())
    if _is_channel(flat):
        flat_views = dict(zip(views, sources, strict=True))
        flat_operands = [flat_views.get(place, given) for place, given in enumerate(operands)]
        _store_channel(flat, fill(allocate(flat.shape, flat.dtype), function, *flat_operands))
        return target
    items = list(operands)
    for index in indices(flat.shape, unrolled):
        for place, source in zip(views, sources, strict=True):
            items[place] = source.get(*index)
        flat.put(index, function(*items))
    return target


def _is_channel(row: Array) -> bool:
    """Whether it is a long row with small gaps between its items, like one colour of an image."""
    is_row = row.ndim == 1 and is_static(*row.shape, *row.strides)
    return (
        is_row
        and row.size > _LONGEST_PLAIN_CHANNEL
        and row.strides[0] * row.dtype.itemsize in range(2, 17)
        and row.strides[0] > 1
    )


def _store_channel(row: Array, items: Array) -> None:
    """`row[:] = items`, a vector at a time. LLVM would store a channel's items one by one."""
    dtype, chunk = row.memory.stored_as, 32 // row.dtype.itemsize
    span = chunk * row.strides[0]
    # A chunk includes the gap after its last item. The row's last item may have no such gap.
    chunks = (row.size - 1) // chunk
    for index in count(chunks, 4):
        target = Pointer(address(row, index * chunk * row.strides[0]), dtype, span)
        _interleave(target, Pointer(address(items, index * chunk), dtype, chunk))
    forget(row.memory)
    for index in count(row.size - chunks * chunk, 8):
        row.put([chunks * chunk + index], items.get(chunks * chunk + index))


@inlined_routine
def _interleave(target: Pointer, source: Pointer) -> None:
    """Spread one vector evenly over a longer one. The items in between are written back."""
    old, new = target[0], source[0]
    span, stride = old.width, old.width // new.width
    spread = new.shuffled([place // stride for place in range(span)])
    target[0] = old.shuffled([n if n % stride else span + n for n in range(span)], spread)


def assign(target: Array, source: object) -> Array:
    """`target[...] = source`, for a number or an Array."""
    if isinstance(source, Array) and (is_same_view(source, target) or _is_block(target, source)):
        return copy_into(target, source)
    return fill(target, lambda item: item, source)


def copy(array: Array, dtype: np.dtype | None = None) -> Array:
    return copy_into(allocate(array.shape, array.dtype if dtype is None else dtype), array)


def copy_into(target: Array, array: Array) -> Array:
    """`target[...] = array`, for arrays of one shape that either coincide or do not overlap."""
    note(Use.READ, array.memory)
    if _is_block(target, array):
        _copy_flags(*simplified(target, array))
    elif not is_same_view(target, array):
        flat, source = simplified(target, array)
        for index in indices(flat.shape):
            flat.put(index, source.get(*index))
    return target


def _is_block(target: Array, source: Array) -> bool:
    """Whether both are long arrays of flags, of one shape, that lie apart and have no gaps."""
    if not (target.dtype == source.dtype == BOOL and is_static(*target.shape, *source.shape)):
        return False
    if target.shape != source.shape or target.size <= _LONGEST_PLAIN_CHANNEL:
        return False
    are_dense = all(x.ndim == 1 and is_same(x.strides[0], 1) for x in simplified(target, source))
    return are_dense and not overlaps(target, source)


def _copy_flags(target: Array, source: Array) -> None:
    """As bytes. Read as flags, each would be compared with zero."""
    now = trace()
    for index in count(target.size):
        byte = now.load(source.memory, operand(source.offset + index, INT))
        now.store(target.memory, operand(target.offset + index, INT), byte)
    forget(target.memory)


def variable(value: object, dtype: np.dtype) -> Array:
    """An array of no axes, to hold a number that changes in a loop made by `count`."""
    return assign(allocate((), dtype), value)


def fresh_copy(array: np.ndarray) -> Array:
    """A lane's own array, which starts with the items of a constant."""
    source = constant_array(array)
    result = allocate(array.shape, source.dtype)
    data, result.memory.is_rearranged = source.memory.data, source.memory.is_rearranged
    is_filled = data and data == data[: array.itemsize] * array.size
    assign(result, source.memory.contents[0] if is_filled else source)
    trace().known.setdefault(result.memory, {})[UNCHANGED] = source.memory
    return result
