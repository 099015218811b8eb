"""The objects as they were built: which of them are constants, and which are a lane's own."""

import dis
import functools
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from batchsim.compiler.backend.cache import build_key
from batchsim.compiler.frontend import classes
from batchsim.compiler.frontend.inspection import (
    code_objects,
    global_names,
    is_library,
    variable_key,
)
from batchsim.compiler.frontend.scope import Scope
from batchsim.compiler.lasting import graph as graphs
from batchsim.compiler.lasting.copying import CONTAINERS, Copier
from batchsim.compiler.lasting.graph import Found, ObjectGraph, Outer, Place, is_unchanging
from batchsim.compiler.lib.python.standard.hidden import HOLDERS
from batchsim.compiler.lib.registry import conversion_of
from batchsim.compiler.values.base import UNBOUND

Values = dict[Place, Any]
"""One lane's real values. A variable that is left out still has the prototype's."""

# Compiled code has a branch for each constant object that a value may be. Beyond so many of one
# class, those that change become a lane's own.
_MOST_ALIKE = 8
_CALLABLES = (MethodType, FunctionType, functools.partial)
_HOLDERS = (*CONTAINERS, *_CALLABLES, *HOLDERS)
_STORE_GLOBAL = dis.opmap["STORE_GLOBAL"]

in_use = threading.RLock()
"""Held while Python runs on a prototype, which shares its globals with every other."""


class Prototype:
    """`roots` are the objects, and `code` is the functions that are compiled to work on them.

    `differing` are the attributes whose values differ between lanes from the start.
    """

    def __init__(
        self,
        roots: Mapping[str, object],
        code: Iterable[object],
        differing: Collection[Place] = (),
        kinds: Iterable[type] = (),
    ) -> None:
        self.roots, self.graph = roots, ObjectGraph(roots, differing)
        self.differing = frozenset(differing)
        skipped = frozenset(variable_key(self.owner(x), x.name) for x in differing)
        self.scope = Scope(*code, *kinds, skipped=skipped)
        lines = [
            (x.__code__.co_filename, x.__code__.co_firstlineno, x.__code__.co_linetable)
            for x in self.scope.functions
        ]
        self.digest = build_key(self.scope.digest, lines)
        """Of the scope as it is now. It covers where the code lies, since its faults are cached."""
        self.graph.extend(_outer_names(self.scope))
        self._constants: dict[frozenset[Place], frozenset[int]] = {}
        self._untouched: dict[frozenset[Place], frozenset[int]] = {}

    def owner(self, place: Place) -> Any:
        """The object, class or module's dict that has the attribute."""
        owner = self.graph.at(place.owner).value
        return owner.owner if isinstance(owner, Outer) else owner

    def as_built(self, place: Place) -> Any:
        return self.graph.at(place.owner).content.get(place.name, UNBOUND)

    def owner_in(self, place: Place, roots: Mapping[str, object]) -> Any:
        """As `owner`, among its own `roots` or among others that were built alike."""
        own = self.graph.at(place.owner[:1]).value
        if (root := roots.get(str(place.owner[0]), own)) is own:
            return self.owner(place)
        return functools.reduce(graphs.step_into, place.owner[1:], root)

    def present(self, place: Place, roots: Mapping[str, object]) -> Any:
        return graphs.step_into(self.owner_in(place, roots), place.name)

    def constants(self, variables: Iterable[Place]) -> frozenset[int]:
        """The ids of the objects that can be reached without reading a variable."""
        if (places := frozenset(variables)) not in self._constants:
            self._constants[places] = self._reached(places)
        return self._constants[places]

    def _reached(self, variables: Collection[Place]) -> frozenset[int]:
        found, reached = self.graph.found, dict.fromkeys(self.graph.roots)
        for holder in (waiting := list(reached)):
            for step, value in holder.steps():
                is_variable = holder.is_owner and (holder.path, step) in variables
                if not is_variable and (inner := found.get(id(value))) and inner not in reached:
                    reached[inner] = None
                    waiting.append(inner)
        outside = (id(each) for each in self.scope.originals if id(each) not in found)
        return frozenset({*(id(each.value) for each in reached), *outside})

    def owners(self, variables: Iterable[Place]) -> list[Found]:
        """The constant objects that have attributes."""
        constants = self.constants(variables)
        return [
            x
            for x in self.graph
            if x.is_owner and str(x.path[0])[:1] != "<" and id(x.value) in constants
        ]

    def own_objects(self, values: Iterable[object], variables: Iterable[Place]) -> Iterator[object]:
        """All that a lane's values hold, but for numbers, strings and constants."""
        constants, seen = self.constants(variables), set()
        for value in (waiting := list(values)):
            if not (is_unchanging(value) or id(value) in constants or id(value) in seen):
                seen.add(id(value))
                yield value
                waiting += graphs.held_by(value)

    def in_effect(self, variables: Iterable[Place]) -> list[Place]:
        """In a fixed order, without the attributes of objects that are themselves a lane's own."""
        constants = self.constants(places := list(variables))
        kept = {x for x in places if id(self.graph.at(x.owner).value) in constants}
        return sorted(kept, key=repr)

    def variables_for(self, constant: object, name: str | None) -> set[Place]:
        """What must be variables for `constant`, or its attribute `name`, to change."""
        original = self.scope.original_of(constant)
        original = vars(original) if isinstance(original, ModuleType) else original
        if isinstance(original, np.ndarray):
            return places_holding(self.graph, self._views_of(original))
        found = self.graph.found.get(id(original))
        return set() if found is None else places_for(self.graph, found, [name] if name else [])

    def _views_of(self, array: np.ndarray) -> list[Found]:
        base = graphs.base_of(self.scope.original_of(graphs.base_of(array)))
        arrays = (found for found in self.graph if isinstance(found.value, np.ndarray))
        return [found for found in arrays if graphs.base_of(found.value) is base]

    def changes(self, among: Iterable[Found] | None = None) -> set[Place]:
        """The variables that are needed for what Python has changed. The changes are undone."""
        places: set[Place] = set()
        changed = [found for found in among or self.graph if not found.holds(found.content)]
        for found in changed:
            names = unlike_names(found, found.now()) if found.is_owner else []
            places |= places_for(self.graph, found, names)
        for found in changed:
            found.refill(found.content)
        return places

    @contextmanager
    def running(self) -> Iterator[None]:
        """Let Python run on the objects as they were built. Afterwards they are as they are now.

        The two differ if a user has since changed a global, or an array that the objects share.
        """
        with in_use:
            others = [(found, found.now()) for found in self.graph.changed()]
            for found, _ in others:
                found.refill(found.content)
            try:
                yield
            finally:
                self.changes()
                for found, content in others:
                    found.refill(content)

    def install(self, values: Values) -> None:
        for place, value in values.items():
            graphs.put_attribute(self.owner(place), place.name, value)

    def take(self, variables: Iterable[Place]) -> Values:
        """The variables' present values. They get back those that they were built with."""
        values, held = {}, {}
        for place in variables:
            found = self.graph.at(place.owner)
            if found not in held:
                held[found] = found.now()
            values[place] = held[found].get(place.name, UNBOUND)
            graphs.put_attribute(found.value, place.name, found.content.get(place.name, UNBOUND))
        return values

    def completed(self, values: Values, variables: Iterable[Place]) -> Values:
        return {x: values[x] if x in values else self.as_built(x) for x in variables}

    def copied(
        self,
        values: Values,
        variables: Collection[Place],
        known: Mapping[int, Any] | None = None,
        constants: Collection[int] | None = None,
    ) -> Values:
        """All of the `variables`, sharing only constants with `values` and with the prototype.

        `known` gives, by their ids, what some objects are to be replaced with.
        """
        copier = Copier(constants or self.constants(variables), dict(known or {}))
        return {x: copier.copy(value) for x, value in self.completed(values, variables).items()}

    def detached(self, value: object, variables: Collection[Place]) -> Any:
        """A copy that keeps the installed values, also where they lie in objects that it holds."""
        if (places := frozenset(variables)) not in self._untouched:
            touched = dict.fromkeys(self.graph.at(place.owner) for place in places)
            for found in (waiting := list(touched)):
                new = dict.fromkeys(x for x, _ in found.holders if x not in touched)
                touched |= new
                waiting += new
            self._untouched[places] = self.constants(places) - {id(x.value) for x in touched}
        return Copier(self._untouched[places], {}).copy(value)

    def unlike(self, roots: Mapping[str, object]) -> tuple[set[Place], list[tuple[Any, Found]]]:
        return differing_places(self.graph, roots)

    def values_in(
        self, roots: Mapping[str, object], variables: list[Place]
    ) -> tuple[Values, list[Place]]:
        """What other `roots` hold, as one lane's values; and the variables that this takes."""
        places, pairs = self.unlike(roots)
        if not places.issubset(variables):
            variables = self.in_effect({*variables, *places})
        constants, theirs = self.constants(variables), {x.path: own for own, x in pairs}
        known = {id(own): found.value for own, found in pairs if id(found.value) in constants}
        held = {path: graphs.attributes_of(theirs[path]) for path, _ in variables if path in theirs}
        values = {x: held[x.owner].get(x.name, UNBOUND) for x in variables if x.owner in held}
        return self.copied(values, list(values), known, constants), variables

    def hidden_state(self, roots: Mapping[str, object]) -> str:
        """The first object under other `roots` that may change in ways that no copy would have."""
        for each in self.own_objects(roots.values(), ()):
            kind = type(each)
            is_foreign = not (
                is_library(kind) or kind.__dictoffset__ or graphs.has_attributes(kind)
            )
            is_open = graphs.has_attributes(kind) or isinstance(each, CONTAINERS)
            if (is_foreign or isinstance(each, Iterator)) and not (is_open or conversion_of(kind)):
                return f"a {kind.__name__}"
        return ""


def differing_places(
    graph: ObjectGraph, roots: Mapping[str, object]
) -> tuple[set[Place], list[tuple[Any, Found]]]:
    """The attributes in which other `roots` differ, and their objects beside the graph's."""
    unlike, pairs = graph.differences(roots)
    return set().union(*(places_for(graph, found, names) for found, names in unlike)), pairs


def unlike_names(found: Found, attributes: Mapping[str, Any]) -> list[str]:
    """Those under which an owner did not have these very values."""
    names = found.content.keys() | attributes.keys()
    return [x for x in names if found.content.get(x, UNBOUND) is not attributes.get(x, UNBOUND)]


def places_for(graph: ObjectGraph, found: Found, names: Iterable[str]) -> set[Place]:
    """The variables with which these attributes of an object can change, or else its content."""
    if not found.is_owner:
        return places_holding(graph, [found])
    if found.holders and len(alike := graph.by_class[type(found.value)]) > _MOST_ALIKE:
        return places_holding(graph, alike)
    if isinstance(found.value, Outer) and isinstance(found.value.owner, dict):
        names = [name for name in names if name in found.value.names]
    return {Place(found.path, name) for name in names}


def places_holding(graph: ObjectGraph, objects: Iterable[Found]) -> set[Place]:
    """The attributes that hold any of these, directly or in containers."""
    places, seen = set(), dict.fromkeys(objects)
    for found in (waiting := list(seen)):
        for holder, step in found.holders:
            if holder.is_owner:
                places.add(Place(holder.path, str(step)))
            elif holder not in seen and isinstance(holder.value, _HOLDERS):
                seen[holder] = None
                waiting.append(holder)
    return places


def _outer_names(scope: Scope) -> dict[str, Outer]:
    """The globals that the scope's functions name, and the data in its classes."""
    modules: dict[int, Outer] = {}
    for function in scope.functions:
        module = modules.setdefault(id(function.__globals__), Outer(function.__globals__))
        module.names += _globals_named(function.__code__)
    kinds = (x for x in scope.originals if isinstance(x, type) and classes.is_ordinary(x))
    roots: dict[str, Outer] = {}
    for outer in (*modules.values(), *map(Outer, kinds)):
        owner, outer.names = outer.owner, tuple(dict.fromkeys(outer.names))
        label = f"<{owner.get('__name__') if isinstance(owner, dict) else owner.__qualname__}>"
        while label in roots:
            label += "'"
        roots[label] = outer
    return roots


@functools.lru_cache(4096)
def _globals_named(code: CodeType) -> tuple[str, ...]:
    stored = (part for part in code_objects(code) if _STORE_GLOBAL in part.co_code[::2])
    return *global_names(code), *(name for part in stored for name in part.co_names)
