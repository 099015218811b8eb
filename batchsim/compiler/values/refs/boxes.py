"""Which objects are boxed, and what their boxes hold.

Every object has an *origin*: its class if that is a user's, and otherwise the place that made it.
Origins whose objects meet are in one *group*, known by a number, and all boxes of a group have one
*layout*, an abstract type. It widens as more is stored. That takes another attempt at compiling
only if this one has already emitted code which relies on the narrower layout.
"""

import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from types import GeneratorType
from typing import TYPE_CHECKING, Any

from batchsim.compiler.context import Site, trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import classes
from batchsim.compiler.values.base import POISON, parts_of
from batchsim.compiler.values.merging import Merge
from batchsim.compiler.values.types import AbstractType, Heap, Known

if TYPE_CHECKING:
    from batchsim.compiler.values.refs.ref import Ref, RefType

_MOST_ATTEMPTS = 40  # In which a layout may widen.


def origin_of(kind: type, site: Site | None) -> Site:
    """Of an object that is made at `site`, or else here. It is the same in every process.

    How a user's function was reached is left out, or each call of it would be found out anew.
    """
    name = zlib.crc32(f"{kind.__module__} {kind.__qualname__}".encode(errors="replace"))
    if classes.is_users(kind):
        return ((name, 0),)
    if site is None and kind is GeneratorType:  # `Findings.resumed` tells each call apart.
        site = trace().site
    elif site is None:
        steps = []
        for frame in reversed(trace().frames):
            steps.append((frame.program.key, frame.offset))
            if frame.is_users:
                break
        site = tuple(steps)
    return ((name, hash(site)),)


class Boxes:
    def __init__(self) -> None:
        self.changes = 0
        """How often something has changed that emitted code relied on."""
        self._groups: dict[Site, int] = {}
        self._leaders = [0]
        """For each group, the one that it has become a part of, or itself. 0 means unboxed."""
        self._layouts: dict[int, AbstractType] = {}
        self._restarts = self._changes_before = 0
        self._forget()

    def _forget(self) -> None:
        """Drop what concerns only one attempt."""
        self.enclosing: list[frozenset[Site]] = []
        """The origins of the copies whose contents are being joined, from the outermost."""
        self._used: set[int] = set()
        self._copied: dict[int, RefType] = {}
        self._copied_origins: set[Site] = set()
        self._poisoned: dict[int, AbstractType] = {}
        self._fitted: dict[Ref, object] = {}
        self._waiting: list[tuple[int, AbstractType]] = []

    def __getstate__(self) -> dict[str, Any]:
        kept = ["changes", "_groups", "_leaders", "_layouts", "_restarts", "_changes_before"]
        return {name: vars(self)[name] for name in kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget()

    def __bool__(self) -> bool:
        return bool(self._groups)

    def begin_attempt(self) -> None:
        """Types outlast an attempt. Those that copy objects which are now boxed are corrected."""
        copied = list(self._copied.values())
        self._restarts += self.changes > self._changes_before
        self._changes_before = self.changes
        self._forget()
        while stale := [kind for kind in copied if not kind.box and self.group_of(kind.sites)]:
            for kind in stale:
                vars(kind).update(vars(kind.boxed()))
        self._poisoned.clear()

    # Groups.

    def leader(self, group: int) -> int:
        while self._leaders[group] != group:
            group = self._leaders[group]
        return group

    def group_of(self, origins: Collection[Site]) -> int:
        """For objects that have met: 0 unless one is boxed, and then all are."""
        is_unboxed = not self._groups or self._groups.keys().isdisjoint(origins)
        return 0 if is_unboxed else self.unite(origins)

    def unite(self, origins: Collection[Site]) -> int:
        """Box the objects from all of these origins, in one group."""
        found = {self.leader(self._groups.get(origin, 0)) for origin in origins}
        if len(found) == 1 and 0 not in found:
            return found.pop()
        groups = sorted(found - {0})
        if not groups:
            groups.append(len(self._leaders))
            self._leaders += groups
        leader, new = groups[0], [origin for origin in origins if origin not in self._groups]
        self.changes += not self._copied_origins.isdisjoint(new)
        self._groups.update(dict.fromkeys(new, leader))
        for other in groups[1:]:
            self._leaders[other] = leader
            self.changes += other in self._used
        for other in groups[1:]:
            if (layout := self._layouts.pop(other, None)) is not None:
                self.widen(leader, layout)
        return self.leader(leader)

    def box_later(self, origins: Collection[Site]) -> None:
        """After an attempt, in which copies of these objects have shown."""
        for origin in sorted(origins):
            if origin not in self._groups:
                self._groups[origin] = len(self._leaders)
                self._leaders.append(len(self._leaders))
                self.changes += 1

    def note_copy(self, kind: "RefType") -> None:
        """Code is being emitted that takes these objects to be unboxed."""
        if id(kind) not in self._copied:
            if self.group_of(kind.sites):
                self.void()
            self._copied[id(kind)] = kind
            self._copied_origins |= kind.sites

    def void(self) -> None:
        """Have another attempt made."""
        if self._restarts > _MOST_ATTEMPTS:
            raise Unsupported("an object here holds a value of a new type or shape each time")
        self.changes += 1

    def note_unboxed(self, ref: "Ref") -> None:
        """Likewise, for one object."""
        self._copied_origins |= ref.sites

    # Layouts.

    def layout(self, group: int) -> AbstractType | None:
        """For emitted code to rely on. None if nothing has been stored."""
        self._used.add(group := self.leader(group))
        return self._poisoned.get(group) or self._layouts.get(group)

    def fit(self, ref: "Ref", heap: Heap) -> None:
        """Make room for an object that is yet to escape."""
        if self._fitted.get(ref) is not (content := heap[ref]):
            self._fitted[ref] = content
            self.widen(ref.box, Known(content, heap))

    def widen(self, group: int, content: AbstractType) -> None:
        """One at a time, since a content leads to other objects, and may lead back."""
        self._waiting.append((group, content))
        if len(self._waiting) > 1:
            return
        try:
            with self._merging() as merge:
                for each in self._waiting:
                    self._widen(*each, merge)
        finally:
            self._waiting = []

    def holds(self, part: AbstractType, value: object) -> bool:
        """Whether a part of a layout is wide enough for the value."""
        with self._merging() as merge:
            return merge.unify(part, Known(value, trace().heap)) == part

    def _widen(self, group: int, content: AbstractType, merge: Merge) -> None:
        group = self.leader(group)
        before = self._poisoned.get(group) or self._layouts.get(group)
        if (layout := merge.unify(before, content)) == before:
            return
        layout = layout.generalised(merge)
        if group != self.leader(group):  # The content has met another group's objects.
            self._waiting.append((group, layout))
        elif trace().refusals and _is_poisoned(layout):
            self._poisoned[group] = layout
        elif layout != before:
            if group in self._used:
                self.void()
            self._poisoned.pop(group, None)
            self._layouts[group] = layout

    @contextmanager
    def _merging(self) -> Iterator[Merge]:
        """A layout serves all of the code, so it must not depend on where it is widened."""
        now = trace()
        before = now.frames, now.is_python_outside, now.loop_starts, self.enclosing
        now.frames, now.is_python_outside, now.loop_starts, self.enclosing = [], True, [-1], []
        try:
            yield Merge.for_arena()
        finally:
            now.frames, now.is_python_outside, now.loop_starts, self.enclosing = before


def _is_poisoned(kind: AbstractType) -> bool:
    if isinstance(kind, Known):
        return kind.value is POISON or any(x is POISON for x in parts_of(kind.value) or ())
    return any(map(_is_poisoned, kind.inner_types()))
