"""The walk itself. `data` and `owners` say how each kind of value is frozen."""

import collections
import dataclasses
import enum
import functools
import hashlib
import os
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.frontend import classes
from batchsim.compiler.frontend.freezing.libraries import ATOMS, OF_THE_PROCESS
from batchsim.compiler.frontend.inspection import is_fixed, variable_key
from batchsim.compiler.values.composites import Unusable

MISSING = dataclasses.MISSING
# The names of the entries that are not members.
PARTS, GLOBALS, WRAPPER, ORDER = "<parts>", "<globals>", "<wrapper>", "<order>"

_DEEPEST = 150  # Levels of containers and wrappers.
_READ_BY_OVERLOADS = ("keys",)  # Users' methods that their code need not name.

_Opener = Callable[[Any, str, "Freezer"], None]


class _Visit(NamedTuple):
    order: int
    original: object
    frozen: object


class Freezer:
    """One walk over all that some values can reach."""

    def __init__(self, skipped: Iterable[tuple[int, str]] = ()) -> None:
        self.skipped: dict[int, list[str]] = {}
        """By the id in a `variable_key`, the names of the attributes whose values are left out."""
        for owner, name in sorted(skipped):
            self.skipped.setdefault(owner, []).append(name)
        self.hash = hashlib.sha256()
        self.entries: list[tuple[object, str, object]] = []
        """(owner, name, frozen value)"""
        self.visits: dict[int, _Visit] = {}
        """By the id of the original."""
        self.copied: dict[int, object] = {}
        """The originals, by the ids of their copies."""
        self.functions: list[FunctionType] = []
        self.namespaces: dict[int, dict[str, object]] = {}
        """The globals of the functions, by their ids."""
        self.libraries: set[ModuleType] = set()
        """The libraries' modules that have been reached."""
        self.sizes: collections.Counter[str] = collections.Counter()
        """How many functions each package has among `functions`."""
        self.unopened: set[int] = set()
        """The ids of the functions and objects of which the digest has only the class."""
        self.uncovered: set[int] = set()
        """Those of the frozen values that hold something whose items the digest lacks."""
        self.calls_numba = False
        self._names = set(_READ_BY_OVERLOADS)
        """Those that some code uses. No other member can be reached."""
        self._waiting: dict[str, list[tuple[_Opener, object]]] = {}
        """By their names, the members that no code has named yet."""
        self._texts: dict[str, None] = {}
        """The strings in the data, which are names too if some code works names out."""
        self._affixes: tuple[str, ...] | None = None
        self._opens_objects = False
        self._copyable: set[int] = set()
        self._jobs: collections.deque[Callable[[], None]] = collections.deque()
        self._objections: dict[type, str] = {}
        self._depth = self._gaps = 0

    def freeze_all(self, value: object) -> Any:
        """Like `freeze`, but it goes on to all that `value` can reach."""
        frozen = self.freeze(value)
        while self._jobs or self._name_more():
            self._jobs.popleft()()
        return frozen

    def feed(self, *parts: object) -> None:
        """Add the text of `parts` to the digest."""
        self.hash.update(repr(parts).encode(errors="surrogatepass"))

    def feed_atoms(self, items: Iterable[object]) -> bool:
        """Add them to the digest in one go, if all are plain numbers, strings and the like."""
        if not (kinds := set(map(type, items))) <= ATOMS:
            return False
        self.feed(*items)
        if str in kinds:
            self._texts |= dict.fromkeys(item for item in items if isinstance(item, str))
        return True

    def freeze(self, value: Any) -> Any:
        """Add `value` to the digest, and give a copy that no one else can change."""
        kind = type(value)
        if kind in ATOMS or (issubclass(kind, np.generic | np.dtype) and is_fixed(kind)):
            self.feed(kind.__name__, value.tobytes() if issubclass(kind, np.generic) else value)
            if kind is str:
                self._texts[value] = None
            return value
        if visit := self.visits.get(id(value)):
            self.feed("again", visit.order)
            self._gaps += id(visit.frozen) in self.uncovered
            return visit.frozen
        if objection := self._objection_to(value):
            self.feed(objection)
            return Unusable(objection)
        self.feed(kind.__qualname__)
        order, gaps = len(self.visits), self._gaps
        self.visits[id(value)] = _Visit(order, value, value)  # In case it holds itself.
        self._depth += 1
        try:  # Dispatching by hand saves a frame at each level, in a walk that can go deep.
            frozen = freeze_new.dispatch(kind)(value, self)
        except Exception as error:  # An odd object must matter only to code that uses it.
            self.feed(type(error).__name__)
            frozen = Unusable(f"compiled code cannot use this {kind.__name__} ({error!r})")
        self._depth -= 1
        if frozen is not value:
            self.visits[id(value)] = _Visit(order, value, frozen)
            self.copied[id(frozen)] = value
        if self._gaps > gaps:
            self.uncovered.add(id(frozen))
        return frozen

    def note_gap(self) -> None:
        """The digest lacks some of the value that is being frozen."""
        self._gaps += 1

    def later(self, function: Callable[..., None], *args: object) -> None:
        """Not by recursion: a chain of calls or of objects may be long."""
        self._jobs.append(functools.partial(function, *args, self))

    def skipped_in(self, owner: object) -> list[str]:
        """Its attributes that differ between lanes."""
        return self.skipped.get(variable_key(owner, "")[0], [])

    def offer(self, owner: object, names: Iterable[str], opener: _Opener) -> None:
        """Have `opener` freeze each of these members, once some code names it."""
        for name in names:
            if name in self._names:
                self.later(opener, owner, name)
            else:
                self._waiting.setdefault(name, []).append((opener, owner))

    def note_copyable(self, owner: object) -> None:
        """All that this object offers is reached if some code copies objects."""
        self._copyable.add(id(owner))

    def add_names(self, names: Iterable[str]) -> None:
        for name in names:
            self._names.add(name)
            for opener, owner in self._waiting.pop(name, ()):
                self.later(opener, owner, name)

    def add_affixes(self, affixes: tuple[str, ...]) -> None:
        """Some code works out names, from these strings or from those in the data."""
        self._affixes = (*(self._affixes or ()), *affixes)

    def open_objects(self) -> None:
        """Some code copies objects, and so reads attributes that it does not name."""
        self._opens_objects = True

    def _name_more(self) -> bool:
        """Reach the members that code may use without naming them. False if there were none."""
        if self._affixes is not None:
            affixes = tuple(affix for affix in self._affixes if "_" in (affix[0], affix[-1]))
            self.add_names(
                name
                for name in list(self._waiting)
                if not name.startswith("__")
                and (name in self._texts or name.startswith(affixes) or name.endswith(affixes))
            )
        if self._opens_objects and self._copyable:
            for name, entries in self._waiting.items():
                for opener, owner in entries:
                    if id(owner) in self._copyable:
                        self.later(opener, owner, name)
                entries[:] = [entry for entry in entries if id(entry[1]) not in self._copyable]
            self._copyable.clear()
        return bool(self._jobs)

    def _objection_to(self, value: object) -> str:
        if value is os.environ:
            return OF_THE_PROCESS.format("os.environ")
        if self._depth > _DEEPEST:
            return "this constant is nested too deeply"
        # The members of an enum are read from their class.
        kind: Any = value if issubclass(type(value), enum.EnumType) else type(value)
        if kind not in self._objections:
            self._objections[kind] = classes.objection_to(kind)
        return self._objections[kind]


@functools.singledispatch
def freeze_new(value: Any, freezer: Freezer) -> object:
    """Freeze a value that is met for the first time."""
    raise NotImplementedError  # `owners` registers one for any object.


freezes = freeze_new.register
"""Says how the values of a class are frozen."""
