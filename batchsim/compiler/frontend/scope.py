"""Everything outside the lane that a task's rules can reach, as it was when the env was made.

Compiling reads globals, closures and attributes only from here, and the kernel's key is a digest
of the same values. So the key covers what is compiled, whenever that happens.
"""

import builtins
import enum
import functools
import sys
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import decorators, freezing
from batchsim.compiler.frontend.freezing import GLOBALS, MISSING, PARTS, WRAPPER, is_fixed
from batchsim.compiler.frontend.inspection import package_of
from batchsim.compiler.values.base import FrozenCell
from batchsim.compiler.values.composites import Closure

# The data in these packages, such as `math.pi`, is set by their version. That of any other library
# may belong to the process, as `os.environ` and `sys.argv` do.
_WITH_CONSTANT_DATA = {"math", "cmath", "string", "numpy", "scipy"}
_CONSTANTS_OF_SYS = {"float_info", "maxsize", "version_info"}


class Scope:
    """A frozen view of all that `roots` can reach. `freezing` makes it."""

    def __init__(self, *roots: Any) -> None:
        frozen = freezing.Freezer(roots)
        self.roots, self.functions, self.digest = roots, frozen.functions, frozen.hash.hexdigest()
        self.is_keyed = frozen.is_keyed
        """False once something has been read that the digest leaves out."""
        self._entries = frozen.entries
        originals = (visit.original for visit in frozen.visits.values())
        self._arrays = [value for value in originals if isinstance(value, np.ndarray)]

    @functools.cached_property
    def _table(self) -> dict[tuple[int, str], Any]:
        """The entries, by the id of their owner. It is not pickled, since the ids would change."""
        return {(id(owner), name): value for owner, name, value in self._entries}

    def __getstate__(self) -> dict[str, object]:
        state = {name: value for name, value in vars(self).items() if name != "_table"}
        return state | {"_arrays": []}

    def closure(self, function: FunctionType) -> Closure:
        parts = self._table.get((id(function), PARTS)) or freezing.function_parts(function)
        code, cells, *defaults = parts
        return Closure(code, function, tuple(map(FrozenCell, cells)), *defaults)

    def global_of(self, function: FunctionType, name: str) -> object:
        known = self._table.get((id(function), GLOBALS), function.__globals__)
        if name in known:
            return known[name]
        if (found := self.library_member(builtins, name)) is MISSING:
            raise NameError(f"name {name!r} is not defined")
        return found

    def wrapper(self, value: object) -> decorators.Partial | decorators.Itemwise | None:
        """What a call of `value` comes to, if it wraps a function as `@njit` does."""
        return self._table.get((id(value), WRAPPER)) or decorators.unwrapped(value)

    def member(self, owner: object, name: str) -> Any:
        """What a module, class or object held under `name`, before descriptors act; or MISSING."""
        if (id(owner), name) in self._table:
            return self._table[id(owner), name]
        found = freezing.raw_member(owner, name)
        home = owner if isinstance(owner, type | ModuleType) else type(owner)
        if found is not MISSING and not is_fixed(home):  # The digest has missed a user's member.
            self.is_keyed &= callable(found) and is_fixed(found)
        return found

    def library_member(self, owner: ModuleType | type, name: str) -> object:
        """What a library's module or class holds now, or MISSING. The digest has only its name."""
        found = getattr(owner, name, MISSING)
        self.is_keyed &= _is_set_by_version(owner, name, found)
        return found

    def items_of(self, constant: object) -> tuple[object, ...]:
        """What a loop gets from a constant dict, set or enum."""
        if not isinstance(constant, dict | set | frozenset | enum.EnumType):
            kind = type(constant).__name__
            raise Unsupported(f"rules cannot go through a {kind}: make it a tuple or an array")
        if isinstance(constant, set | frozenset) and not freezing.has_fixed_order(constant):
            self.is_keyed = False
        return tuple(constant)

    def holds(self, given: np.ndarray) -> bool:
        """Whether `given` may share memory with the original of one of the frozen arrays."""
        return any(np.may_share_memory(given, constant) for constant in self._arrays)


def _is_set_by_version(owner: ModuleType | type, name: str, member: object) -> bool:
    """Whether a library's member is the same in every process that has this version of it."""
    if member is NotImplemented or member is ...:
        return True
    if isinstance(member, ModuleType | enum.Enum) or callable(member):
        return is_fixed(member)
    return package_of(owner) in _WITH_CONSTANT_DATA or (owner is sys and name in _CONSTANTS_OF_SYS)
