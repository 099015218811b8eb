"""Lists, and going through anything that can be iterated."""

from collections.abc import Callable, Sized
from types import CellType
from typing import Any

import numpy as np

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.values import arrays, control, slots
from batchsim.compiler.values.arithmetic import difference, larger, negate
from batchsim.compiler.values.arrays import Array, is_static
from batchsim.compiler.values.base import (
    POISON,
    AbstractValue,
    ArenaList,
    Choice,
    Handle,
    KnownItems,
    Lazy,
    Range,
    Ref,
    is_constant,
    is_same,
    misuse,
    type_of,
)
from batchsim.compiler.values.context import trace
from batchsim.compiler.values.numbers import NUMBERS, Num, as_index, pick
from batchsim.compiler.values.trace import Ended

_LONGEST_ITEMS = 16  # A longer list moves to the arena once it is written at a varying index.


def new_list(items: Any = (), kind: type = list) -> Ref:
    return trace().placed(trace().new(kind, KnownItems(tuple(items))))


def lazy(produce: Callable[..., None], *parts: Any) -> Lazy:
    return Lazy(produce, parts, trace().new(CellType, False))


def is_list(value: Any) -> bool:
    """Also true of a tuple whose length varies."""
    return isinstance(value, Ref) and value.kind in (list, tuple)


def is_sequence(value: Any) -> bool:
    return is_list(value) or isinstance(
        value, Array | Range | tuple | list | str | bytes | range | np.ndarray
    )


def length(value: Any) -> Any:
    if is_list(value):
        content = trace().read(value)
        return len(content.values) if isinstance(content, KnownItems) else content.length
    if isinstance(value, Array):
        if not value.ndim:
            raise TypeError("len() of unsized object")
        return value.shape[0]
    if isinstance(value, Range):
        span, step = difference(value.stop, value.start), value.step
        return larger(span if is_same(step, 1) else -(-span // step), 0)
    if isinstance(value, Num | AbstractValue | Handle):
        raise misuse(f"object of type {type_of(value).__name__!r} has no len()", value)
    return len(value)


def item_at(sequence: Any, index: Any) -> Any:
    """For an index that is known to be in range, and not negative."""
    if is_list(sequence):
        content = trace().read(sequence)
        if isinstance(content, KnownItems):
            return control.select(content.values, index)
        if content.form is None:  # Nothing is ever in it.
            raise Ended
        return slots.get(content, index)
    if isinstance(sequence, Range | range):
        return sequence.start + index * sequence.step
    if isinstance(sequence, np.ndarray) and sequence.dtype.kind in "biuf" and not is_static(index):
        sequence = arrays.constant_array(sequence)
    return sequence.row(index) if isinstance(sequence, Array) else control.select(sequence, index)


def position(index: Any, size: Any, *message: Any) -> Any:
    """An index as Python reads it, checked, and counted from the start."""
    now, index = trace(), as_index(control.promoted(index))
    if is_static(index, size) or now.is_checked:
        now.require(
            (index >= -size) & (index < size) if is_static(index) else _fits(index, size),
            IndexError,
            *message,
        )
    if not now.wraps_indices and not is_static(index):
        return index
    return (
        pick(index < 0, index + size, index)
        if not is_static(index)
        else index + size
        if index < 0
        else index
    )


def _fits(index: Any, size: Any) -> Any:
    unsigned = np.dtype(np.uint64)
    return arrays.convert(pick(index < 0, index + size, index), unsigned) < arrays.convert(
        size, unsigned
    )


def known_items(value: Any) -> tuple[Any, ...] | None:
    """The items of an iterable, if their number is a constant. An iterator is used up."""
    if isinstance(value, tuple):
        return tuple(value)
    if not is_sequence(value):
        value = collected(value)
    size = length(value)
    return tuple(item_at(value, index) for index in range(size)) if is_static(size) else None


def collected(iterable: Any) -> Ref:
    """`list(iterable)`."""
    if is_list(iterable) and isinstance(content := trace().read(iterable), KnownItems):
        return new_list(content.values)
    if is_list(iterable):
        return trace().placed(
            trace().new(list, slots.stored(content, content.form, content.length + 4))
        )
    if isinstance(iterable, tuple | list):
        return new_list(iterable)
    result = new_list()
    for_each(iterable, lambda item: append(result, item))
    return result


def as_tuple(iterable: Any) -> Any:
    made = collected(iterable)
    content = trace().read(made)
    return content.values if isinstance(content, KnownItems) else trace().new(tuple, content)


def append(target: Ref, item: Any) -> None:
    now = trace()
    content = now.read(target)
    if isinstance(content, KnownItems):
        now.write(target, KnownItems((*content.values, item)))
        return
    run = slots.fitted(content, item)
    run = control.branch(
        run.length < run.capacity,
        lambda: run,
        lambda: slots.stored(run, run.form, 2 * run.length + 4),
    )
    slots.put(run, run.length, item)
    now.write(target, slots.resized(run, run.length + 1))


def set_item(target: Ref, index: Any, item: Any) -> None:
    """For an index that is known to be in range, and not negative."""
    now = trace()
    content = now.read(target)
    if isinstance(content, KnownItems) and is_static(index):
        content = KnownItems((*content.values[:index], item, *content.values[index + 1 :]))
    elif isinstance(content, KnownItems) and (
        len(content.values) <= _LONGEST_ITEMS or isinstance(item, Ref)
    ):
        chosen = (pick(negate(index ^ place), 1, 0) for place in range(len(content.values)))
        content = KnownItems(
            tuple(
                control.select((old, item), at)
                for old, at in zip(content.values, chosen, strict=True)
            )
        )
    else:
        content = slots.fitted(content, item)
        slots.put(content, index, item)
    now.write(target, content)


def truncate(target: Ref, size: Any) -> None:
    """Keep the first `size` items."""
    content: KnownItems | ArenaList = trace().read(target)
    if isinstance(content, KnownItems) and is_static(size):
        trace().write(target, KnownItems(content.values[:size]))
    else:
        trace().write(target, slots.resized(slots.fitted(content), size))


def for_each(iterable: Any, take: Callable[[Any], Any]) -> None:
    """Call `take` with each item. Whatever it changes must be in the heap."""
    now = trace()
    if iterable is POISON:
        control.branch(now.unknown(), lambda: take(POISON) and None)
    elif isinstance(iterable, Choice):
        control.for_options(iterable, lambda option: for_each(option, take))
    elif isinstance(iterable, Lazy):
        if now.read(iterable.is_used) is not False:
            raise Unsupported("an iterator can be used only once in a rule: make a list of it")
        now.write(iterable.is_used, True)
        iterable.produce(take, *iterable.parts)
    elif is_sequence(iterable):
        _for_each_index(iterable, take)
    elif (inner := now.call(iter, iterable)) is not iterable:
        for_each(inner, take)


def counted(size: Callable[[], Any], take: Callable[[Any], Any], must_unroll: bool = False) -> None:
    """Call `take` with 0, 1 and so on, while that is below `size()`."""
    now, label = trace(), object()
    counter = now.new(CellType, 0)

    def body() -> None:
        index = now.heap[counter]
        control.leave_if(index >= size(), label)
        now.heap[counter] = index + 1
        take(index)

    control.repeat(body, size(), must_unroll)
    control.arrive(label)
    del now.heap[counter]


def is_mixed(sequence: Any) -> bool:
    """Whether a loop over it is better unrolled, since its items are not all like numbers."""
    content = trace().read(sequence) if is_list(sequence) else sequence
    items = content.values if isinstance(content, KnownItems) else content
    return isinstance(items, tuple | list) and len(items) <= 64 and not all(map(_is_numeric, items))


def _is_numeric(item: Any) -> bool:
    if isinstance(item, tuple | list) and not hasattr(item, "_fields"):
        return all(map(_is_numeric, item))
    return isinstance(item, NUMBERS) or (
        isinstance(item, Sized) and is_constant(item) and not isinstance(item, str | tuple | dict)
    )


def _for_each_index(sequence: Any, take: Callable[[Any], Any]) -> None:
    size = length(sequence)
    current = (lambda: length(sequence)) if is_list(sequence) else lambda: size  # A list may grow.
    counted(current, lambda index: take(item_at(sequence, index)), is_mixed(sequence))
