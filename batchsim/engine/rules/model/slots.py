"""Lists whose length or whose indices depend on the lane. Each item is a row of words."""

from dataclasses import replace
from typing import Any

from batchsim.engine.rules.model import forms, merging
from batchsim.engine.rules.model.trace import trace
from batchsim.engine.rules.model.values import Items, Opaque, Ref, Run
from batchsim.engine.rules.model.visiting import count
from batchsim.jit.ir.code import LIST, Buffer, Value
from batchsim.jit.ir.numbers import INT, Unsupported, operand

_SPARE = 16  # Slots that a list has at first, beyond its items.
_PER_WORD = {"i1": 8, "i8": 8, "i16": 4, "i32": 2, "float": 2, "i64": 1, "double": 1, "ptr": 1}


def stored(content: Items | Run, form: Any, capacity: Any = None) -> Run:
    """A list's content, with items of `form`. With a `capacity` it is always a new copy."""
    if isinstance(content, Run) and content.form == form and capacity is None:
        return content
    length = content.length if isinstance(content, Run) else len(content.values)
    capacity = length + _SPARE if capacity is None else capacity
    size = operand(capacity * (8 * len(_types(form))), INT)
    run = Run(form, length, capacity, Opaque(trace().emit("allocate", "ptr", size)))
    if isinstance(content, Items):
        for index, item in enumerate(content.values):
            put(run, index, item)
    elif content.form == form:
        used = operand(length * (8 * len(_types(form))), INT)
        trace().emit("call", "void", run.address.value, content.address.value, used, detail="move")
    elif content.form is not None:
        for index in count(length, 0):
            put(run, index, get(content, index))
    return run


def fitted(content: Items | Run, *items: Any) -> Run:
    """The content, stored so that `items` fit its slots too."""
    storing, heap = merging.Merge.for_slots(), trace().heap
    form = content.form if isinstance(content, Run) else None
    for item in (*(content.values if isinstance(content, Items) else ()), *items):
        form = storing.unify(form, forms.Same(item, heap))
    return stored(content, form)


def resized(run: Run, length: Any) -> Run:
    return replace(run, length=length)


def get(run: Run, index: Any) -> Any:
    storing = merging.Merge.for_slots()
    leaves = [_access("load", run, index, place) for place in range(len(_types(run.form)))]
    item = storing.build(run.form, iter(leaves))
    trace().sealed += storing.taken()
    return item


def put(run: Run, index: Any, item: Any) -> None:
    storing = merging.Merge.for_slots()
    for place, leaf in enumerate(storing.flatten(run.form, item)):
        _access("store", run, index, place, leaf)
    trace().sealed += [ref for refs in storing.taken() for ref in refs if isinstance(ref, Ref)]


def _types(form: Any) -> list[str]:
    return [] if form is None else merging.Merge.for_slots().types(form)


def _access(op: str, run: Run, index: Any, place: int, *leaf: Value) -> Value:
    kinds = _types(run.form)
    if (kind := kinds[place]) not in _PER_WORD:
        raise Unsupported("a list whose length varies cannot hold this")
    offset = operand((index * len(kinds) + place) * _PER_WORD[kind], INT)
    buffer = Buffer(LIST, kind, base=run.address.value, name="lists")
    return trace().access(op, "void" if leaf else kind, buffer, offset, *leaf)
