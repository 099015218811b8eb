"""What a `match` asks of its subject."""

from collections.abc import Mapping
from typing import Any

from batchsim.compiler.context import trace
from batchsim.compiler.lib.operators import is_, on_options
from batchsim.compiler.values import control
from batchsim.compiler.values.base import type_of
from batchsim.compiler.values.choices import Choice, as_choice

# CPython marks a class with these flags. With the last, `int(x)` gives `x` the subject itself.
_SEQUENCE, _MAPPING, _MATCHES_SELF = 1 << 5, 1 << 6, 1 << 22
_ABSENT = ...

is_sequence = on_options(lambda subject: bool(type_of(subject).__flags__ & _SEQUENCE))
is_mapping = on_options(lambda subject: bool(type_of(subject).__flags__ & _MAPPING))


def values_at(subject: Mapping[object, object], keys: tuple[object, ...]) -> object:
    """The interpreter runs this. It gives None if a key is missing."""
    if len(set(keys)) < len(keys):
        raise ValueError("mapping pattern checks duplicate key")
    if all(key in subject for key in keys):
        return tuple([subject[key] for key in keys])
    return None


@on_options
def fields(subject: object, kind: Any, names: tuple[str, ...], count: int) -> object:
    """What a class pattern's parts are matched with, or None. The first `count` have no names."""
    now = trace()
    if isinstance(options := as_choice(subject), Choice):  # A number whose class varies.
        return fields(options, kind, names, count)
    if not now.call(isinstance, subject, kind):
        return None
    positional = now.call(getattr, kind, "__match_args__", None) if count else ()
    found: list[object] = []
    if positional is None and kind.__flags__ & _MATCHES_SELF:
        found, count = [subject], count - 1
    wanted = (*(positional or ())[:count], *names)
    if len(set(wanted)) < count + len(names):
        raise TypeError(f"{kind.__name__}() has too many sub-patterns")
    label = object()

    def read() -> tuple[object, ...]:
        for name in wanted:
            found.append(now.call(getattr, subject, name, _ABSENT))
            control.leave_if(is_(found[-1], _ABSENT), label)
        return tuple(found)

    control.attempt(label, read)
    return control.arrive(label)
