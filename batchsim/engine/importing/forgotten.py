"""What Python finds in the place of a history that the lanes do not keep.

Compiled code only adds to such a history. But Python may run code that was never compiled, as in a
reset with options. If that read an empty list, it would give a wrong result without a word.
"""

import collections
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from batchsim.compiler.frontend.silence import is_in_message
from batchsim.compiler.lasting.histories import ADDING
from batchsim.compiler.lasting.prototype import Prototype
from batchsim.compiler.lasting.schema import Schema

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
        f"reads it: make the env with {remedy}compiled=False"
    )


class _Anything(str):
    """It bears whatever the arguments of a `print` do to it. Nobody will see the message."""

    __hash__ = str.__hash__

    def __getattr__(self, name: str) -> "_Anything":
        if name.startswith("__"):
            raise AttributeError(name)
        return self


class _Forgotten:
    """It may be added to. Reading it raises, unless that is for a message."""

    def __init__(self, name: str, emptied: Any, is_keyed: bool = False) -> None:
        self._name, self._emptied, self._is_keyed = name, emptied, is_keyed

    def _read(self) -> _Anything:
        if not is_in_message(inspect.currentframe()):
            raise complaint("this call", self._name)
        return _Anything()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._emptied, name) if name in ADDING else self._read()

    def __getitem__(self, key: object) -> Any:
        if self._is_keyed and not is_in_message(inspect.currentframe()):
            return _Forgotten(self._name, self._emptied[key])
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


@contextmanager
def guarded(prototype: Prototype, schema: Schema) -> Iterator[None]:
    """While the prototype has a lane's values."""
    for place in schema.forgotten:
        if isinstance(held := prototype.present(place, {}), _KINDS):
            prototype.install({place: _Forgotten(place.name, held, place in schema.keyed)})
    try:
        yield
    finally:
        for place in schema.forgotten:
            if isinstance(held := prototype.present(place, {}), _Forgotten):
                prototype.install({place: held._emptied})


def refuse_if_forgotten(result: object) -> None:
    if isinstance(result, _Forgotten):
        raise complaint("this call", result._name)
