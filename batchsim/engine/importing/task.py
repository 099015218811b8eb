"""A Gymnasium env, described as a task."""

import copy
import functools
import itertools
from collections import deque
from collections.abc import Callable, Container, Iterator, Mapping
from types import FunctionType
from typing import Any, ClassVar

import numpy as np

from batchsim.compiler.lasting import graph, histories
from batchsim.compiler.lasting.graph import ObjectGraph, Place
from batchsim.compiler.lasting.mentions import names_reached
from batchsim.compiler.lasting.prototype import Prototype, Values, differing_places
from batchsim.compiler.lasting.schema import Schema, site_of
from batchsim.compiler.lib import catalogue  # noqa: F401
from batchsim.compiler.lib.random.process import Process
from batchsim.engine.importing import infos, rules, trial
from batchsim.engine.importing.building import ENV, EnvBuilder, quietly, wrappers_of
from batchsim.engine.importing.digests import digests_of
from batchsim.engine.importing.fields import IS_RESET, MASK, MASK_KEY, OutputFields, dtype_for
from batchsim.engine.importing.rules import EXTRAS, PROCESS
from batchsim.engine.objects.compiled import CompiledObjects
from batchsim.engine.objects.lanes import Objects
from batchsim.engine.objects.plain import PlainObjects
from batchsim.engine.reading import operations
from batchsim.engine.settings import Settings
from batchsim.engine.storage.observations import ObservationSpec
from batchsim.engine.task import Task
from batchsim.support.infos import InfoEntry

_LARGE_OBSERVATION = 2048  # Bytes. From here on, a copy costs more than a reference.
_OBSERVATION = Place((EXTRAS,), "observation")
UNNAMED = "<env>"
"""The name of one that a function builds, until it has been built."""


class ImportedEnv(Task):
    """Each subclass builds its envs with `build`, to which it passes its own arguments."""

    build: ClassVar[Callable[..., Any]]
    constructors_seed: ClassVar[int | None] = None
    numpy_actions, allows_float32_state = True, False

    def __init__(self, **arguments: Any) -> None:
        self.builder = EnvBuilder(type(self).build, arguments, self.name, self.constructors_seed)
        self.env = env = self.builder.build(0)
        if self.name == UNNAMED:
            spec = env.unwrapped.spec
            self.name = spec.id if spec else type(env.unwrapped).__name__
        for name in ("observation_space", "action_space"):
            if getattr(env, name, None) is None:
                raise TypeError(f"{self.name} needs an attribute {name}, a gymnasium space")
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.max_episode_steps = self.builder.time_limit
        self.render_fps = env.metadata.get("render_fps") or self.render_fps
        self.spec = ObservationSpec(self.observation_space, f"{self.name}.observation_space")
        with quietly():
            self._unused = [self.builder.build(1)]
        self.extras, self.process = rules.new_extras(), Process()
        roots = {ENV: env, PROCESS: self.process, EXTRAS: self.extras}
        differing, _ = differing_places(built := ObjectGraph(roots), {ENV: self._unused[0]})
        # The scope would not reach the classes of objects that only a lane holds.
        kinds = sorted({type(x.value) for x in built if x.is_owner}, key=lambda x: x.__qualname__)
        self.prototype = Prototype(roots, (rules.members_needed, *roots.values()), differing, kinds)
        drawn = names_reached(self.prototype, "render") if env.render_mode else frozenset()
        self.schema = Schema(
            kept_names=drawn | _read_by_resets(env), token="for pictures" if drawn else ""
        )
        """The latest that has been settled for it, from which each new env starts."""
        self.schema.by_reference.add(site_of(_OBSERVATION))
        self._try_out()

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = dict(self.builder.arguments)
        return _rebuilt, (type(self).build, self.name, self.constructors_seed, arguments)

    @classmethod
    def seeded(cls, seed: int) -> type["ImportedEnv"]:
        """A like class, whose constructors draw from np.random and random as `seed` says."""
        return task_for(cls.build, cls.name, seed)

    def __copy__(self) -> "ImportedEnv":
        duplicate = object.__new__(type(self))
        vars(duplicate).update(vars(self))
        return duplicate

    def new_stepper(self, settings: Settings) -> Any:
        from batchsim.engine.importing.stepper import ImportedStepper  # It imports this module.

        return ImportedStepper(self, settings)

    # The trial.

    def _try_out(self) -> None:
        """Find the first variables, the infos and the mask."""
        seen: list[Any] = []
        size = sum(part.size * np.dtype(part.dtype).itemsize for part in self.spec.parts)
        self.is_held = size >= _LARGE_OBSERVATION
        with self.prototype.running():
            for played in self._play():
                if not seen:
                    self.masking = trial.masking_of(self.env, played.info)
                trial.check_observation(played.observation, self.spec, self.name)
                self.is_held = self.is_held and _holds(self.env, played.observation)
                seen.append(infos.copy_of(played.info))
            bounded = _bounded_deques(self.prototype)
            self.variables = self.prototype.changes() | self.prototype.differing | self._assigned()
        self.variables |= {_OBSERVATION} if self.is_held else set()
        self.schema.kept_names |= bounded
        self.notes: infos.Notes = {}
        infos.note_all(self.notes, seen)

    def _assigned(self) -> set[Place]:
        """The plain attributes that methods assign. Compiling would take attempts to find them."""
        reached = names_reached(self.prototype, "step", "reset")
        owners = [x for x in self.prototype.owners(()) if x.path[0] == ENV]
        names = {kind: _assigned_to_self(kind, reached) for kind in {type(x.value) for x in owners}}
        alike = self.prototype.graph.by_class
        return {
            Place(found.path, name)
            for found in owners
            for name in names[type(found.value)]
            if len(alike[type(found.value)]) == 1
            and type(found.content.get(name, ...)) in graph.ATOMS
        }

    def _play(self) -> Iterator[trial.Played]:
        playing = trial.play(self.env, self.name, self.max_episode_steps)
        while True:
            with quietly(), self.process.in_force():
                played = next(playing, None)
            if played is None:
                return
            yield played

    @functools.cached_property
    def samples(self) -> list[Values]:
        """What the env holds at some moments of the trial. A warm start never needs them."""
        prototype, samples = self.prototype, []
        variables = prototype.in_effect(self.variables)
        with prototype.running():
            prototype.install(prototype.copied({}, variables))
            for played in self._play():
                if self.is_held:
                    self.extras.observation = played.observation
                if played.is_sampled:
                    prototype.install(values := prototype.take(variables))
                    samples.append(prototype.copied(values, variables))
        return samples

    # Fields.

    def showing(self, notes: infos.Notes, more: infos.Notes | None = None) -> "ImportedEnv":
        """A copy with the fields for an observation, a mask, and the infos in these notes."""
        task = copy.copy(self)
        task.notes = infos.joined(notes, more or {})
        entries = infos.entries_in(task.notes)
        carried = tuple(x for x in entries if not self.masking or x.path != (MASK_KEY,))
        task.shown = shown = OutputFields(self.spec.parts, carried, self.masking, self.is_held)
        reported: dict[str, Any] = {}
        for name, mask, entry in shown.entry_fields():
            reported[name] = np.zeros(entry.shape, entry.dtype)[()]
            reported |= {mask: False} if mask else {}
        state: dict[str, Any] = {
            name: np.zeros(part.shape or 1, dtype_for(part)) for name, part in shown.part_fields()
        }
        state |= {MASK: np.zeros(self.masking.size, np.bool_)} if self.masking else {}
        state |= {IS_RESET: False, **reported}
        holders = {"State": state, "Info": reported}
        vars(task).update({x: type(x, (), own | {"__module__": ""}) for x, own in holders.items()})
        vars(task).pop("state", None)
        task.kept = tuple(state)
        return task

    shown: OutputFields

    def info_entries(self) -> Mapping[str, InfoEntry]:
        return {name: InfoEntry(x.path, mask) for name, mask, x in self.shown.entry_fields()}

    # Lanes.

    def build_lanes(self, objects: Objects, lanes: int) -> None:
        """Lane 0 is as the prototype was built, and the others are built in turn."""
        prototype = self.prototype
        if isinstance(objects, PlainObjects):
            envs = [self._build(lane) for lane in (*range(1, lanes), 0)]
            if len({id(env.unwrapped) for env in (*envs, self.env)}) <= lanes:
                raise TypeError(f"{self.name} gives the same env twice: each call must build one")
            envs.insert(0, envs.pop())
            objects.roots = [
                {ENV: env, PROCESS: Process(), EXTRAS: rules.new_extras()} for env in envs
            ]
            objects.put([0], [{}])
            return
        assert isinstance(objects, CompiledObjects)
        built: list[Values] = [{}] * lanes
        for lane in range(1, lanes) if self.builder.has_drawn or prototype.differing else ():
            built[lane], objects.variables = prototype.values_in(
                {ENV: self._build(lane)}, objects.variables
            )
        objects.built = built

    def _build(self, lane: int) -> Any:
        return self._unused.pop() if lane == 1 and self._unused else self.builder.build(lane)

    @functools.cached_property
    def digests(self) -> dict[str, str]:
        return digests_of(self.prototype, self.variables)


def _bounded_deques(prototype: Prototype) -> set[str]:
    """The attributes that now hold one. They cost little, and curricula read them."""
    held = (x for owner in prototype.owners(()) for x in owner.now().items())
    return {name for name, value in held if isinstance(value, deque) and value.maxlen is not None}


def _holds(env: Any, value: object) -> bool:
    """Whether it is an attribute of the env or of a wrapper, or an item of one."""
    held = [x for layer in wrappers_of(env) for x in graph.attributes_of(layer).values()]
    inner = (item for x in held if isinstance(x, list | tuple | dict) for item in graph.held_by(x))
    return any(each is value for each in itertools.chain(held, inner))


def _read_by_resets(env: Any) -> set[str]:
    """A reset with a seed or options takes paths that the compiler never sees."""
    methods = (vars(kind).get("reset") for x in wrappers_of(env) for kind in type(x).__mro__)
    codes = (x.__code__ for x in methods if isinstance(x, FunctionType))
    return set().union(*map(histories.names_read, codes))


def _assigned_to_self(kind: type, methods: Container[str]) -> set[str]:
    members = (x for base in kind.__mro__ for x in vars(base).items() if x[0] in methods)
    codes = (
        x.__code__ for name, x in members if isinstance(x, FunctionType) and name != "__init__"
    )
    steps = (pair for code in codes for pair in itertools.pairwise(operations(code)))
    return {
        b.value for a, b in steps if (a.kind, a.value, b.kind) == ("LOAD", "self", "STORE_ATTR")
    }


def task_for(build: Callable[..., Any], name: str, seed: int | None = None) -> type[ImportedEnv]:
    members = {"build": staticmethod(build), "name": name, "constructors_seed": seed}
    return type(name, (ImportedEnv,), members)


def _rebuilt(build: Any, name: str, seed: int | None, arguments: dict[str, Any]) -> ImportedEnv:
    return task_for(build, name, seed)(**arguments)
