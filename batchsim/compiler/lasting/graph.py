"""The real objects that some roots hold, each with a record of what it held when it was found."""

import collections
import dataclasses
import enum
import functools
import itertools
import operator
import random
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.frontend import classes, decorators
from batchsim.compiler.frontend.freezing import function_parts
from batchsim.compiler.lib.library_objects import access_to
from batchsim.compiler.lib.python.containers import subclasses
from batchsim.compiler.lib.python.standard.hidden import HIDDEN
from batchsim.compiler.lib.random.process import GLOBAL_NUMPY, GLOBAL_PYTHON, Process
from batchsim.compiler.values.base import UNBOUND

Path = tuple[str | int, ...]
"""From a root's name to an object: an attribute's name, or a place among a container's items."""

ATOMS = frozenset({bool, int, float, complex, str, bytes, range, type(None), type(UNBOUND)})
_UNCHANGING = (np.generic, np.dtype, enum.Enum, type, ModuleType)
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


class Place(NamedTuple):
    """An attribute, named alike in every process."""

    owner: Path
    name: str

    def __str__(self) -> str:
        steps = (f".{x}" if isinstance(x, str) else f"[{x}]" for x in (*self.owner, self.name))
        return "".join(steps)[1:]


@dataclass(eq=False)
class Outer:
    """As a root: some globals of a module, or the attributes of a class. Code is left out."""

    owner: dict[str, Any] | type
    names: tuple[str, ...] = ()

    def data(self) -> dict[str, Any]:
        if isinstance(held := self.owner, dict):
            return {name: held[name] for name in self.names if name in held}
        own = vars(held).items()
        return {k: v for k, v in own if k[:2] != "__" and not hasattr(type(v), "__get__")}


def is_unchanging(value: object) -> bool:
    """Whether it is the same for all lanes wherever it is found, as a number or a class is."""
    is_global = value is GLOBAL_NUMPY or value is GLOBAL_PYTHON  # Those stand for a lane's own.
    return type(value) in ATOMS or isinstance(value, _UNCHANGING) or is_global


def has_attributes(kind: type) -> bool:
    """Whether its objects are no more than their attributes."""
    return kind in (SimpleNamespace, Process) or classes.is_ordinary(kind)


def attributes_of(owner: object) -> dict[str, Any]:
    """A new dict of those in its `__dict__` and its slots. None of its own code is run."""
    if isinstance(owner, Outer):
        return owner.data()
    kind: type = type(owner)
    if not _has_slots(kind):
        return vars(owner).copy()
    return {name: classes.raw_member(owner, name) for name in classes.attribute_names(owner)}


def put_attribute(owner: Any, name: str, value: object) -> None:
    """Set an attribute without running the owner's code. UNBOUND removes it."""
    owner = owner.owner if isinstance(owner, Outer) else owner
    kind: type = type(owner)
    if isinstance(owner, type) or (kind is not dict and _has_slots(kind)):
        base: Any = type if isinstance(owner, type) else object
        if value is not UNBOUND:
            base.__setattr__(owner, name, value)
        elif name in (vars(owner) if base is type else attributes_of(owner)):
            base.__delattr__(owner, name)
        return
    held = owner if kind is dict else vars(owner)
    if value is UNBOUND:
        held.pop(name, None)
    else:
        held[name] = value


@functools.lru_cache(1024)
def _has_slots(kind: Any) -> bool:
    return any(vars(base).get("__slots__") for base in kind.__mro__) or not kind.__dictoffset__


def step_into(value: Any, step: str | int) -> Any:
    """One step of a path. None if there is no such thing."""
    if isinstance(step, int):
        return next(itertools.islice(held_by(value), step, None), None)
    found = value.get(step) if type(value) is dict else classes.raw_member(value, step)
    return None if found is dataclasses.MISSING else found


def held_by(value: object) -> Iterable[object]:
    if has_attributes(type(value)):
        return attributes_of(value).values()
    is_leaf = isinstance(value, GENERATORS) or (
        type(value) is np.ndarray and value.dtype.kind != "O"
    )
    return () if is_leaf or type(content := _content(value)) is not list else content


def base_of(array: np.ndarray) -> np.ndarray:
    """The array that has the memory of which this may be a view."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


@dataclass(eq=False)
class Found:
    """One object of a graph."""

    value: Any
    path: Path
    is_owner: bool
    """Whether its `content` is a dict of its attributes."""
    content: Any
    holders: list[tuple["Found", str | int]] = field(default_factory=list)

    def steps(self) -> Iterable[tuple[str | int, Any]]:
        if self.is_owner:
            return self.content.items()
        return enumerate(self.content) if type(self.content) is list else ()

    def now(self) -> Any:
        return attributes_of(self.value) if self.is_owner else _content(self.value)

    def holds(self, content: Any) -> bool:
        """Whether it now has this content."""
        if content is None or isinstance(self.value, tuple):
            return True
        if type(self.value) is np.ndarray and isinstance(content, np.ndarray):
            return _has_bits(self.value, content)
        now = self.now()
        if self.is_owner:
            return len(now) == len(content) and all(
                map(
                    operator.is_, map(now.get, content, itertools.repeat(UNBOUND)), content.values()
                )
            )
        if type(now) is list:
            return len(now) == len(content) and all(map(operator.is_, now, content))
        return is_equal(now, content)

    def refill(self, content: Any) -> None:
        if not self.is_owner:
            is_subclass = subclasses.base_of(type(self.value))
            (subclasses.put_back if is_subclass else _refill)(self.value, content)
            return
        for name in self.now().keys() | content.keys():
            put_attribute(self.value, name, content.get(name, UNBOUND))


class ObjectGraph:
    """All that the `roots` hold. What is only under the places `last` gets its path last."""

    def __init__(self, roots: Mapping[str, object], last: Container[Place] = ()) -> None:
        self.found: dict[int, Found] = {}
        """By the id of each object."""
        self.roots: list[Found] = []
        self._at: dict[Path, Found] = {}
        self._last = last
        self.extend(roots)

    def extend(self, roots: Mapping[str, object]) -> None:
        self.roots += [self._add(root, (name,)) for name, root in roots.items()]
        waiting = collections.deque(self.roots[len(self.roots) - len(roots) :])
        late: collections.deque[tuple[Found, str | int, Any]] = collections.deque()

        def follow(holder: Found, step: str | int, value: object) -> None:
            if id(value) not in self.found:
                waiting.append(self._add(value, (*holder.path, step)))
            self.found[id(value)].holders.append((holder, step))

        while waiting or late:
            if not waiting:
                follow(*late.popleft())
                continue
            for step, value in (holder := waiting.popleft()).steps():
                if is_unchanging(value):
                    continue
                if holder.is_owner and (holder.path, step) in self._last:
                    late.append((holder, step, value))
                else:
                    follow(holder, step, value)

    def _add(self, value: object, path: Path) -> Found:
        is_owner = isinstance(value, Outer) or has_attributes(type(value))
        found = self.found[id(value)] = self._at[path] = Found(value, path, is_owner, None)
        found.content = found.now()
        if isinstance(value, Outer):  # Compiled code knows it as the dict or the class.
            self.found[id(value.owner)] = found
        return found

    @functools.cached_property
    def by_class(self) -> dict[type, list[Found]]:
        groups = collections.defaultdict(list)
        for found in self:
            groups[type(found.value)].append(found)
        return groups

    def at(self, path: Path) -> Found:
        return self._at[path]

    def __iter__(self) -> Iterator[Found]:
        return iter(self._at.values())

    def changed(self) -> list[Found]:
        return [found for found in self if not found.holds(found.content)]

    def differences(
        self, roots: Mapping[str, object]
    ) -> tuple[list[tuple[Found, list[str]]], list[tuple[Any, Found]]]:
        """Walk other `roots` beside those of their names, which were built in the same way.

        Gives the objects here whose counterparts hold something else, with the names of the
        attributes concerned; and each counterpart, with the object here.
        """
        pairs, unlike = {id(root): (root, self.at((name,))) for name, root in roots.items()}, []
        waiting, paired = list(pairs.values()), {found for _, found in pairs.values()}

        def corresponds(value: object, own: object) -> bool:
            if is_unchanging(own) or type(value) is not type(own):
                return is_equal(value, own)
            if id(value) not in pairs and (found := self.found[id(own)]) not in paired:
                paired.add(found)
                waiting.append(pairs.setdefault(id(value), (value, found)))
            is_paired = id(value) in pairs and pairs[id(value)][1].value is own
            return is_paired or (isinstance(own, tuple) and is_equal(value, own))

        for theirs, found in waiting:
            content = attributes_of(theirs) if found.is_owner else _content(theirs)
            if found.is_owner:
                both = {x: (content.get(x, UNBOUND), own) for x, own in found.content.items()}
                names = [x for x, (a, b) in both.items() if a is not b and not corresponds(a, b)]
                names += content.keys() - both.keys()
                unlike += [(found, names)] * bool(names)
                continue
            if type(content) is list:
                items = zip(content, found.content, strict=False)
                answers = [a is b or corresponds(a, b) for a, b in items]
                is_alike = len(content) == len(found.content) and all(answers)
            elif content is None:
                is_alike = _looks_alike(theirs, found.value)
            else:
                is_alike = is_equal(content, found.content)
            unlike += [(found, [])] * (not is_alike)
        return unlike, waiting


def _looks_alike(a: Any, b: Any) -> bool:
    """Of two objects of a library's class: whether their data is equal, as far as it shows."""
    if are_equal := access_to(a).are_equal:
        return bool(are_equal(a, b))
    if type(a).__eq__ is not object.__eq__ and type(a).__hash__ is not None:
        return bool(a == b)
    ours, theirs = getattr(a, "__dict__", {}), getattr(b, "__dict__", {})
    return all(is_equal(x, theirs.get(name)) for name, x in ours.items() if is_data(x))


def is_data(value: object) -> bool:
    """Whether it is a number, a string or an array, or a tuple, list or dict of those."""
    if isinstance(value, tuple | list | dict):
        return all(map(is_data, value.values() if isinstance(value, dict) else value))
    return is_unchanging(value) or isinstance(value, np.ndarray)


def is_equal(a: Any, b: Any) -> bool:
    """Of plain data: whether no code could tell the two apart, but by their identity."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, np.ndarray):
        return _has_bits(a, b)
    if isinstance(a, tuple | list):
        return len(a) == len(b) and (a == b if len(a) > 600 else all(map(is_equal, a, b)))
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(is_equal(a[key], b[key]) for key in a)
    if isinstance(a, float | np.floating) and not (a and a == a):  # NaN, or either zero.
        return repr(a) == repr(b)
    return (is_unchanging(a) or isinstance(a, frozenset)) and bool(a == b)


def _has_bits(a: np.ndarray, b: np.ndarray) -> bool:
    return a.shape == b.shape and a.dtype == b.dtype and a.tobytes() == b.tobytes()


@functools.singledispatch
def _content(value: Any) -> Any:
    """A list of the objects that it holds; or a copy of its data; or None if that is hidden."""
    return access_to(value).content_of(value)


@functools.singledispatch
def _refill(value: Any, content: Any) -> None:
    """Undo a change, if the object is of a kind that allows it."""
    if content is not None:
        access_to(value).put_back(value, content)


_content.register(tuple | frozenset | collections.deque, lambda value: list(value))
_content.register(np.random.SeedSequence, lambda value: value.n_children_spawned)
_content.register(MethodType, lambda value: [value.__self__, value.__func__])
_content.register(functools.partial, lambda value: [value.func, *value.args, value.keywords])
_content.register(np.random.Generator, lambda value: value.bit_generator.state)
_content.register(np.random.RandomState, lambda value: value.get_state(legacy=False))
_content.register(random.Random, lambda value: value.getstate())
_content.register(random.SystemRandom, lambda value: None)
_refill.register(np.random.RandomState, lambda value, state: value.set_state(state))
for _kinds, (_content_of, _put_back) in HIDDEN.items():
    _content.register(_kinds, _content_of)
    _refill.register(_kinds, _put_back)
_refill.register(random.Random, lambda value, state: value.setstate(state))


@_content.register(list | dict)
def _of_collection(value: Any) -> list[object]:
    if subclasses.base_of(type(value)):
        return subclasses.content_of(value)
    return list(value) if isinstance(value, list) else [*dict.values(value), *dict.keys(value)]


@_content.register
def _of_function(function: FunctionType) -> list[object]:
    if decorators.unwrapped(function) is not None:  # A singledispatch, whose cells are its cache.
        return []
    code, cells, defaults, keywords = function_parts(function)
    return [code, *cells, *defaults, *(keywords or {}).values()]


@_content.register
def _of_array(array: np.ndarray) -> Any:
    return list(array.flat) if array.dtype == object else np.array(array)


@_refill.register
def _refill_array(array: np.ndarray, content: Any) -> None:
    if array.dtype == object:
        for place, item in enumerate(content):
            array.flat[place] = item
    elif array.flags.writeable:  # Otherwise it has changed with its base.
        array[...] = content


@_refill.register
def _refill_generator(generator: np.random.Generator, state: Any) -> None:
    generator.bit_generator.state = state


@_refill.register(list | collections.deque)
def _refill_collection(collection: Any, items: list[object]) -> None:
    collection.clear()
    collection.extend(items)


@_refill.register
def _refill_seeds(seeds: np.random.SeedSequence, spawned: int) -> None:
    kept: Any = {"spawn_key": seeds.spawn_key, "pool_size": seeds.pool_size}
    type(seeds).__init__(seeds, seeds.entropy, n_children_spawned=spawned, **kept)


@_refill.register
def _refill_dict(mapping: dict, content: list[object]) -> None:
    mapping.clear()
    for value, key in zip(content, content[len(content) // 2 :], strict=False):
        mapping[key] = value
