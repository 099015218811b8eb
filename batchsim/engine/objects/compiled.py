"""A batch's variables, and the kernels that suit the way in which they are stored.

Python may give a lane a value that the schema does not hold, or change what was a constant. The
schema is then widened, the kernel compiled again, and every lane moved to a new store.
"""

import collections
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from batchsim.compiler.backend.cache import build_key
from batchsim.compiler.backend.collector import USED
from batchsim.compiler.errors import RuleError
from batchsim.compiler.lasting import graph, inference
from batchsim.compiler.lasting.codec import Codec
from batchsim.compiler.lasting.graph import Place
from batchsim.compiler.lasting.prototype import Prototype, Values
from batchsim.compiler.lasting.schema import Schema
from batchsim.compiler.lib.random.process import real_states_kept
from batchsim.compiler.values.base import UNBOUND
from batchsim.engine.kernel.program import Check, Program, Recipe
from batchsim.engine.objects.lanes import KeptLanes, Objects, Roots
from batchsim.engine.objects.store import Misfits, Store, heap_limit

_T = TypeVar("_T")
_MOST_WIDENINGS = 12
_SIZED = (list, dict, set, collections.deque, collections.defaultdict)


class CompiledObjects(Objects):
    """Until they are started, lanes are Python's values, and need not fit the schema."""

    def __init__(
        self,
        prototype: Prototype,
        schema: Schema,
        samples: Callable[[], Sequence[Values]],
        variables: Iterable[Place],
        name: str,
    ) -> None:
        super().__init__(prototype, {*variables, *schema.types})
        self.schema, self._samples, self._name = schema, samples, name
        self.built: list[Values] = []
        """Each lane's values before its first reset. Several lanes may have the same objects."""
        self.store: Store | None = None
        self.programs: dict[Recipe, Program] = {}
        """Those for the present schema, by their recipes without one."""
        self.on_change: Callable[[], None] = lambda: None
        """Called once the lanes have moved to a new store."""
        self._recipe: Recipe | None = None
        self._check: Check | None = None

    # Kernels.

    def program(self, recipe: Recipe, check: Check | None) -> Program:
        self._recipe, self._check = recipe, check
        while recipe not in self.programs:
            self._move_to(*self._settled(recipe, self.schema))
        return self.programs[recipe]

    def keep(self, places: set[Place]) -> None:
        """Store these histories from now on."""
        assert self._recipe is not None
        start = self.schema.copy(self.prototype)
        start.read |= places
        start.forgotten -= places
        start.token += "".join(sorted(map(str, places)))
        self._move_to(*self._settled(self._recipe, start))

    def _settled(
        self, recipe: Recipe, start: Schema, misfits: Misfits | None = None
    ) -> tuple[Recipe, Program]:
        """The program whose schema is the least that holds `start`, and all that it may store."""
        # The first schema is cached whatever its samples, since those may differ from run to run.
        wanted = [x for x in self.variables if x not in start.types] if start.types else None
        key = build_key(recipe._replace(schema=start).key(), wanted, misfits and misfits.causes)
        translations = []

        def infer() -> Schema:
            samples = [*self._samples(), *(misfits.samples if misfits else ())]
            work = inference.Inference(self.prototype, start, samples, self.variables)
            translations.append(Program(recipe, self._name).translated(work))
            return work.findings

        schema = inference.cached(key, self.prototype, start, infer)
        program = Program(recipe._replace(schema=schema), self._name, self._check)
        vars(program).update(("translation", each) for each in translations)
        return recipe, program

    def _move_to(
        self, recipe: Recipe, program: Program, changes: Mapping[int, Values] | None = None
    ) -> None:
        """Take the program's schema, or a wider one if need be, and give some lanes new values."""
        if program.recipe.schema is self.schema and not changes:
            self.programs[recipe] = program
            return
        store, before, changes = None, self.variables, changes or {}
        try:
            if self.store or changes:
                lanes = range(len(self.built))
                values = [changes[x] if x in changes else self.values(x) for x in lanes]
                program, store = self._stored(recipe, program, values)
        except BaseException:
            self.variables = before if self.store is None else list(self.schema.types)
            raise
        self.schema, self.programs, self.store = program.schema, {recipe: program}, store
        self.is_started = store is not None
        self.add_variables(self.schema.types)
        self.on_change()

    def _stored(
        self, recipe: Recipe, program: Program, values: Sequence[Values]
    ) -> tuple[Program, Store]:
        """The program or a wider one, compiled, and a store for it with these values."""
        for _ in range(_MOST_WIDENINGS):
            self.add_variables(program.schema.types)
            try:
                if set(self.variables) != program.schema.types.keys():
                    raise Misfits({("new variables",): values[-1]})
                store = Store(Codec(self.prototype, program.schema), len(values))
                store.write(range(len(values)), values)
            except Misfits as misfits:
                causes = misfits.causes
                _, program = self._settled(recipe, program.schema, misfits)
            else:
                _ = program.address  # If this fails, the lanes stay as they were.
                return program, store
        raise RuleError(f"{self._name} cannot store its values of {', '.join(causes)}")

    # Values.

    def values(self, lane: int) -> Values:
        return self._values(self.store, self.built, self.variables, lane)

    def _values(
        self, store: Store | None, built: Sequence[Values], variables: list[Place], lane: int
    ) -> Values:
        values = store.read(lane) if store else {}
        if len(values) == len(variables):
            return values
        return self.prototype.copied(built[lane] | values, variables)

    @property
    def forgotten(self) -> set[Place]:
        return self.schema.forgotten

    def column_of(self, place: Place) -> np.ndarray | None:
        return self.store.column_of(place) if self.store else None

    def data_at(self, place: Place, lanes: Sequence[int]) -> list[Any] | None:
        if place not in self.variables:
            values = [self.prototype.as_built(place)]
        elif self.store is None or np.any(self.torn()):
            values = [self.values(lane)[place] for lane in lanes]
        else:
            values = [self.store.read(lane, [place])[place] for lane in lanes]
        is_data = all(x is not UNBOUND and graph.is_data(x) for x in values)
        return values * (len(lanes) // max(len(values), 1)) if is_data else None

    def detached(self, value: object) -> Any:
        return self.prototype.detached(value, self.variables)

    def put(self, lanes: Sequence[int], values: Sequence[Values], starts: bool = False) -> None:
        if self.store is None and not starts:
            for lane, each in zip(lanes, values, strict=True):
                self.built[lane] = each
            return
        assert self._recipe is not None
        if self.store and set(self.variables) == self.schema.types.keys():
            with suppress(Misfits):
                return self.store.write(lanes, values)
        changes = dict(zip(lanes, values, strict=True))
        return self._move_to(self._recipe, self.program(self._recipe, self._check), changes)

    def run(
        self,
        lanes: Sequence[int],
        function: Callable[[int, Roots], _T],
        keeps: bool,
        starts: bool = False,
    ) -> list[_T]:
        """The prototype is given each lane's values in turn.

        If `function` changes a constant, that becomes a variable, and all lanes are run again.
        """
        before = self.variables
        try:
            with self.prototype.running(), real_states_kept():
                while True:
                    results, left, new = self._run_once(lanes, function, keeps)
                    if not (keeps and new):
                        break
                    tried = self.variables
                    self.add_variables(new)
                    if self.variables == tried:
                        raise RuleError(
                            f"{self._name} changes {min(map(str, new))}, which lanes share"
                        )
        except BaseException:
            self.variables = before
            raise
        if keeps:
            self.put(lanes, left, starts)
        return results

    def _run_once(
        self, lanes: Sequence[int], function: Callable[[int, Roots], _T], keeps: bool
    ) -> tuple[list[_T], list[Values], set[Place]]:
        """(the results; the values that each lane is left with; the constants that changed)"""
        prototype, results, left = self.prototype, [], []
        watched = prototype.owners(self.variables) if keeps else None
        for lane in lanes:
            prototype.install(self.values(lane))
            try:
                results.append(function(lane, prototype.roots))
            finally:
                left.append(prototype.take(self.variables))
            if (new := prototype.changes(watched)) and keeps:
                return results, left, new
        return results, left, prototype.changes()

    def torn(self) -> np.ndarray | bool:
        return self.store.heaps.torn() if self.store else False

    def kept(self, lanes: np.ndarray) -> KeptLanes:
        store, built = (
            self.store and self.store.taken(lanes),
            [self.built[x] for x in lanes.tolist()],
        )
        values = functools.partial(self._values, store, built, self.variables)
        return KeptLanes(self.prototype, len(lanes), values, store)

    def take_over(self, lanes: np.ndarray, kept: Sequence[bytes], starts: bool) -> None:
        theirs = kept.store if isinstance(kept, KeptLanes) else None
        if not (starts and theirs and theirs.token == self.schema.token):
            return super().take_over(lanes, kept, starts)
        store = self.store or Store(Codec(self.prototype, self.schema), len(self.built))
        store.assign(lanes, theirs, np.arange(len(kept)))
        if store is not self.store:
            self.store, self.is_started, self.variables = store, True, list(self.schema.types)
            self.on_change()
        return None

    def stop(self) -> None:
        self.store, self.is_started = None, False
        self.on_change()

    def too_large(self) -> str:
        """The message for a lane whose heap has passed the limit."""
        assert self.store is not None
        lane = int(self.store.heaps.rows[:, USED].argmax())
        sizes = {x: self._count(v) for x, v in self.store.read(lane).items()}
        largest, limit = max(sizes, key=sizes.__getitem__), heap_limit(len(self.built))
        return (
            f"lane {lane} of {self._name}: {largest.name} has grown to {sizes[largest]:,} items, "
            f"and the lane's lists and objects have passed {limit / 2**20:,.2f} MiB, the limit at "
            "this number of lanes. Empty it in reset, or make it a deque with a maxlen"
        )

    def _count(self, value: object) -> int:
        """Of the items in a variable, at any depth."""
        held: Iterable[Any] = self.prototype.own_objects([value], self.variables)
        return sum(len(x) if type(x) in _SIZED else getattr(x, "size", 1) for x in held)
