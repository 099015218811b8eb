"""Calling an imported env's own methods on single lanes: `call`, `render` and `lane`."""

import copy
from collections.abc import Sequence
from types import FunctionType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from batchsim.compiler.lasting import graph
from batchsim.compiler.lasting.mentions import names_reached
from batchsim.engine.importing import attributes, forgotten
from batchsim.engine.importing.building import ENV, wrappers_of
from batchsim.engine.objects.compiled import CompiledObjects
from batchsim.engine.storage.inspection import Frames

if TYPE_CHECKING:
    from batchsim.engine.importing.stepper import ImportedStepper

_PICTURE = "rgb_array"
_NOT_FOR_CALLS = ("reset", "step")  # The engine would not know of them.


def methods_of(env: Any) -> list[str]:
    """The public ones that the env and its wrappers add to Gymnasium's, and `render`."""
    members = (
        x for layer in wrappers_of(env) for kind in type(layer).__mro__ for x in vars(kind).items()
    )
    names = {name for name, member in members if isinstance(member, FunctionType)}
    return sorted({x for x in names - {*dir(gymnasium.Wrapper)} if x[0] != "_"} | {"render"})


def call(
    stepper: "ImportedStepper", lanes: Sequence[int], name: str, args: Any, kwargs: Any
) -> tuple[Any, ...]:
    """A method's result in each lane, or an attribute's value."""
    if name in _NOT_FOR_CALLS:
        raise ValueError(f"call cannot {name} single lanes: use the batch's own {name}")
    if name == "render":
        return tuple(frames(stepper, np.asarray(lanes)))
    if not any(callable(getattr(x, name, None)) for x in wrappers_of(stepper.task.env)):
        attributes.place_of(stepper, name)  # It raises for a misspelt name.
        if args or kwargs:
            raise TypeError(f"{name} is an attribute and takes no arguments: set_attr changes it")
        with stepper.lock:
            stepper.build_lanes()
            return tuple(attributes.values_of(stepper, name, lanes))

    def method(env: Any) -> Any:
        own_args, own_kwargs = copy.deepcopy((args, kwargs))  # No two lanes may share an object.
        return env.get_wrapper_attr(name)(*own_args, **own_kwargs)

    stepper.edits.note({})
    return tuple(stepper.in_python(lanes, method, keeps=True))


def frames(stepper: "ImportedStepper", lanes: np.ndarray) -> Sequence[np.ndarray]:
    """Compiled lanes are drawn as they now stand, each when it is first asked for."""
    task, objects = stepper.task, stepper.objects
    modes = task.env.metadata.get("render_modes") or [_PICTURE]
    if not task.env.render_mode and _PICTURE not in modes:
        raise TypeError(f"{task.name} draws no pictures: its render modes are {modes}")
    remedy = "" if task.env.render_mode else f"make the env with render_mode={_PICTURE!r}, or "
    used = names_reached(task.prototype, "render")
    if lost := {x.name for x in objects.forgotten} & used:
        raise forgotten.complaint("render", min(lost), remedy)
    if not isinstance(objects, CompiledObjects):
        return stepper.in_python(lanes.tolist(), _drawn, keeps=False)
    if task.prototype.scope.skips_drawing and used.isdisjoint(("fill", "blit")):
        raise ValueError(
            f"{task.name}.render shows what step has drawn, and a compiled step draws nothing: "
            "draw the whole frame in render, or make the env with compiled=False"
        )
    kept, prototype = objects.kept(lanes), task.prototype

    def draw(place: int) -> np.ndarray:
        with prototype.running():
            prototype.install(kept.values(place))
            with stepper.with_spares(task.process).in_force():
                return _drawn(prototype.roots[ENV])

    return Frames(len(lanes), draw)


def _drawn(env: Any) -> Any:
    inner, before = env.unwrapped, env.render_mode
    if not before:
        inner.render_mode = _PICTURE
    try:
        picture = env.render()
        return picture.copy() if isinstance(picture, np.ndarray) else picture
    finally:
        if not before:
            inner.render_mode = before


def attributes_in(stepper: "ImportedStepper", lane: int) -> SimpleNamespace:
    """Copies of the unwrapped env's public attributes that are plain data."""

    def public(env: Any) -> dict[str, Any]:
        held = graph.attributes_of(env.unwrapped).items()
        return copy.deepcopy({k: v for k, v in held if k[0] != "_" and graph.is_data(v)})

    (found,), lost = stepper.in_python([lane], public, keeps=False), stepper.objects.forgotten
    return SimpleNamespace(**{k: found[k] for k in found.keys() - {place.name for place in lost}})
