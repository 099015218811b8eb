"""A Gymnasium env, described as a task."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from batchsim.compiler.lasting.graph import Graph, Place
from batchsim.compiler.lasting.prototype import Prototype, Values
from batchsim.compiler.lasting.schema import Schema
from batchsim.compiler.lib import catalogue  # noqa: F401
from batchsim.compiler.lib.random.process import Process
from batchsim.engine.importing import building, infos, rules, trial
from batchsim.engine.importing.building import ENV, Builder, quietly
from batchsim.engine.importing.rules import DRAWS, IS_RESET, MASK, MASK_KEY, Draws, Shown
from batchsim.engine.storage.observations import ObservationSpec
from batchsim.engine.task import Task
from batchsim.support.infos import InfoEntry

PROCESS = "process"
"""The name of the root that has a lane's global generators."""


class ImportedEnv(Task):
    """Each subclass builds its envs with `build`, to which it passes its own arguments."""

    build: ClassVar[Callable[..., Any]]
    numpy_actions, allows_float32_state = True, False

    def __init__(self, **arguments: Any) -> None:
        self.builder = Builder(type(self).build, arguments, self.name)
        self.env = env = self.builder.build(0)
        if not self.name.isidentifier() and self.name.startswith("<"):
            self.name = env.spec.id if env.spec else type(env.unwrapped).__name__
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.max_episode_steps = self.builder.time_limit
        self.render_fps = env.metadata.get("render_fps") or self.render_fps
        self.spec = ObservationSpec(self.observation_space, f"{self.name}.observation_space")
        with quietly():
            self.second = self.builder.build(1)
        self.draws, self.process = Draws(), Process()
        roots = {ENV: env, PROCESS: self.process, DRAWS: self.draws}
        differing, _ = building.differing(graph := Graph(roots), self.second)
        kinds = sorted({*graph.by_class} & _classes_in(graph), key=lambda kind: kind.__qualname__)
        code = rules.names_used, *roots.values()
        self.prototype = Prototype(roots, code, differing, kinds)
        self.schema = Schema()
        """The latest that has been settled for it, from which each new env starts."""
        self._try_out()

    def _try_out(self) -> None:
        """Find the first variables, the infos and the mask."""
        seen, masking = [], None
        with self.prototype.running():
            for moment in self._play():
                if not seen:
                    masking = trial.masking_of(self.env, moment.info)
                seen.append(infos.forms_only(moment.info))
            self.variables = self.prototype.changes() | self.prototype.differing
        self.notes: infos.Notes = {}
        infos.note_all(self.notes, seen)
        self._declare(Shown(self.spec.parts, self._entries(self.notes, masking), masking))

    def _play(self) -> Iterator[trial.Moment]:
        moments = trial.play(self.env, self.name, self.max_episode_steps)
        while True:
            with quietly(), self.process.in_force():
                moment = next(moments, None)
            if moment is None:
                return
            yield moment

    @functools.cached_property
    def samples(self) -> list[Values]:
        """What the env holds at some moments of the trial. A warm start never needs them."""
        prototype, samples = self.prototype, []
        variables = prototype.in_effect(self.variables)
        with prototype.running():
            prototype.install(prototype.copied({}, variables))
            for moment in self._play():
                if moment.is_sampled:
                    prototype.install(values := prototype.take(variables))
                    samples.append(prototype.copied(values, variables))
        return samples

    @staticmethod
    def _entries(notes: infos.Notes, masking: rules.Masking | None) -> tuple[infos.Entry, ...]:
        return tuple(x for x in infos.entries_in(notes) if not masking or x.path != (MASK_KEY,))

    def learn_infos(self, schema: Schema) -> bool:
        """Declare the entries that compiling has found, if the trial missed any."""
        self.schema, self.notes = schema, infos.joined(self.notes, schema.notes)
        entries = self._entries(self.notes, self.shown.masking)
        if is_new := entries != self.shown.entries:
            self._declare(Shown(self.shown.parts, entries, self.shown.masking))
        return is_new

    def _declare(self, shown: Shown) -> None:
        """Set the fields and the rules."""
        reported: dict[str, Any] = {}
        for name, mask, entry in shown.entry_fields():
            reported[name] = np.zeros(entry.shape, entry.dtype)[()]
            reported |= {mask: False} if mask else {}
        state = {
            name: np.zeros(part.shape or 1, "float32" if part.dtype == "float16" else part.dtype)
            for name, part in shown.part_fields()
        }
        state |= {MASK: np.zeros(shown.masking.size, np.bool_)} if shown.masking else {}
        state |= {IS_RESET: False, **reported}
        self.shown, self.kept = shown, tuple(state)
        self.State = type("State", (), state | {"__module__": ""})  # type: ignore[misc, assignment]
        self.Info = type("Info", (), reported | {"__module__": ""})  # type: ignore[misc, assignment]
        vars(self).pop("state", None)
        self.rules = rules.compiled_rules(self.env, self.draws, shown, self.spec)

    def info_entries(self) -> Mapping[str, InfoEntry]:
        return {name: InfoEntry(x.path, mask) for name, mask, x in self.shown.entry_fields()}

    def stepper_class(self) -> type:
        from batchsim.engine.importing.stepper import ImportedStepper

        return ImportedStepper

    def place_of(self, name: str) -> Place:
        """Of an attribute of the unwrapped env."""
        return Place(self.prototype.graph.found[id(self.env.unwrapped)].path, name)


def _classes_in(graph: Graph) -> set[type]:
    """Of the objects that only a lane may hold, the scope would not reach the classes."""
    return {type(found.value) for found in graph if found.is_owner}


def task_for(build: Callable[..., Any], name: str) -> type[ImportedEnv]:
    return type(name, (ImportedEnv,), {"build": staticmethod(build), "name": name})
