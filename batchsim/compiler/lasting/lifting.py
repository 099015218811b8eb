"""From a lane's real values to abstract ones that have their types, and share as they do."""

import collections
import functools
from collections.abc import Collection
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from batchsim.compiler.context import Site, trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.frontend import classes
from batchsim.compiler.frontend.freezing import cell_content
from batchsim.compiler.lasting import closures, graph
from batchsim.compiler.lasting.copying import offset_in_base
from batchsim.compiler.lasting.graph import Place
from batchsim.compiler.lasting.held import strides_of
from batchsim.compiler.lasting.prototype import Values
from batchsim.compiler.lasting.schema import Schema, site_of
from batchsim.compiler.lib.registry import conversion_for
from batchsim.compiler.lib.text import strings
from batchsim.compiler.values import arrays
from batchsim.compiler.values.arrays import Array
from batchsim.compiler.values.base import with_parts
from batchsim.compiler.values.composites import Closure, Method, Unusable
from batchsim.compiler.values.lists import KnownItems, ListRef
from batchsim.compiler.values.numbers import is_long, pick
from batchsim.compiler.values.refs import Attributes, Cell, Instance
from batchsim.compiler.values.tables.families import key_of

_LONGEST = 128  # A longer list stands for one of any length.
_OF_ONE_CLASS = 8  # How many of the items of such a list are looked at, for each class.


def is_shared_by_all(value: object, constants: Collection[int]) -> bool:
    """Whether it is a constant, rather than a lane's own."""
    if graph.is_unchanging(value) or id(value) in constants:
        return True
    if isinstance(value, FunctionType):
        return "<locals>" not in value.__qualname__
    is_function = callable(value) and classes.is_fixed(value) and not hasattr(value, "__self__")
    return is_function and not conversion_for(value)


def lifted(values: Values, constants: Collection[int], schema: Schema) -> dict[Place, object]:
    lifter = _Lifter(constants, schema)
    result: dict[Place, object] = {}
    for place, value in values.items():
        first = schema.aliases.get(place)
        is_alias = first is not None and values[first] is value
        result[place] = (
            result[first] if first and is_alias else lifter.lift_all(value, place, site_of(place))
        )
    return result


@functools.cache
def _unusable(reason: str) -> Unusable:
    return Unusable(reason)


class _Lifter:
    def __init__(self, constants: Collection[int], schema: Schema) -> None:
        self._constants, self._schema = constants, schema
        self._made: dict[int, tuple[Any, Place, object]] = {}
        """By a real object's id: its abstract value, where it was first met, and itself."""
        self._inside: dict[int, list[int]] = collections.defaultdict(list)
        """By the id of each value, those of the values in it."""
        self._holder = 0
        self._waiting = collections.deque[tuple[int, Instance, dict[str, Any], Site]]()
        self._kept: list[object] = []  # So that no other object takes one's id.
        self._shortened: list[ListRef] = []
        self._met: set[tuple[int, Place]] = set()

    def lift_all(self, value: Any, place: Place, site: Site) -> Any:
        """Objects are filled in turn, since their links may lead deeper than calls can."""
        made = self.lift(value, place, site)
        while self._waiting:
            self._holder, instance, held, site = self._waiting.popleft()
            parts = {name: self.lift(x, place, site_of(site, name)) for name, x in held.items()}
            instance.fill(Attributes(parts))
        self._holder = 0
        while self._shortened:  # This takes their items' types, so those must be whole.
            items = self._shortened.pop()
            items.truncate(pick(trace().unknown(), 0, items.length()))
        return made

    def lift(self, value: Any, place: Place, site: Site) -> Any:
        self._inside[holder := self._holder].append(key := _key_of(value))
        self._holder = key
        self._kept.append(value)
        try:
            return self._lifted(value, place, site)
        finally:
            self._holder = holder

    def _lifted(self, value: Any, place: Place, site: Site) -> Any:
        kind = type(value)
        if is_long(value):
            return _unusable("an integer of more than 64 bits")
        compiled = self._schema.types.get(place) if self._schema.token else None
        if kind is str and compiled and strings.outgrows(value, compiled):
            return strings.built(value)  # Any other string may come next.
        if kind in (complex, np.complex128, np.complex64):
            return self._converted(value, place, site)
        if is_shared_by_all(value, self._constants):
            return self._constant(value)
        if isinstance(value, tuple):
            return with_parts(value, [self.lift(x, place, site_of(site, 0)) for x in value])
        if kind is MethodType:
            parts = value.__func__, value.__self__
            return Method(*(self.lift(part, place, site) for part in parts))
        if kind is FunctionType:
            return self._closure(value, place, site)
        if kind is np.ndarray and value.dtype.kind in "biuf" and value.dtype != np.float16:
            return self._array(value, place)
        if kind is np.ndarray and value.dtype.kind not in "OUc":
            return _unusable(f"an array of {value.dtype}")
        if (earlier := self._earlier(value, place)) is not None:
            return earlier
        if kind is list:
            return self._list(value, place, site_of(site, kind))
        if kind is CellType:
            cell = Cell.blank(kind, site := site_of(site, kind))
            self._made[id(value)] = cell, place, value
            cell.fill(self.lift(cell_content(value), place, site))
            return cell
        if conversion_for(value):
            return self._converted(value, place, site)
        if graph.has_attributes(kind) and not classes.objection_to(kind):
            return self._object(
                value, self._constant(kind), graph.attributes_of(value), place, site
            )
        return _unusable(f"a {kind.__name__}")

    def _converted(self, value: object, place: Place, site: Site) -> Any:
        conversion: Any = conversion_for(value)
        try:
            held = conversion.attributes_of(value)
        except Unsupported as error:
            return _unusable(f"a {type(value).__name__} ({error})")
        return self._object(value, conversion.stand_in, held, place, site)

    def _constant(self, value: object) -> Any:
        if type(value) in graph.ATOMS or isinstance(value, np.generic):
            return value
        scope = trace().scope
        known = len(scope.originals)
        frozen = scope.include(value)
        scope.is_keyed &= len(scope.originals) == known  # A warm start would not include it.
        return frozen

    def _earlier(self, value: object, place: Place) -> Any:
        if id(value) not in self._made:
            return None
        for key in (waiting := [id(value)]):  # All that it holds is shared too.
            if (key, place) not in self._met:
                self._met.add((key, place))
                waiting += self._inside[key]
                if key in self._made:
                    self._schema.shared.add((self._made[key][1], place))
        return self._made[id(value)][0]

    def _closure(self, function: FunctionType, place: Place, site: Site) -> Closure | Unusable:
        if (home := closures.home_of(function, trace().scope)) is None:
            return _unusable(closures.label_of(function.__code__))
        cells, defaults, keywords = closures.parts_of(function)
        site = site_of(site, home.name)
        cells = tuple(self.lift(x, place, site_of(site, n)) for n, x in enumerate(cells))
        if held := next((x for c in cells if type(x := trace().heap[c]) is Unusable), None):
            return _unusable(f"{closures.label_of(home.code)}, which holds {held.reason}")
        defaults = tuple(self.lift(x, place, site) for x in defaults)
        keywords = keywords and {name: self.lift(x, place, site) for name, x in keywords.items()}
        return Closure(home.code, home.outer, cells, defaults, keywords)

    def _list(self, value: list[object], place: Place, site: Site) -> ListRef:
        made = ListRef.blank(list, site)
        self._made[id(value)] = made, place, value
        items = value if len(value) <= _LONGEST else _some_of(value, self._constants)
        made.fill(KnownItems(tuple(self.lift(item, place, site) for item in items)))
        if items is not value:
            self._shortened.append(made)
        return made

    def _object(self, value: object, kind: type, held: Any, place: Place, site: Site) -> Any:
        made = Instance.blank(kind, site := site_of(site, kind.__qualname__))
        self._made[id(value)] = made, place, value
        self._waiting.append((id(value), made, held, site))
        return made

    def _array(self, value: np.ndarray, place: Place) -> Any:
        base = graph.base_of(value)
        if base.dtype != value.dtype or not base.flags.c_contiguous:
            base = value
        if id(base) in self._constants:
            whole = arrays.constant_array(self._constant(base))
        elif (whole := self._earlier(base, place)) is None:
            whole = arrays.allocate(base.shape, base.dtype)
            self._made[id(base)] = whole, place, base
        if base is value:
            return whole
        offset = offset_in_base(value) // value.itemsize
        return Array(whole.memory, value.shape, strides_of(value), offset, whole.read_only)


def _key_of(value: object) -> int:
    return id(graph.base_of(value) if isinstance(value, np.ndarray) else value)


def _some_of(items: list[object], constants: Collection[int]) -> list[object]:
    """The first few and the last few of each class. Each string and constant counts as a class."""
    groups: dict[object, list[object]] = {}
    for item in items:
        is_named = not isinstance(item, int | float | np.number) and is_shared_by_all(
            item, constants
        )
        groups.setdefault(key_of(item) if is_named else type(item), []).append(item)
    half = _OF_ONE_CLASS // 2
    return [x for group in groups.values() for x in (*group[:half], *group[half:][-half:])]
