"""The stand-in for generators, and iterators over sequences, that Python has left in an env.

Those that compiled code makes need none: `lasting.iterators` turns them into real ones.
"""

import functools
import operator
import sys
import weakref
from collections.abc import Iterator
from types import GeneratorType
from typing import Any

import numpy as np

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib.python.standard import endless, real_generators
from batchsim.compiler.lib.python.standard.real_generators import Suspension
from batchsim.compiler.lib.registry import converts, intrinsic
from batchsim.compiler.values import control
from batchsim.compiler.values.base import UNBOUND
from batchsim.compiler.values.composites import Unusable
from batchsim.compiler.values.numbers import pick
from batchsim.compiler.values.sequences import PAST_ANY_END, AtIndex, Lazy, Range

_SEQUENCES: tuple[Any, ...] = ([], (), "", "\N{DEGREE SIGN}", range(0), np.zeros(0))
OF_SEQUENCES = functools.reduce(operator.or_, {type(iter(each)) for each in _SEQUENCES})


def iterator_at(sequence: Any, index: Any) -> Iterator[object]:
    if not 0 <= index <= len(sequence):
        next(ended := iter(sequence[:0]), None)
        return ended
    (real := iter(sequence)).__setstate__(index)
    return real


class _KeptIterator:
    """It has one attribute: at first the parts of its place, under a name that says what they are.

    Thus a generator's offset stays a constant, even where generators at several have merged.
    """

    STANDS_FOR = GeneratorType

    def __iter__(self) -> Iterator[object]:
        return _started(self)

    def __next__(self) -> object:
        return next(_started(self))


@intrinsic()
def _started(owner: Any) -> Any:
    """From now on it is an iterator of the compiler's own."""
    now = trace()

    def start(name: str, parts: Any) -> None:
        if isinstance(parts, Unusable):
            raise Unsupported(f"compiled code cannot keep {parts.reason}")
        if parts is not UNBOUND:
            owner.set_attribute("_iterator", _compilers_own(name, *parts))
            owner.set_attribute(name, UNBOUND)

    for name, parts in owner.attributes().items():
        if name != "_iterator":
            control.resolved(functools.partial(start, name), parts)
    return now.call(_iterator_of, owner)


def _compilers_own(name: str, *parts: Any) -> object:
    if name not in ("sequence", "range"):
        return trace().call(resumed, parts[0], int(name.split()[0]), *parts[1:])
    index = pick(parts[0] < 0, PAST_ANY_END, parts[0])
    return Lazy.at(AtIndex(Range(*parts[1:]) if name == "range" else parts[1], index))


def _iterator_of(owner: Any) -> object:
    return owner._iterator


def resumed(*place: object) -> object:
    """Given the fields of a Suspension. `frontend.generators` has its intrinsic."""
    raise NotImplementedError


_Hidden = type("generator with a closure, or in a `yield from` or mid-statement", (), {})
_rewound: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()
"""A generator cannot be put back. These count as being where they were."""


def content_of_generator(real: Any) -> list[Any]:
    """A name for its place, its function, and the objects that it holds."""
    if real in _rewound:
        return _rewound[real]
    if real.gi_frame is None or (place := real_generators.suspension_of(real)) is None:
        return [real.gi_frame is None]
    name = sys.intern(f"{place.offset} {len(place.variables)} {place.function.__qualname__}")
    return [name, place.function, *place.variables, *place.loops]


put_back_generator = _rewound.__setitem__


def _of_generator(real: Any) -> dict[str, Any]:
    name, *held = content_of_generator(real)
    if name is True:
        return {"_iterator": iter(())}
    if name is False:
        (hidden := _Hidden()).real = real
        return {"_hidden": hidden}
    count = int(name.split()[1])
    return {name: (held[0], tuple(held[1 : count + 1]), tuple(held[count + 1 :]))}


def _of_sequence(real: Any) -> dict[str, Any]:
    """The index is negative once the end has been met."""
    _, (source,), *place = real.__reduce__()
    index = (place[0] or 0) if place else -1
    if isinstance(source, range):
        return {"range": (index, source.start, source.stop, source.step)}
    return {"sequence": (index, source if place else ())}


def content_of(real: Any) -> list[object]:
    """A text with the numbers of an iterator's place, and its sequence unless that is a range."""
    ((name, parts),) = _of_sequence(real).items()
    numbers, held = (parts, ()) if name == "range" else (parts[:1], parts[1:])
    return [sys.intern(" ".join(map(str, numbers))), *held]


def put_back(real: Any, content: list[Any]) -> None:
    index, *ends = map(int, content[0].split())
    if index >= 0:  # One that had ended cannot have changed.
        endless.exchange(real, iterator_at(range(*ends) if ends else content[1], index))


def _remade(attributes: dict[str, Any]) -> Any:
    ((name, held),) = attributes.items()
    if name in ("_iterator", "_hidden"):
        if not isinstance(real := held if name == "_iterator" else held.real, Iterator):
            raise ValueError(f"a {type(real).__name__} is not an iterator")
        return real
    if name in ("sequence", "range"):
        return iterator_at(range(*held[1:]) if name == "range" else held[1], held[0])
    return real_generators.generator_at(Suspension(held[0], int(name.split()[0]), *held[1:]))


converts(GeneratorType, _KeptIterator, _of_generator, _remade)
for _kind in OF_SEQUENCES.__args__:
    converts(_kind, _KeptIterator, _of_sequence, _remade)
