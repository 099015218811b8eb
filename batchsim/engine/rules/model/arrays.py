"""Arrays as views of a lane's memory, and the loops that visit their items.

Sizes, strides and offsets count items, and each is an int or a Num. Small arrays are visited item
by item while compiling, and their items are remembered, so that most never reach memory.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from batchsim.engine.rules.model.trace import trace
from batchsim.engine.rules.model.values import Symbolic, is_same
from batchsim.jit.ir.arithmetic import both, either, equal
from batchsim.jit.ir.code import ARENA, CONSTANT, POINTER, STACK, Block, Buffer, Value, constant
from batchsim.jit.ir.module import ARENA_LIMIT
from batchsim.jit.ir.numbers import BOOL, FLOAT, INT, Num, convert, llvm_type, operand, pick
from batchsim.jit.ir.rows import spreader

UNROLLED = 24  # The most items that are visited without a loop.
_LARGEST_ON_STACK, _MOST_ON_STACK = 8192, 131_072  # In bytes. A thread may have only 512 KiB.
_LONGEST_UNSPREAD = 48
_UNCHANGED = -1  # In `known`: the constant of which the memory is still a copy.
_BYTE = np.dtype(np.uint8)


@dataclass(eq=False)
class Memory(Buffer):
    dtype: np.dtype = FLOAT
    born: int = 0
    written: int = 0
    site: Any = None
    contents: Any = None
    """Of a constant, as a flat array."""
    sources: frozenset["Memory"] = field(default_factory=frozenset)
    """Those into which a pointer may point."""
    label: str = ""
    """The field that it holds, if any."""


@dataclass(eq=False)
class Array(Symbolic):
    python_type = np.ndarray
    memory: Memory
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]
    offset: Any = 0
    read_only: str = ""
    """Why it cannot be written."""

    @property
    def dtype(self) -> np.dtype:
        return self.memory.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def place(self, index: Sequence[Any]) -> Any:
        return sum((i * step for i, step in zip(index, self.strides, strict=False)), self.offset)

    def get(self, *index: Any) -> Any:
        return load(self.memory, self.place(index))

    def put(self, index: Sequence[Any], value: Any) -> None:
        store(self.memory, self.place(index), value)

    def row(self, index: Any) -> Any:
        """`self[index]`, for an index that is known to be in range."""
        if self.ndim == 1:
            return self.get(index)
        return replace(
            self, shape=self.shape[1:], strides=self.strides[1:], offset=self.place([index])
        )

    def transposed(self, axes: Sequence[int]) -> "Array":
        shape, strides = (
            tuple(sizes[axis] for axis in axes) for sizes in (self.shape, self.strides)
        )
        return replace(self, shape=shape, strides=strides)


def is_static(*sizes: Any) -> bool:
    return not any(isinstance(size, Num) for size in sizes)


def dense(memory: Memory, shape: Sequence[Any], read_only: str = "") -> Array:
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return Array(memory, tuple(shape), strides, 0, read_only)


def new_memory(
    kind: str, dtype: np.dtype, size: Any, base: Value | None = None, **more: Any
) -> Memory:
    item = "i8" if dtype == BOOL else llvm_type(dtype)
    size = size if is_static(size) else None
    return Memory(kind, item, size, base, dtype=dtype, born=trace().tick(), **more)


def allocate(shape: Sequence[Any], dtype: np.dtype) -> Array:
    """An array whose items are yet to be written."""
    now, size = trace(), math.prod(shape)
    needed = size * dtype.itemsize
    if (
        is_static(size)
        and needed <= min(_LARGEST_ON_STACK, _MOST_ON_STACK - now.function.stack_bytes)
        and not (now.lessons.in_arena and now.site in now.lessons.in_arena)
    ):
        now.function.stack_bytes += needed * (size > UNROLLED)
        memory = new_memory(STACK, dtype, size, site=now.site)
    else:
        rough = math.prod(convert(length, FLOAT) for length in shape)  # The product may wrap.
        needed = pick(rough < ARENA_LIMIT, needed, ARENA_LIMIT)
        address = now.emit("allocate", "ptr", operand(needed, INT))
        memory = new_memory(ARENA, dtype, size, address, name=f"arena {now.clock}")
    now.events.append(("born", memory))
    return dense(memory, shape)


def constant_array(array: np.ndarray) -> Array:
    made = trace().constants
    if id(array) not in made:
        flat = np.ravel(array).astype(array.dtype.newbyteorder("="), copy=False)
        memory = new_memory(CONSTANT, flat.dtype, flat.size, data=flat.tobytes(), contents=flat)
        memory.born = 0
        reason = "a constant array is read-only: copy it, or keep what changes in State"
        made[id(array)] = array, dense(memory, array.shape, reason)
    return made[id(array)][1]


def fresh_copy(array: np.ndarray) -> Array:
    """A lane's own array, which starts with the items of a constant."""
    source = constant_array(array)
    result = allocate(array.shape, source.dtype)
    data = source.memory.data
    is_filled = data and data == data[: array.itemsize] * array.size
    assign(result, source.memory.contents[0] if is_filled else source)
    trace().known.setdefault(result.memory, {})[_UNCHANGED] = source.memory
    return result


def known_contents(array: Array) -> np.ndarray | None:
    """The array's items, if they do not depend on the lane."""
    memory, known = array.memory, trace().known.get(array.memory, {})
    if not is_static(array.offset, *array.shape, *array.strides):
        return None
    flat = known.get(_UNCHANGED, memory).contents
    if flat is None and array.size > len(known):
        return None
    places = np.asarray(array.place(np.indices(array.shape, sparse=True)))
    places = np.broadcast_to(places, array.shape)
    if flat is not None:
        note("read", memory)
        return np.asarray(flat[places])
    items = [known.get(place) for place in places.ravel().tolist()]
    if not all(isinstance(item, np.generic) for item in items):
        return None
    note("read", memory)
    return np.array(items, array.dtype).reshape(array.shape)


def load(memory: Memory, offset: Any) -> Any:
    now = trace()
    note("read", memory)
    known = now.known.get(memory, {})
    if not isinstance(offset, Num):
        if memory.contents is not None:
            return memory.contents[offset]
        if offset in known:
            return known[offset]
    if _UNCHANGED in known:
        return load(known[_UNCHANGED], offset)
    value = now.access("load", memory.item, memory, operand(offset, INT))
    item = convert(Num(value, _BYTE), BOOL) if memory.dtype == BOOL else Num(value, memory.dtype)
    if not isinstance(offset, Num) and memory.kind != POINTER:
        now.known.setdefault(memory, {})[offset] = item
    return item


def store(memory: Memory, offset: Any, item: Any) -> None:
    """Converts as `astype` does."""
    now, item = trace(), convert(item, memory.dtype)
    value = operand(item, _BYTE if memory.dtype == BOOL else memory.dtype)
    now.access("store", "void", memory, operand(offset, INT), value)
    forget(memory, isinstance(offset, Num))
    if not isinstance(offset, Num) and memory.kind != POINTER:
        known = now.known.setdefault(memory, {})
        known.pop(_UNCHANGED, None)
        known[offset] = item


def forget(memory: Memory, everything: bool = True) -> None:
    """Note that `memory` has been written."""
    now = trace()
    note("write", memory)
    memory.written = now.tick()
    if memory.kind == POINTER:
        now.known.clear()
        now.wrote_anywhere = memory.written
    elif everything:
        now.known.pop(memory, None)


def address(array: Array, skipped: Any = 0) -> Value:
    note("read", array.memory)
    return trace().access("address", "ptr", array.memory, operand(array.offset + skipped, INT))


def count(length: Any, unrolled: int = UNROLLED) -> Iterator[Any]:
    """Like `range`. A loop gives its counter once, and its body must not change the heap."""
    if is_static(length) and length <= unrolled:
        yield from range(length)
        return
    now = trace()
    began, before, header = now.tick(), now.known, Block(phis=[Value("phi", "i64")])
    counter: Any = Num(header.phis[0], INT, True)
    now.jump(header, constant("i64", 0))
    now.block, now.known = header, {}
    now.block, after = now.split(operand(counter < length, BOOL))
    yield counter
    now.jump(
        header, now.emit("binary", "i64", counter.value, constant("i64", 1), detail="add nuw nsw")
    )
    now.block = after
    kept = before.items() if now.wrote_anywhere < began else ()
    now.known = {memory: known for memory, known in kept if memory.written < began}


def indices(shape: Sequence[Any], unrolled: int = UNROLLED) -> Iterator[tuple[Any, ...]]:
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
    shape: list[Any] = []
    strides: list[list[Any]] = []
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


def _spans(outer: Any, step: Any, length: Any) -> bool:
    if is_static(step, length):
        return is_same(outer, step * length)
    return (is_same(step, 0) and is_same(outer, 0)) or (is_same(step, 1) and is_same(outer, length))


def broadcast_shape(*shapes: Sequence[Any]) -> tuple[Any, ...]:
    result: list[Any] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis in range(-len(shape), 0):
            a, b = result[axis], shape[axis]
            if is_same(a, 1):
                result[axis] = b
            elif not is_same(a, b) and not is_same(b, 1):
                fits = either(equal(a, b), either(equal(a, 1), equal(b, 1)))
                shown = [piece for shape in shapes for piece in (" ", tuple(shape))]
                trace().require(
                    fits, ValueError, "operands could not be broadcast together with shapes", *shown
                )
                result[axis] = a if is_static(a) else b if is_static(b) else pick(equal(a, 1), b, a)
    return tuple(result)


def broadcast_to(array: Array, shape: Sequence[Any]) -> Array:
    extra = array.ndim - len(shape)  # Leading axes of length 1 may be dropped.
    wanted = [1] * extra + list(shape)
    fits, strides = True, [0] * -extra
    for have, step, want in zip(array.shape, array.strides, wanted[max(-extra, 0) :], strict=True):
        is_kept = is_same(have, want)
        fits = both(fits, is_kept or either(equal(have, want), equal(have, 1)))
        strides.append(step if is_kept else pick(equal(have, 1), 0, step))
    message = (
        "could not broadcast input array from shape ",
        array.shape,
        " into shape ",
        tuple(shape),
    )
    trace().require(fits, ValueError, *message)
    return replace(array, shape=tuple(shape), strides=tuple(strides[max(extra, 0) :]))


def overlaps(a: Array, b: Array) -> bool:
    kinds = {a.memory.kind, b.memory.kind}
    return a.memory is b.memory or (POINTER in kinds and CONSTANT not in kinds)


def is_same_view(a: Array, b: Array) -> bool:
    layouts = [(array.offset, *array.shape, *array.strides) for array in (a, b)]
    return a.memory is b.memory and a.ndim == b.ndim and all(map(is_same, *layouts))


def fill(target: Array, function: Any, *operands: Any) -> Array:
    """`target[...] = function(*operands)`, item by item. Operands are numbers or Arrays."""
    views = {}
    for place, given in enumerate(operands):
        if isinstance(given, Array):
            is_safe = not overlaps(given, target) or is_same_view(given, target)
            views[place] = broadcast_to(given if is_safe else copy(given), target.shape)
    flat, *sources = simplified(target, *views.values())
    if _is_channel(flat):
        _spread(
            flat,
            fill(allocate(flat.shape, flat.dtype), function, *_replaced(operands, views, sources)),
        )
        return target
    items = list(operands)
    for index in indices(flat.shape):
        for place, source in zip(views, sources, strict=True):
            items[place] = source.get(*index)
        flat.put(index, function(*items))
    return target


def _replaced(operands: Any, places: Any, views: list[Array]) -> list[Any]:
    new = dict(zip(places, views, strict=True))
    return [new.get(place, given) for place, given in enumerate(operands)]


def _is_channel(row: Array) -> bool:
    is_row = row.ndim == 1 and is_static(*row.shape, *row.strides)
    return (
        is_row
        and row.size > _LONGEST_UNSPREAD
        and row.strides[0] * row.dtype.itemsize in range(2, 17)
        and row.strides[0] > 1
    )


def _spread(row: Array, items: Array) -> None:
    name, definition, chunk = spreader(row.memory.item, row.strides[0])
    trace().extra[definition] = None
    chunks = (row.size - 1) // chunk  # The last item is left out, since nothing may follow it.
    for index in count(chunks, 4):
        places = address(row, index * chunk * row.strides[0]), address(items, index * chunk)
        trace().emit("call", "void", *places, detail=name)
    forget(row.memory)
    for index in count(row.size - chunks * chunk, 8):
        row.put([chunks * chunk + index], items.get(chunks * chunk + index))


def assign(target: Array, source: Any) -> Array:
    if isinstance(source, Array) and is_same_view(source, target):
        return copy_into(target, source)
    return fill(target, lambda item: item, source)


def copy(array: Array, dtype: np.dtype | None = None) -> Array:
    return copy_into(allocate(array.shape, array.dtype if dtype is None else dtype), array)


def copy_into(target: Array, array: Array) -> Array:
    """For arrays of one shape, which either coincide or do not overlap."""
    note("read", array.memory)
    if not is_same_view(target, array):
        flat, source = simplified(target, array)
        for index in indices(flat.shape):
            flat.put(index, source.get(*index))
    return target


def variable(value: Any, dtype: np.dtype) -> Array:
    """One number that a loop may change."""
    return assign(allocate((), dtype), value)


def note(kind: str, memory: Memory) -> None:
    events = trace().events
    if not events or events[-1] != (kind, memory):
        events += [(kind, source) for source in (*memory.sources, memory)]
