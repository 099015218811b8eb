"""A batch's objects where nothing is compiled: each lane has real ones of its own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from batchsim.compiler.errors import Unsavable
from batchsim.compiler.lasting import graph
from batchsim.compiler.lasting.graph import Outer, Place
from batchsim.compiler.lasting.prototype import Prototype, Values, in_use
from batchsim.compiler.lib.random.process import real_states_kept
from batchsim.engine.objects.lanes import Objects, Roots

_T = TypeVar("_T")


class PlainObjects(Objects):
    def __init__(self, prototype: Prototype, variables: Iterable[Place]) -> None:
        super().__init__(prototype, variables)
        self.roots: list[Roots] = []
        at = prototype.graph.at
        self._outer = [x for x in self.variables if isinstance(at(x.owner[:1]).value, Outer)]
        """The globals and the attributes of classes that are known to change."""
        self._outer_values: dict[int, Values] = {}

    @contextmanager
    def entered(self, lane: int) -> Iterator[Roots]:
        """Within it, the globals that change are the lane's own."""
        if not self._outer:
            yield self.roots[lane]
            return
        with in_use:
            users = self.prototype.take(self._outer)
            self.prototype.install(self._globals_of(lane))
            try:
                yield self.roots[lane]
            finally:
                self._outer_values[lane] = self.prototype.take(self._outer)
                self.prototype.install(users)

    def _globals_of(self, lane: int) -> Values:
        return self._outer_values.get(lane) or self.prototype.copied({}, self._outer)

    def run(
        self,
        lanes: Sequence[int],
        function: Callable[[int, Roots], _T],
        keeps: bool,
        starts: bool = False,
    ) -> list[_T]:
        results = []
        with in_use, real_states_kept():
            for lane in lanes:
                with self.entered(lane) as roots:
                    results.append(function(lane, roots))
        self.is_started |= starts
        return results

    def values(self, lane: int) -> Values:
        if hidden := self.prototype.hidden_state(self.roots[lane]):
            raise Unsavable(
                f"these lanes cannot be copied: they hold {hidden}, whose state is hidden"
            )
        values, variables = self.prototype.values_in(self.roots[lane], self.variables)
        return values | self.prototype.copied(
            self._globals_of(lane), self._outer, constants=self.prototype.constants(variables)
        )

    def put(self, lanes: Sequence[int], values: Sequence[Values], starts: bool = False) -> None:
        prototype = self.prototype
        for lane, given in zip(lanes, values, strict=True):
            places, pairs = prototype.unlike(self.roots[lane])
            variables = prototype.in_effect({*places, *given, *self._outer})
            constants, theirs = prototype.constants(variables), {x.path: own for own, x in pairs}
            known = {id(found.value): own for own, found in pairs if id(found.value) in constants}
            copies = prototype.copied(given, variables, known)
            self._outer_values[lane] = {place: copies.pop(place) for place in self._outer}
            for place, value in copies.items():
                if place.owner in theirs:
                    graph.put_attribute(theirs[place.owner], place.name, value)
        self.is_started = starts
