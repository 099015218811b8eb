"""A batch's variables, and the kernels that suit the way in which they are stored.

Python may give a lane a value that the schema does not hold, or change what was a constant. The
schema is then widened, the kernel compiled again, and every lane moved to a new store.
"""

import collections
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from batchsim.compiler.backend.cache import build_key
from batchsim.compiler.backend.collector import USED
from batchsim.compiler.errors import RuleError
from batchsim.compiler.lasting import inference
from batchsim.compiler.lasting.codec import Codec
from batchsim.compiler.lasting.graph import Place
from batchsim.compiler.lasting.prototype import Prototype, Values
from batchsim.compiler.lasting.schema import Schema
from batchsim.engine.kernel.program import Program, Recipe
from batchsim.engine.objects.store import Misfits, Store, heap_limit

_T = TypeVar("_T")
_MOST_WIDENINGS = 12
_SIZED = (list, dict, set, collections.deque, collections.defaultdict)


class Objects:
    """Until `start`, lanes are Python's values, and need not fit the schema."""

    def __init__(
        self,
        prototype: Prototype,
        schema: Schema,
        samples: Callable[[], Sequence[Values]],
        variables: Iterable[Place],
        name: str,
    ) -> None:
        self.prototype, self.schema, self._samples, self._name = prototype, schema, samples, name
        self.variables = prototype.in_effect({*variables, *schema.types})
        self.built: list[Values] = []
        """Each lane's values before its first reset. Several lanes may have the same objects."""
        self.store: Store | None = None
        self.programs: dict[Recipe, Program] = {}
        """Those for the present schema, by their recipes without one."""
        self.on_change: Callable[[], None] = lambda: None
        """Called once the lanes have moved to a new store."""
        self._recipe: Recipe | None = None

    # Kernels.

    def program(self, recipe: Recipe) -> Program:
        self._recipe = recipe
        while recipe not in self.programs:
            self._move_to(*self._settled(recipe, self.schema))
        return self.programs[recipe]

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
        program = Program(recipe._replace(schema=schema), self._name)
        vars(program).update(("translation", each) for each in translations)
        return recipe, program

    def _move_to(
        self, recipe: Recipe, program: Program, changes: dict[int, Values] | None = None
    ) -> None:
        """Take the program's schema, or a wider one if need be, and give some lanes new values."""
        schema: Any = program.recipe.schema
        if schema is self.schema and not changes:
            self.programs[recipe] = program
            return
        values = None
        if self.store or changes:
            lanes = range(len(self.built))
            values = [changes[x] if changes and x in changes else self.values(x) for x in lanes]
        for _ in range(_MOST_WIDENINGS):
            self.variables = self.prototype.in_effect({*self.variables, *schema.types})
            try:
                if values is not None and set(self.variables) != schema.types.keys():
                    raise Misfits({})
                store = values and Store(Codec(self.prototype, schema), len(values))
                if store and values:
                    store.write(range(len(values)), values)
            except Misfits as misfits:
                _, program = self._settled(recipe, schema, last := misfits)
                schema = program.recipe.schema
                continue
            if store:
                _ = program.address  # If this fails, the lanes stay as they were.
            self.schema, self.programs, self.store = schema, {recipe: program}, store or None
            self.on_change()
            return
        raise RuleError(f"{self._name} cannot store the values of {', '.join(last.causes)}")

    # Values.

    def values(self, lane: int) -> Values:
        """A lane's own objects, which the caller may change or keep."""
        if self.store is None:
            return self.prototype.copied(self.built[lane], self.variables)
        values = self.store.read(lane)
        if len(values) == len(self.variables):
            return values
        return self.prototype.copied(self.built[lane] | values, self.variables)

    def put(self, lanes: Sequence[int], values: Sequence[Values], starts: bool = False) -> None:
        """With `starts`, every lane has been reset, and from now on the kernel can run them."""
        if self.store is None and not starts:
            for lane, each in zip(lanes, values, strict=True):
                self.built[lane] = each
            return
        assert self._recipe is not None
        misfits = None
        if self.store and set(self.variables) == self.schema.types.keys():
            try:
                return self.store.write(lanes, values)
            except Misfits as error:
                misfits = error
        recipe, changes = self._recipe, dict(zip(lanes, values, strict=True))
        if self.store:
            return self._move_to(*self._settled(recipe, self.schema, misfits), changes)
        return self._move_to(recipe, self.program(recipe), changes)

    def add_variables(self, places: Iterable[Place]) -> None:
        self.variables = self.prototype.in_effect({*self.variables, *places})

    def run(
        self, lanes: Sequence[int], function: Callable[[int, Values], _T], keeps: bool = True
    ) -> tuple[list[_T], list[Values]]:
        """Call `function` for each lane, while the prototype's objects have that lane's values.

        Gives its results, and the values that it leaves. If it changes a constant, and the caller
        `keeps` the changes, that becomes a variable and all lanes are run again.
        """
        prototype = self.prototype
        with prototype.running():
            while True:
                results, left, new = [], [], set[Place]()
                watched = prototype.owners(self.variables)
                for lane in lanes:
                    prototype.install(values := self.values(lane))
                    try:
                        results.append(function(lane, values))
                    finally:
                        left.append(prototype.take(self.variables))
                    if (new := prototype.changes(watched if keeps else None)) and keeps:
                        break
                new |= prototype.changes()
                before = self.variables
                self.add_variables(new if keeps else ())
                if self.variables == before:
                    return results, left

    def torn(self) -> np.ndarray:
        """The lanes that a fault has stopped halfway, which only Python can reset."""
        return self.store.heaps.torn() if self.store else np.zeros(len(self.built), np.bool_)

    def too_large(self) -> str:
        """The message for a lane whose heap has passed the limit."""
        assert self.store is not None
        lane = self.store.heaps.rows[:, USED].argmax()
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
