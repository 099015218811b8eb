"""What a loop changed when it was last emitted, as a guess at what it will change now.

Finding a loop's types takes several passes over its body, and a loop inside it is emitted in each.
A good guess leaves one pass. A bad one costs only time, since any type that is wide enough will do.
"""

import collections
from collections.abc import Iterable
from dataclasses import dataclass

from batchsim.compiler.context import trace
from batchsim.compiler.values.arrays import ArrayType
from batchsim.compiler.values.choices import ChoiceType
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.numbers import NumberType
from batchsim.compiler.values.refs import Ref
from batchsim.compiler.values.types import AbstractType, Heap, Known


class Recollection:
    """Of the loop that starts here, with this heap."""

    def __init__(self, entry: Heap) -> None:
        now, counts = trace(), collections.Counter[int]()
        self._entry = entry
        self._names: dict[Ref, tuple[int, int]] = {}
        for ref in reversed(entry):
            counts[ref.birthplace] += 1
            self._names[ref] = ref.birthplace, counts[ref.birthplace]
        key = now.site, tuple(now.variants), len(now.variables)
        self._types = now.findings.loops.setdefault(key, {})

    def keep(self, types: dict[Ref, AbstractType], escaping: Iterable[Ref]) -> None:
        self._types.clear()
        self._types.update({self._names[ref]: kind for ref, kind in types.items()})
        self._types.update(dict.fromkeys(self._names[ref] for ref in escaping))

    def __bool__(self) -> bool:
        return bool(self._types)

    def guess(self, merge: Merge) -> tuple[dict[Ref, AbstractType], list[Ref]]:
        """The types of the contents that change, and the objects that escape."""
        types, escaping = {}, []
        widener = _Widener(**vars(merge), plain=merge)
        for ref, content in self._entry.items() if self else ():
            if (name := self._names[ref]) not in self._types or ref.address_in(self._entry):
                continue
            if (earlier := self._types[name]) is None:
                escaping += [ref] * bool(ref.box)
                continue
            own = Known(content, self._entry)
            if (kind := widener.unify(own, earlier)) is not own:
                types[ref] = kind
        return types, escaping


@dataclass
class _Widener(Merge):
    """Lets a type vary wherever an earlier one did, and takes no value of that one's."""

    plain: Merge | None = None

    def unify(self, first: AbstractType | None, second: AbstractType) -> AbstractType:
        assert first is not None
        assert self.plain is not None
        if isinstance(second, Known) or getattr(second, "memory", None):
            return first
        if isinstance(second, NumberType):
            own = first.opened(self)
            fits = isinstance(own, NumberType) and own.kinds <= second.kinds
            return second if fits and (own == second or trace().follows_python) else first
        if second.children() and not isinstance(second, ChoiceType) and not _has_slots(second):
            return self.join(first, second) or first
        # Outside Python's rules, the options and items would round what they were merged with.
        is_exact = trace().follows_python or not second.inner_types()
        fits = is_exact and _is_reusable(second) and self.plain.unify(second, first) == second
        return second if fits else first


def _has_slots(kind: AbstractType) -> bool:
    return len(kind.inner_types()) > len(kind.children())


def _is_reusable(kind: AbstractType) -> bool:
    """Whether nothing in it belongs to the code that was emitted when it was found."""
    if isinstance(kind, Known):
        return kind.is_plain
    if isinstance(kind, ArrayType) and (kind.memory or not _is_reusable(kind.marks)):
        return False
    return all(map(_is_reusable, kind.inner_types()))
