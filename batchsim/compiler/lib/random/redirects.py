"""Sends an env's calls of the real generators' functions and methods to the lane's stand-ins."""

import functools
import random
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import error

from batchsim.compiler.context import trace
from batchsim.compiler.errors import ChangesConstant, Forbidden, Unsupported
from batchsim.compiler.lib.random import emitting, process, seeding  # noqa: F401
from batchsim.compiler.lib.random.numpy_streams import NumPyGenerator
from batchsim.compiler.lib.random.twister.legacy import LegacyGenerator
from batchsim.compiler.lib.random.twister.standard import PythonGenerator
from batchsim.compiler.lib.random.twister.state import IS_UNSEEDED, LENGTH, POSITION
from batchsim.compiler.lib.registry import implementation_of, intrinsic, overload
from batchsim.compiler.values import control
from batchsim.compiler.values.base import AbstractValue
from batchsim.compiler.values.composites import Method

_CLASSES = (np.random.Generator, np.random.RandomState, random.Random, np.random.SeedSequence)
_intrinsic = functools.partial(intrinsic, folds=False, resolves=False)
_overload = functools.partial(overload, folds=False)


def as_callable(value: object) -> object:
    """A method that was bound to a generator before compiling, as if it were read only now."""
    owner = getattr(value, "__self__", None)
    if isinstance(owner, _CLASSES) and not implementation_of(value):
        return Method(getattr(type(owner), value.__name__), owner)  # type: ignore[attr-defined]
    return value


def _lanes_process() -> Any:
    if (process := trace().options.process) is None:
        raise Forbidden("only a rule's argument rng follows the lane's seed")
    return process


def _call_method(name: str, owner: object, /, *args: object, **keywords: object) -> object:
    def call(owner: object) -> object:
        if owner is process.GLOBAL_NUMPY or owner is process.GLOBAL_PYTHON:
            holder = "numpy" if owner is process.GLOBAL_NUMPY else "python"
            return _call_global(holder, name, *args, **keywords)
        if isinstance(owner, AbstractValue):
            return trace().call(trace().call(getattr, owner, name), *args, **keywords)
        if type(owner) not in _CLASSES:
            raise Unsupported(f"compiled code cannot draw from a {type(owner).__name__}")
        raise ChangesConstant(f"{name} would change a generator that all lanes share", owner)

    return control.resolved(call, owner)


def _call_global(holder: str, name: str, /, *args: object, **keywords: object) -> object:
    """`holder` names the attribute of the lane's Process."""
    return _call_method(name, trace().call(getattr, _lanes_process(), holder), *args, **keywords)


def _methods(kind: type) -> dict[str, Callable[..., object]]:
    members = {name: getattr(kind, name) for name in dir(kind) if not name.startswith("_")}
    return {name: member for name, member in members.items() if callable(member)}


for _kind in _CLASSES:
    for _name, _method in _methods(_kind).items():
        _intrinsic(_method)(functools.partial(_call_method, _name))

for _module, _holder, _kind in (np.random, "numpy", _CLASSES[1]), (random, "python", _CLASSES[2]):
    for _name in _methods(_kind).keys() & vars(_module).keys():
        _intrinsic(getattr(_module, _name))(functools.partial(_call_global, _holder, _name))
for _method in process.SEEDS:
    _intrinsic(_method)(functools.partial(_call_method, "seed"))
    _bound = _method.__get__(process.GLOBAL_PYTHON)
    _intrinsic(_bound)(functools.partial(_call_global, "python", "seed"))
_intrinsic(np.random.sample, np.random.ranf)(functools.partial(_call_global, "numpy", "random"))


@_intrinsic(seeding.drawn_seed)
def _drawn_seed() -> object:
    return trace().call(process.Process.drawn_seed, _lanes_process())


@_intrinsic(seeding.note_spawner)
def _note_spawner(kind: str) -> None:
    if trace().scope.note_use(seeding.Seeds, kind):
        raise Unsupported("compiled code can spawn from generators or from SeedSequences, not both")


@intrinsic()
def _own(seeds: object) -> Any:
    """Only the lane's own SeedSequence has the stand-in's attributes."""
    if isinstance(seeds, np.random.SeedSequence):
        raise ChangesConstant(
            "compiled code cannot seed with a SeedSequence that all lanes share", seeds
        )
    return seeds


class _Bits:
    STANDS_FOR = np.random.PCG64

    def __init__(self, seed: Any = None) -> None:
        seeds = _own(seed) if isinstance(seed, np.random.SeedSequence) else seeding.Seeds(seed)
        self.lineage, self.is_unseeded = seeds.lineage(), seeds.is_unseeded
        self.words = seeding.stream_of(self.lineage)


_overload(np.random.PCG64)(_Bits)
_overload(np.random.SeedSequence)(seeding.Seeds)


@_overload(np.random.Generator)
def _generator(bit_generator: Any) -> NumPyGenerator:
    if not isinstance(bit_generator, _Bits):
        raise Unsupported("a Generator that compiled code makes needs a PCG64 that it has made")
    return NumPyGenerator(bit_generator.words, bit_generator.lineage, bit_generator.is_unseeded)


@_overload(np.random.default_rng)
def _default_rng(seed: Any = None) -> Any:
    if isinstance(seed, np.random.Generator):
        return seed
    return _generator(seed if isinstance(seed, np.random.PCG64) else _Bits(seed))


@_overload(*process.NP_RANDOMS)
def _np_random(seed: Any = None) -> tuple[NumPyGenerator, int]:
    if seed is not None and not (isinstance(seed, int) and seed >= 0):
        raise error.Error("Seed must be a Python integer that is not negative")
    seeds = seeding.Seeds(seed)
    return _generator(_Bits(seeds)), seeds.entropy


@_overload(np.random.RandomState)
def _random_state(seed: Any = None) -> LegacyGenerator:
    made = LegacyGenerator(np.zeros(LENGTH, np.uint32))
    if seed is not None:
        seeding.drawn_seed()  # NumPy takes one, and then drops it.
    made.seed(seed)
    if seed is None:
        made.words[POSITION], made.words[IS_UNSEEDED] = POSITION - 1, 1
    return made


@_overload(random.Random)
def _random(x: Any = None) -> PythonGenerator:
    made = PythonGenerator(np.zeros(LENGTH, np.uint32))
    made.seed(x)
    return made
