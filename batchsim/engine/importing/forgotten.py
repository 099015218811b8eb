"""What Python finds in the place of a history that the lanes do not keep.

Compiled code only adds to such a history. But Python may run code that was never compiled, as in a
reset with options. If that read an empty list, it would give a wrong result without a word.
"""

import collections
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple, TypeVar

from batchsim.compiler.frontend.silence import is_in_message
from batchsim.compiler.lasting.histories import ADDING
from batchsim.compiler.lasting.prototype import Prototype
from batchsim.compiler.lasting.schema import Schema

_T = TypeVar("_T")
_KINDS = (list, dict, set, collections.deque, str)
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_READS = (
    *(side + name for name in _ARITHMETIC for side in ("", "r")),
    *"neg abs round lt le gt ge eq ne getitem call contains".split(),  # noqa: SIM905
)
# For the special methods whose result must be of a certain class, what a message gets.
_IN_MESSAGES: dict[str, Callable[[], object]] = {
    **dict.fromkeys(("len", "int", "index"), lambda: 1),
    **dict.fromkeys(("str", "repr", "format"), str),
    **dict.fromkeys(("iter", "reversed"), lambda: iter([_Anything()])),
    "float": lambda: 1.0,
    "bool": lambda: True,
}


def complaint(action: str, name: str, remedy: str = "") -> ValueError:
    return ValueError(
        f"{action} needs {name}, which the lanes do not keep since no compiled step or reset "
        f"reads it. To have it kept, {remedy}give it its first value with set_attr"
    )


class _Anything(str):
    """It bears whatever the arguments of a `print` do to it. Nobody will see the message."""

    __hash__ = str.__hash__

    def __getattr__(self, name: str) -> "_Anything":
        if name.startswith("__"):
            raise AttributeError(name)
        return self


class _Guard(NamedTuple):
    frame: FrameType
    """A message of its callers is the program's own, and is seen."""
    read: list[str]


class _Forgotten:
    """It may be added to. Reading it raises, unless that is for a message."""

    def __init__(self, guard: _Guard, name: str, emptied: Any, is_keyed: bool = False) -> None:
        self._guard, self._name, self._emptied, self._is_keyed = guard, name, emptied, is_keyed

    def _is_for_message(self) -> bool:
        return is_in_message(sys._getframe(), self._guard.frame)

    def _read(self) -> _Anything:
        if not self._is_for_message():
            self._guard.read.append(self._name)
            raise complaint("this call", self._name)
        return _Anything()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._emptied, name) if name in ADDING else self._read()

    def __getitem__(self, key: object) -> Any:
        if self._is_keyed and not self._is_for_message():
            return _Forgotten(self._guard, self._name, self._emptied[key])
        return self._read()

    def __setitem__(self, key: object, value: object) -> None:
        self._emptied[key] = value

    def __iadd__(self, more: object) -> "_Forgotten":
        self._emptied += more
        return self


def _define(name: str, result: Callable[[], object]) -> None:
    def read(self: _Forgotten, *args: object, **keywords: object) -> object:
        self._read()
        return result()

    setattr(_Anything, name, lambda self, *args, **keywords: result())
    if name not in vars(_Forgotten):
        setattr(_Forgotten, name, read)


for _name, _result in (dict.fromkeys(_READS, _Anything) | _IN_MESSAGES).items():
    _define(f"__{_name}__", _result)


def guarded(prototype: Prototype, schema: Schema, call: Callable[[], _T]) -> _T:
    """`call()`, while the prototype has a lane's values. It raises if that reads a history."""
    guard = _Guard(sys._getframe(), [])
    for place in schema.forgotten:
        if isinstance(held := prototype.present(place, {}), _KINDS):
            prototype.install({place: _Forgotten(guard, place.name, held, place in schema.keyed)})
    try:
        result = call()
    finally:
        for place in schema.forgotten:
            if isinstance(held := prototype.present(place, {}), _Forgotten):
                prototype.install({place: held._emptied})
    # A read counts even if its error was caught.
    returned = (x for x in prototype.own_objects([result], ()) if isinstance(x, _Forgotten))
    for name in (*guard.read, *(each._name for each in returned)):
        raise complaint("this call", name)
    return result
