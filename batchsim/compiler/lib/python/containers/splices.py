"""Taking items out of a list and putting them in, anywhere. In the arena the rest move at once."""

from typing import Any

from batchsim.compiler.lib.registry import intrinsic
from batchsim.compiler.values import control, sequences
from batchsim.compiler.values.arithmetic import difference
from batchsim.compiler.values.arrays import is_static
from batchsim.compiler.values.base import is_same
from batchsim.compiler.values.lists import KnownItems, ListRef
from batchsim.compiler.values.numbers import Size, pick

_LONGEST_SHIFTED = 16  # A longer list moves to the arena, if the place varies.


@intrinsic()
def delete(items: Any, start: Size, count: Size = 1) -> None:
    """`del items[start : start + count]`, which must be in range."""
    known, size = items.known_items(), items.length()
    if known is not None and is_static(start, count):
        items.write(KnownItems(known[:start] + known[start + count :]))
    elif is_same(difference(size, start), count):
        items.truncate(start)
    elif known is not None and is_static(count) and len(known) <= _LONGEST_SHIFTED:
        pairs = enumerate(zip(known, known[count:], strict=False))
        kept = [control.select(pair, pick(n >= start, 1, 0)) for n, pair in pairs]
        items.write(KnownItems(tuple(kept)))
    else:
        content = items.read().fitting()
        content.slots.copy_from(content.slots, size - start - count, start, start + count)
        items.write(content.truncated(size - count))


@intrinsic(resolves=False)
def insert(items: Any, place: Size, item: object, count: Size = 1) -> None:
    """`items[place:place] = [item] * count`, for a place that is in range."""
    control.resolved(lambda items: _insert(items, place, item, count), items)


def _insert(items: ListRef, place: Size, item: object, count: Size) -> None:
    known, size = items.known_items(), items.length()
    if known is not None and is_static(place, count):
        items.write(KnownItems(known[:place] + (item,) * count + known[place:]))
    elif known is not None and is_same(count, 1) and len(known) < _LONGEST_SHIFTED:
        rows = enumerate(zip((item, *known), (*known, item), strict=True))
        sides = ((row, pick(n > place, 0, pick(n < place, 1, 2))) for n, row in rows)
        items.write(KnownItems(tuple(control.select((*row, item), side) for row, side in sides)))
    else:
        content = items.read().fitting(item).with_room(count)
        content.slots.copy_from(content.slots, size - place, place + count, place)
        items.write(content.truncated(size + count))
        sequences.counted(lambda: count, lambda n: content.slots.store(place + n, item))
