"""A column's distinct values and its dtype as JSON, which a snapshot may hold.

Python's numbers, strings and None stand for themselves. Any other value is a list that starts with
the name of its kind.
"""

import datetime
import decimal
import functools
import json
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from batchsim.compiler.errors import Unsupported


def _stamp(ticks: int, unit: str, zone: str | None) -> Any:
    stamp = pd.Timestamp(np.array(ticks).astype(f"M8[{unit}]")[()])
    return stamp.tz_localize("UTC").tz_convert(zone) if zone else stamp


def _as_text(read: Callable[[str], Any]) -> tuple[Any, Any]:
    return lambda x: [str(x)], read


# For each class: the values that describe one of its objects, and what makes one from those.
_FORMS: dict[type, tuple[Callable[[Any], Iterable[Any]], Callable[..., Any]]] = {
    tuple: (tuple, lambda *items: items),
    list: (tuple, lambda *items: list(items)),
    dict: (dict.items, lambda *pairs: dict(pairs)),
    bytes: (lambda x: [x.hex()], bytes.fromhex),
    complex: _as_text(complex),
    decimal.Decimal: _as_text(decimal.Decimal),
    datetime.date: _as_text(datetime.date.fromisoformat),
    datetime.time: _as_text(datetime.time.fromisoformat),
    datetime.datetime: _as_text(datetime.datetime.fromisoformat),
    datetime.timedelta: (lambda x: [x.days, x.seconds, x.microseconds], datetime.timedelta),
    np.ndarray: (
        lambda x: [x.dtype.str, x.shape, *x.flat],
        lambda dtype, shape, *items: np.fromiter(items, dtype, len(items)).reshape(shape),
    ),
    type(pd.NA): (lambda x: [], lambda: pd.NA),
    type(pd.NaT): (lambda x: [], lambda: pd.NaT),
    pd.Timestamp: (lambda x: [int(x.asm8.view("i8")), x.unit, x.tz and str(x.tz)], _stamp),
    pd.Timedelta: (lambda x: [x.asm8], pd.Timedelta),
    pd.Period: (lambda x: [x.ordinal, x.freqstr], lambda n, freq: pd.Period(ordinal=n, freq=freq)),
    pd.Interval: (lambda x: [x.left, x.right, x.closed], pd.Interval),
    pd.CategoricalDtype: (
        lambda x: [list(x.categories), x.categories.dtype, x.ordered],
        lambda items, dtype, ordered: pd.CategoricalDtype(pd.Index(items, dtype), ordered),
    ),
}
_MAKERS = {kind.__name__: make for kind, (_, make) in _FORMS.items()} | {
    "scalar": lambda dtype, data: np.frombuffer(data, dtype)[0] if data else np.dtype(dtype).type(),
    "dtype": pd.api.types.pandas_dtype,
}


def _node(value: Any) -> Any:
    if value is None or (kind := type(value)) in (str, bool, int, float):
        return value
    if kind in _FORMS:
        return [kind.__name__, *map(_node, _FORMS[kind][0](value))]
    if isinstance(value, np.generic) and not value.dtype.hasobject:
        return ["scalar", value.dtype.str, _node(value.tobytes())]
    if isinstance(value, np.dtype | pd.api.extensions.ExtensionDtype):
        return ["dtype", str(value)]
    raise Unsupported(f"compiled code cannot use a column that holds a {kind.__name__}")


def _value(node: Any) -> Any:
    return _MAKERS[node[0]](*map(_value, node[1:])) if type(node) is list else node


def text_of(value: object) -> str:
    """Equal only for values that no code could tell apart."""
    return json.dumps(_node(value), separators=(",", ":"))


@functools.lru_cache(64)
def read(text: str) -> Any:
    return _value(json.loads(text))
