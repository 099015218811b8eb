"""Lists whose length or whose indices depend on the lane. Each item is a row of words."""

from dataclasses import replace
from typing import Any

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.ir.code import Buffer, Node, Space
from batchsim.compiler.staging import Pointer, Value
from batchsim.compiler.staging.calls import copy_bytes
from batchsim.compiler.values import merging
from batchsim.compiler.values import types as forms
from batchsim.compiler.values.base import ArenaList, KnownItems, Opaque
from batchsim.compiler.values.context import trace
from batchsim.compiler.values.numbers import INT, operand
from batchsim.compiler.values.visiting import count

_SPARE = 16  # Slots that a list has at first, beyond its items.
_PER_WORD = {"i1": 8, "i8": 8, "i16": 4, "i32": 2, "float": 2, "i64": 1, "double": 1, "ptr": 1}


def stored(content: KnownItems | ArenaList, form: Any, capacity: Any = None) -> ArenaList:
    """A list's content, with items of `form`. With a `capacity` it is always a new copy."""
    if isinstance(content, ArenaList) and content.form == form and capacity is None:
        return content
    length = content.length if isinstance(content, ArenaList) else len(content.values)
    capacity = length + _SPARE if capacity is None else capacity
    size = operand(capacity * (8 * len(_types(form))), INT)
    run = ArenaList(form, length, capacity, Opaque(trace().allocate(size)))
    if isinstance(content, KnownItems):
        for index, item in enumerate(content.values):
            put(run, index, item)
    elif content.form == form:
        used = operand(length * (8 * len(_types(form))), INT)
        target, source = (Pointer(each.address.node, "uint8") for each in (run, content))
        copy_bytes(target, source, Value(used, INT))
    elif content.form is not None:
        for index in count(length, 0):
            put(run, index, get(content, index))
    return run


def fitted(content: KnownItems | ArenaList, *items: Any) -> ArenaList:
    """The content, stored so that `items` fit its slots too."""
    storing, heap = merging.Merge.for_slots(), trace().heap
    form = content.form if isinstance(content, ArenaList) else None
    for item in (*(content.values if isinstance(content, KnownItems) else ()), *items):
        form = storing.unify(form, forms.Same(item, heap))
    return stored(content, form)


def resized(run: ArenaList, length: Any) -> ArenaList:
    return replace(run, length=length)


def get(run: ArenaList, index: Any) -> Any:
    storing = merging.Merge.for_slots()
    leaves = [trace().load(*_slot(run, index, place)) for place in range(len(_types(run.form)))]
    item = storing.build(run.form, iter(leaves))
    trace().seal(storing.taken())
    return item


def put(run: ArenaList, index: Any, item: Any) -> None:
    storing = merging.Merge.for_slots()
    for place, leaf in enumerate(storing.flatten(run.form, item)):
        trace().store(*_slot(run, index, place), leaf)
    trace().seal(ref for refs in storing.taken() for ref in refs)


def load(home: Any, address: Opaque) -> Any:
    """The content of a list or object that lies in the arena."""
    return get(ArenaList(trace().findings.homes[home], 1, 1, address), 0)


def store(home: Any, content: Any, address: Opaque | None = None) -> Opaque:
    """All that one site makes have one form. If it must widen, the kernel is compiled again."""
    now, lasting = trace(), merging.Merge(since=-1, copies=False)
    known = now.findings.homes[home]
    content = fitted(content) if isinstance(content, KnownItems) else content
    form = lasting.loose(lasting.unify(known, forms.Same(content, now.heap)))
    if form != known:
        now.findings.homes[home] = form
        now.findings.widenings += 1
    address = address or stored(KnownItems(), form, 1).address
    put(ArenaList(form, 1, 1, address), 0, content)
    return address


def _types(form: Any) -> list[str]:
    return [] if form is None else merging.Merge.for_slots().types(form)


def _slot(run: ArenaList, index: Any, place: int) -> tuple[Buffer, Node]:
    kinds = _types(run.form)
    if (kind := kinds[place]) not in _PER_WORD:
        raise Unsupported("a list whose length varies cannot hold this")
    offset = operand((index * len(kinds) + place) * _PER_WORD[kind], INT)
    buffer = Buffer(Space.LIST, kind, base=run.address.node, name="lists")
    return buffer, offset
