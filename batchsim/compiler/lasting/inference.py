"""Compiling code that has variables: finding which they are, and types that hold all their values.

Each attempt widens the schema by what it meets, and the pipeline repeats them until one changes
nothing. Samples of real values give the types a start, so that this is usually the second.
"""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from batchsim.compiler.context import Ended, trace
from batchsim.compiler.errors import ChangesConstant, RuleError, Unsupported
from batchsim.compiler.ir.code import Function, parameters
from batchsim.compiler.lasting import histories, iterators, keeping  # noqa: F401
from batchsim.compiler.lasting.access import LaneAddress, Variables
from batchsim.compiler.lasting.codec import Codec
from batchsim.compiler.lasting.graph import Place
from batchsim.compiler.lasting.held import rows_in
from batchsim.compiler.lasting.lifting import is_shared_by_all, lifted
from batchsim.compiler.lasting.prototype import Prototype, Values
from batchsim.compiler.lasting.schema import Schema, site_of
from batchsim.compiler.values.numbers import INT, Num

_MOST_ATTEMPTS = 60
_under_way: list["Inference"] = []


def variables() -> Variables:
    """Those of the attempt that is being emitted."""
    return _under_way[-1].variables


class Inference:
    """What the pipeline needs to compile with variables. It works on a copy of the schema."""

    def __init__(
        self,
        prototype: Prototype,
        start: Schema,
        samples: Sequence[Values] = (),
        places: Iterable[Place] = (),
    ) -> None:
        self._prototype, self._samples = prototype, samples
        self.findings = schema = start.copy(prototype)
        self._is_fed, self._attempts = False, 0
        self._sharing: list[Values] = []
        """The samples in which objects are shared. Every attempt must see that."""
        self._add(places)
        self.variables = Variables(prototype, schema)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Around the emitting of one attempt. Within it, `variables()` loads and saves."""
        _under_way.append(self)
        try:
            self._begin()
            yield
            self._end()
        finally:
            _under_way.pop()

    def _begin(self) -> None:
        schema, now = self.findings, trace()
        self._attempts += 1
        self._before = dict(schema.types)
        self.variables = Variables(self._prototype, schema)
        if schema.basis != (basis := self._basis()):
            schema.basis, schema.types = basis, dict.fromkeys(schema.types)
            self._is_fed = False
            schema.shared.clear()
            schema.aliases = self._aliases()
            schema.read |= {*schema.aliases, *schema.aliases.values()}
        for place, kind in schema.types.items():
            if kind and rows_in(kind) and site_of(place) in schema.by_reference:
                schema.types[place] = kind.generalised(schema.merge_for(place))
        faults, sharing = len(now.faults), []
        for sample in self._sharing if self._is_fed else self._samples:
            pairs = len(schema.shared)
            self._feed(sample)
            sharing += [sample] * (len(schema.shared) > pairs)
        del now.faults[faults:]
        if not self._is_fed:
            self._is_fed, self._sharing = True, sharing

    def _aliases(self) -> dict[Place, Place]:
        """Those that the samples suggest."""
        schema, prototype = self.findings, self._prototype
        samples = [prototype.completed(sample, schema.types) for sample in self._samples]
        constants = prototype.constants(schema.types)
        first: dict[tuple[int, ...], Place] = {}
        aliases: dict[Place, Place] = {}
        for place in schema.types if samples else ():
            held = [sample[place] for sample in samples]
            is_own = not any(is_shared_by_all(x, constants) or isinstance(x, tuple) for x in held)
            if is_own and first.setdefault(key := tuple(map(id, held)), place) != place:
                aliases |= {} if place in schema.apart else {place: first[key]}
        return aliases

    def _end(self) -> None:
        schema, now = self.findings, trace()
        now.links += self.variables.links()
        for refusal in now.refusals if now.options.process else ():  # A task declares its own.
            if isinstance(cause := refusal.__cause__, ChangesConstant):
                for constant in cause.constants:
                    self._add(self._prototype.variables_for(constant, cause.name))
        if schema.basis == self._basis():
            self._settle_histories()
        schema.widenings += schema.basis != self._basis()
        if self._attempts > _MOST_ATTEMPTS:
            names = [x.name for x, kind in schema.types.items() if kind != self._before.get(x)]
            raise RuleError(f"{min(names, default='a value')} gets a new type with every step")

    def _basis(self) -> object:
        schema = self.findings
        forgotten = frozenset((x, x in schema.keyed) for x in schema.forgotten)
        return frozenset(schema.types), frozenset(schema.apart), forgotten

    def _add(self, places: Iterable[Place]) -> None:
        types = self.findings.types
        if new := set(places) - types.keys():
            kept = self._prototype.in_effect(new | types.keys())
            self.findings.types = {place: types.get(place) for place in kept}

    def _feed(self, sample: Values) -> None:
        now, schema, prototype = trace(), self.findings, self._prototype
        function = Function("sample", "ptr", parameters(word="i64", arena="ptr"))
        lane = LaneAddress(*[Num(function.parameters["word"], INT, True)] * 3)
        values, constants = (
            prototype.completed(sample, schema.types),
            prototype.constants(schema.types),
        )
        with now.inside(function), suppress(Ended):
            try:
                self.variables.pretend(lane, lambda: lifted(values, constants, schema))
            except Unsupported as error:
                now.refuse(error)

    def _settle_histories(self) -> None:
        """Forget what is only added to, or cannot be stored. Refuse the latter if it is read."""
        schema, now = self.findings, trace()
        schema.read |= {x for x in schema.forgotten if site_of(x) in schema.by_reference}
        schema.forgotten -= schema.read
        codec = Codec(self._prototype, schema)
        for place, kind in schema.types.items() if not now.refusals else ():
            if kind is None or place in schema.forgotten:
                continue
            try:
                codec.coder(kind)
            except Unsupported as error:
                if place in schema.read:
                    now.line = None
                    now.refuse(
                        Unsupported(f"{place} cannot be kept between steps: it holds {error}")
                    )
                else:
                    schema.forgotten.add(place)
            is_wanted = place in schema.read or place.name in schema.kept_names
            if not is_wanted and histories.may_grow(kind):
                schema.forgotten.add(place)


def cached(key: str, prototype: Prototype, start: Schema, infer: Callable[[], Schema]) -> Schema:
    """What `infer` makes of `start`, or what it once made. `key` comes from `cache.build_key`."""
    schema = keeping.read("schema", key, prototype) if prototype.scope.is_keyed else None
    if schema is not None:
        return start if schema.token == start.token else schema
    if (schema := infer()).is_like(start):
        schema = start
    else:
        schema.token = uuid.uuid4().hex
    keeping.write("schema", key, schema, prototype)
    return schema
