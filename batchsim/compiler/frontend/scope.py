"""Everything outside the lane that a task's rules can reach, as it was when the env was made.

Compiling reads globals, closures and attributes only from here, and the kernel's key is a digest
of the same values. So the key covers what is compiled, whenever that happens.
"""

import builtins
import collections
import enum
import functools
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import classes, decorators, freezing
from batchsim.compiler.frontend.freezing import GLOBALS, MISSING, ORDER, PARTS, WRAPPER
from batchsim.compiler.frontend.inspection import is_fixed, package_of
from batchsim.compiler.values.base import FrozenCell, Handle
from batchsim.compiler.values.composites import Closure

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


class Scope:
    """A frozen view of all that `roots` can reach. `freezing` makes it."""

    def __init__(self, *roots: Any) -> None:
        frozen = freezing.Freezer(roots)
        self.roots, self.functions, self.digest = roots, frozen.functions, frozen.hash.hexdigest()
        self.is_keyed = frozen.is_keyed
        """False once something has been read that the digest leaves out."""
        self.calls_numba = frozen.calls_numba
        """Whether a helper with `@njit` or `@vectorize` was reached."""
        self._entries = frozen.entries
        self._plain_classes: dict[type, bool] = {}
        self._uses: dict[int, set[str]] = {}
        originals = (visit.original for visit in frozen.visits.values())
        self._arrays = [value for value in originals if isinstance(value, np.ndarray)]

    @functools.cached_property
    def _table(self) -> dict[tuple[int, str], Any]:
        """The entries, by the id of their owner. It is not pickled, since the ids would change."""
        return {(id(owner), name): value for owner, name, value in self._entries}

    def __getstate__(self) -> dict[str, object]:
        state = {name: value for name, value in vars(self).items() if name != "_table"}
        return state | {"_arrays": [], "_plain_classes": {}, "_uses": {}}

    def closure(self, function: FunctionType) -> Closure:
        parts = self._table.get((id(function), PARTS)) or freezing.function_parts(function)
        code, cells, *defaults = parts
        return Closure(code, function, tuple(map(FrozenCell, cells)), *defaults)

    def global_of(self, function: FunctionType, name: str) -> object:
        if name.startswith(freezing.PYTEST_PREFIX):
            return _PytestHelpers()
        if cell := trace().variable(function.__globals__, name):
            return cell.read()
        known = self._table.get((id(function), GLOBALS), function.__globals__)
        if name in known:
            return known[name]
        if name == "print":  # Libraries replace it, and no rule may call any version.
            return print
        if (found := self.library_member(builtins, name)) is MISSING:
            raise NameError(f"name {name!r} is not defined")
        return found

    def wrapper(self, value: object) -> decorators.Wrapper | None:
        """What a call of `value` comes to, if it wraps a function as `@njit` does."""
        return self._table.get((id(value), WRAPPER)) or decorators.unwrapped(value)

    def member(self, owner: object, name: str) -> Any:
        """What a module, class or object held under `name`, before descriptors act; or MISSING."""
        holder = classes.home_of(owner, name) if isinstance(owner, type) else owner
        if cell := trace().variable(holder, name):
            return cell.read()
        if (id(owner), name) in self._table:
            return self._table[id(owner), name]
        found = classes.raw_member(owner, name)
        home = owner if isinstance(owner, type | ModuleType) else type(owner)
        if found is MISSING or is_fixed(home) or (callable(found) and is_fixed(found)):
            return found
        return self._freeze_late(owner, name, found)

    def library_member(self, owner: ModuleType | type, name: str) -> object:
        """What a library's module or class holds, or MISSING."""
        if (id(owner), name) in self._table:
            return self._table[id(owner), name]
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
        self.is_keyed, frozen = False, freezing.Freezer((value,))
        for entry in [(owner, name, frozen.frozen[0]), *frozen.entries]:
            if (key := (id(entry[0]), entry[1])) not in self._table:
                self._entries.append(entry)
                self._table[key] = entry[2]
        return frozen.frozen[0]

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
            raise Unsupported(f"rules cannot go through a {kind}: make it a tuple or an array")
        if isinstance(constant, collections.defaultdict):
            self.note_use(constant, "keys")
        if isinstance(constant, set | frozenset) and not freezing.has_fixed_order(constant):
            self.is_keyed = False
        return self._table.get((id(constant), ORDER)) or tuple(constant)

    def holds(self, given: np.ndarray) -> bool:
        """Whether `given` may share memory with the original of one of the frozen arrays."""
        return any(np.may_share_memory(given, constant) for constant in self._arrays)
