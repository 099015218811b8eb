"""Everything outside the lane that a task's rules can reach, as it was when the env was made.

Compiling reads globals, closures and attributes only from here, and the kernel's key is a digest
of the same values. So the key covers what is compiled, whenever that happens.
"""

import builtins
import collections
import enum
import functools
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import ChangesConstant, Line, Unsupported
from batchsim.compiler.frontend import classes, decorators, freezing
from batchsim.compiler.frontend.freezing import GLOBALS, MISSING, ORDER, PARTS, WRAPPER
from batchsim.compiler.frontend.inspection import is_fixed, package_of
from batchsim.compiler.values.base import UNBOUND, AbstractValue, FrozenCell, Handle
from batchsim.compiler.values.composites import Closure

if TYPE_CHECKING:
    from batchsim.compiler.values.refs import Cell

# Libraries' data that the digest need not cover where a rule reaches it by an `import` of its own.
_CONSTANTS = {
    "pi",
    "e",
    "tau",
    "inf",
    "nan",
    "infj",
    "nanj",
    "newaxis",
    "True_",
    "False_",
    "maxsize",
}
_ITERABLE = (dict, set, frozenset, collections.deque, enum.EnumType, enum.Flag)


class _PytestHelpers(Handle):
    """Stands for the modules with which pytest words an `assert`."""

    def attribute(self, name: str) -> object:
        if name == "_check_if_assertion_pass_impl":
            return bool  # Calling it gives False: no hook is told that an `assert` has passed.
        raise AssertionError  # Only the message of one that has failed reads any other.


def or_else(found: object, otherwise: Callable[[], object]) -> Any:
    """`found`, or `otherwise()` in the lanes in which there is no such attribute."""
    options = getattr(found, "options", ()) if isinstance(found, AbstractValue) else ()
    if type(options) is tuple and any(x is MISSING or x is UNBOUND for x in options):  # A Choice.
        from batchsim.compiler.values import control  # A warm start never needs it.

        return control.for_options(cast(Any, found), lambda option: or_else(option, otherwise))
    return otherwise() if found is MISSING or found is UNBOUND else found


class Scope:
    """A frozen view of all that `roots` can reach. `freezing` makes it.

    `skipped` has the `variable_key`s of attributes whose values differ between lanes.
    """

    def __init__(self, *roots: Any, skipped: Iterable[tuple[int, str]] = frozenset()) -> None:
        self.roots, self.digest = roots, ""
        self.is_keyed = True
        """False once something has been read that the digest leaves out."""
        self.calls_numba = False
        """Whether a helper with `@njit` or `@vectorize` was reached."""
        self.functions: list[FunctionType] = []
        self._entries: list[tuple[object, str, object]] = []
        self._start(skipped)
        self.include(roots)

    def _start(self, skipped: Iterable[tuple[int, str]] = ()) -> None:
        """Set up all that goes by ids, and so is not pickled."""
        self._freezer = freezing.Freezer(skipped)
        self.originals: list[Any] = []
        """All that the digest covers, in an order that the digest settles."""
        self._arrays: dict[int, int] = {}
        """By the id of each array among them, its place."""
        self.silenced: set[Line] = set()
        """Where compiling has met a call of `print` or of a logger, which does nothing."""
        self.reads_clock = False
        """Whether compiling has met a call such as `time.time()`."""
        self.skips_drawing = False
        """Whether compiling has left out drawing in a window."""
        self.is_order_open = False
        """Whether an env goes through a set whose order is not Python's, as that of objects is."""
        self.variables_read = 0
        """How often the interpreter has looked at a variable."""
        self._plain_classes: dict[type, bool] = {}
        self._uses: dict[int, set[str]] = {}

    @functools.cached_property
    def _table(self) -> dict[tuple[int, str], Any]:
        """The entries, by the id of their owner."""
        return {(id(owner), name): value for owner, name, value in reversed(self._entries)}

    def __getstate__(self) -> dict[str, object]:
        names = ("roots", "digest", "is_keyed", "calls_numba", "functions", "_entries")
        is_whole = not (self._freezer.uncovered or self._freezer.unopened)  # Those go by ids too.
        return {name: vars(self)[name] for name in names} | {"is_keyed": self.is_keyed and is_whole}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._start()

    def include(self, value: object) -> Any:
        """Freeze one more value, and give it as frozen. The digest and `originals` then have it."""
        if self.has_visited(value):
            return self._read(self.frozen_of(value))
        freezer = self._freezer
        counts = len(freezer.visits), len(freezer.namespaces)
        frozen, known = self._frozen(value), len(self.originals)
        self.originals += [visit.original for visit in freezer.visits.values()][counts[0] :]
        self.originals += list(freezer.namespaces.values())[counts[1] :]
        for place, each in enumerate(self.originals[known:], known):
            if issubclass(type(each), np.ndarray):  # `isinstance` may run its code.
                self._arrays.setdefault(id(each), place)
        self.digest = freezer.hash.hexdigest()
        return self._read(frozen)

    def _frozen(self, value: object) -> Any:
        freezer = self._freezer
        known = len(freezer.functions)
        frozen = freezer.freeze_all(value)
        self.functions += freezer.functions[known:]
        self._record(freezer.entries)
        freezer.entries.clear()
        self.calls_numba |= freezer.calls_numba
        return frozen

    def _record(self, entries: list[tuple[object, str, object]]) -> None:
        self._entries += entries
        if "_table" in vars(self):
            for owner, name, value in entries:
                self._table.setdefault((id(owner), name), value)

    def frozen_of(self, original: object) -> Any:
        """The copy that compiled code has of one of the user's objects, or else that object."""
        visit = self._freezer.visits.get(id(original))
        return visit.frozen if visit else original

    def has_visited(self, value: object) -> bool:
        return id(value) in self._freezer.visits

    def original_of(self, frozen: object) -> Any:
        """The inverse of `frozen_of`."""
        return self._freezer.copied.get(id(frozen), frozen)

    def _entry(self, owner: object, name: str) -> Any:
        return self._read(self._table.get((id(owner), name)))

    def _read(self, frozen: object) -> Any:
        """Compiled code gets this value, so the digest must have all of it."""
        self.is_keyed &= id(frozen) not in self._freezer.uncovered
        return frozen

    def closure(self, function: FunctionType) -> Closure:
        if id(function) in self._freezer.unopened:
            self.is_keyed = False
        parts = self._entry(function, PARTS) or freezing.function_parts(function)
        code, cells, *defaults = parts
        return Closure(code, function, tuple(map(FrozenCell, cells)), *defaults)

    def global_of(self, function: FunctionType, name: str) -> object:
        if name.startswith(freezing.PYTEST_PREFIX):
            return _PytestHelpers()
        if cell := self._variable(function.__globals__, name):
            return or_else(cell.read(), lambda: self._builtin(name))
        known = self._table.get((id(function), GLOBALS), function.__globals__)
        return self._read(known[name]) if name in known else self._builtin(name)

    def _builtin(self, name: str) -> object:
        if name == "print":  # Libraries replace it, and no rule may call any version.
            return print
        if (found := self.library_member(builtins, name)) is MISSING:
            raise NameError(f"name {name!r} is not defined")
        return found

    def wrapper(self, value: object) -> decorators.Wrapper | None:
        """What a call of `value` comes to, if it wraps a function as `@njit` does."""
        return self._entry(value, WRAPPER) or decorators.unwrapped(value)

    def member(self, owner: object, name: str) -> Any:
        """What a module, class or object holds under `name`, before descriptors act; or MISSING.

        A variable may give UNBOUND, in some lanes or in all: see `or_else`.
        """
        if isinstance(owner, type):
            return self._class_member(owner.__mro__, name)
        cell = self._variable(owner, name)
        return cell.read() if cell else self._constant_member(owner, name)

    def _class_member(self, bases: tuple[type, ...], name: str) -> Any:
        for place, base in enumerate(bases):
            if cell := self._variable(base, name):
                inherited = functools.partial(self._class_member, bases[place + 1 :], name)
                return or_else(cell.read(), inherited)
            if name in vars(base) or (id(base), name) in self._table:
                return self._constant_member(base, name)
        return MISSING

    def _variable(self, owner: object, name: str) -> "Cell | None":
        cell = trace().variable(owner, name)
        if not cell and self._freezer.skipped and name in self._skipped_in(owner):
            raise ChangesConstant(f"{name} differs between lanes", owner, name=name)
        self.variables_read += cell is not None
        return cell

    def attribute_names(self, owner: object) -> list[str]:
        """Those that a constant object has, and then its other variables."""
        variables = (name for key, name in trace().variables if key == id(owner))
        names = [*classes.attribute_names(owner), *self._skipped_in(owner), *variables]
        return list(dict.fromkeys(names))

    def _skipped_in(self, owner: object) -> list[str]:
        return self._freezer.skipped_in(self.original_of(owner))

    def _constant_member(self, owner: object, name: str) -> Any:
        if (id(owner), name) in self._table:
            return self._entry(owner, name)
        found = classes.raw_member(owner, name)
        home = owner if isinstance(owner, type | ModuleType) else type(owner)
        is_settled = is_fixed(home) and id(owner) not in self._freezer.unopened
        if found is MISSING or is_settled or (callable(found) and is_fixed(found)):
            return found
        return self._freeze_late(owner, name, found)

    def library_member(self, owner: ModuleType | type, name: str) -> object:
        """What a library's module or class holds, or MISSING."""
        if (id(owner), name) in self._table:
            return self._entry(owner, name)
        found = getattr(owner, name, MISSING)
        is_constant = name in _CONSTANTS or (isinstance(owner, type) and name.startswith("__"))
        if freezing.is_set_by_version(owner, name, found) or is_constant:
            return found
        if found is MISSING:  # Overloads may ask which functions this version of NumPy has.
            self.is_keyed &= package_of(owner) == "numpy"
            return found
        return self._freeze_late(owner, name, freezing.usable(owner, name, found))

    def _freeze_late(self, owner: object, name: str, value: object) -> Any:
        """Freeze a member that the digest has missed, such as one whose name the rule works out."""
        self.is_keyed, frozen = False, self._frozen(value)
        self._record([(owner, name, frozen)])
        return frozen

    def acts_as_its_base(self, kind: type) -> bool:
        if kind not in self._plain_classes:
            self._plain_classes[kind] = classes.acts_as_its_base(kind)
        return self._plain_classes[kind]

    def note_use(self, constant: object, use: str) -> bool:
        """Whether the rules read this defaultdict in both ways: see `folding.note_keys_read`."""
        uses = self._uses.setdefault(id(constant), set())
        if uses and use not in uses:
            trace().findings.widenings += 1  # The earlier reads must be compiled again.
        uses.add(use)
        return len(uses) > 1

    def items_of(self, constant: object) -> tuple[object, ...]:
        """What a loop gets from a constant dict, set, deque or enum."""
        if not isinstance(constant, _ITERABLE):
            kind = type(constant).__name__
            raise Unsupported(
                f"compiled code cannot go through a {kind}: make it a tuple or an array"
            )
        if isinstance(constant, collections.defaultdict):
            self.note_use(constant, "keys")
        if isinstance(constant, set | frozenset) and not freezing.has_fixed_order(constant):
            self.is_keyed = False
        return self._table.get((id(constant), ORDER)) or tuple(constant)

    def holds(self, given: np.ndarray) -> bool:
        """Whether `given` may share memory with the original of one of the frozen arrays."""
        return any(np.may_share_memory(given, self.originals[at]) for at in self._arrays.values())

    def place_of(self, array: np.ndarray) -> int | None:
        """Among the `originals`."""
        return self._arrays.get(id(array))
