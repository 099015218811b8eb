"""Between pandas' objects and their stand-ins."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import folding, stand_ins
from batchsim.compiler.lib.pandas import axes, columns, constants, dates
from batchsim.compiler.lib.pandas.columns import DATE, NUMBER, decoded, encoded
from batchsim.compiler.lib.pandas.frames import DataFrame
from batchsim.compiler.lib.pandas.series import Series
from batchsim.compiler.lib.registry import intrinsic

_MOST_NAMES = 256  # More strings than these are held as a column is.
_Own = dict[str, Any]


def _axis_of(index: Any) -> axes.Labels:
    if isinstance(index, pd.RangeIndex) and index.step == 1:
        return axes.RANGE, (index.start, len(index)), axes.RISING
    if index.nlevels > 1:
        raise Unsupported("compiled code cannot use a MultiIndex: use reset_index")
    if index.is_unique and index.inferred_type == "string" and len(index) <= _MOST_NAMES:
        return axes.naming(tuple(index))
    kind, numbers = encoded(index)
    is_rising = (kind == NUMBER or kind.startswith(DATE)) and index.is_monotonic_increasing
    if not index.is_unique and is_rising:
        counts = set(np.unique(numbers, return_counts=True)[1].tolist())
        return kind, numbers, f"{axes.RUNS}{counts.pop() if len(counts) == 1 else ''}"
    if not index.is_unique:
        return kind, numbers, axes.REPEATING
    return kind, numbers, axes.RISING if is_rising else axes.DISTINCT


def _index_for(axis: axes.Labels) -> Any:
    kind, labels, _ = axis
    if kind == axes.RANGE:
        return pd.RangeIndex(labels[0], labels[0] + labels[1])
    return pd.Index(list(labels)) if kind == axes.NAMES else decoded(kind, labels)


def _encoded_item(item: object) -> tuple[str, Any]:
    if isinstance(item, int | float | np.integer | np.floating | np.bool_):
        return NUMBER, item
    is_date = isinstance(item, pd.Timestamp)
    kind, numbers = encoded(pd.DatetimeIndex([item])) if is_date else columns.coded([item])
    return kind, numbers[0]


def _decoded_item(kind: str, number: Any) -> object:
    return number if kind in (NUMBER, axes.NAMES) else decoded(kind, np.array([number]))[0]


def _of_series(real: Any) -> _Own:
    axis, name = _axis_of(real.index), real.name
    is_name = name is None or type(name) in (str, int)
    own = {"_axis": axis, "_name": (axes.NAMES, name) if is_name else _encoded_item(name)}
    if real.dtype == object and axis[0] == axes.NAMES:
        kinds, numbers = zip(*map(_encoded_item, real.array), strict=True)
        return own | {"_kind": kinds, "_numbers": numbers}
    return own | dict(zip(("_kind", "_numbers"), encoded(real), strict=True))


def _series(own: _Own) -> Any:
    kind, numbers = own["_kind"], own["_numbers"]
    if isinstance(kind, tuple):
        values = pd.Index(list(map(_decoded_item, kind, numbers)), object, tupleize_cols=False)
    else:
        values = decoded(kind, numbers)
    return pd.Series(values, _index_for(own["_axis"]), values.dtype, _decoded_item(*own["_name"]))


def _of_frame(real: Any) -> _Own:
    if not real.columns.is_unique or not all(type(name) in (str, int) for name in real.columns):
        raise Unsupported(
            "in compiled code, the columns of a DataFrame need distinct strings as names"
        )
    parts = [encoded(column) for _, column in real.items()]
    kinds, arrays = tuple(kind for kind, _ in parts), tuple(array for _, array in parts)
    own = {"_names": tuple(real.columns), "_kinds": kinds, "_arrays": arrays}
    return own | {"_axis": _axis_of(real.index)}


def _frame(own: _Own) -> Any:
    data = {
        name: array
        if kind == NUMBER
        else pd.Series(values := decoded(kind, array), None, values.dtype)
        for name, kind, array in zip(own["_names"], own["_kinds"], own["_arrays"], strict=True)
    }
    frame = pd.DataFrame(data, pd.RangeIndex(axes.length_of(own["_axis"])))
    frame.index = _index_for(own["_axis"])
    return frame


def _of_timestamp(real: Any) -> _Own:
    kind, numbers = encoded(pd.DatetimeIndex([real]).as_unit(real.unit))
    if not kind.startswith(DATE):
        raise Unsupported(
            "compiled code cannot use a Timestamp with nanoseconds, or in a repeated hour"
        )
    count = dates.count_for(int(numbers[0]), real.unit)
    return {"_count": count, "_unit": real.unit, "_zone": real.tz and str(real.tz)}


def _timestamp(own: _Own) -> Any:
    ticks, _ = dates.ticks_for(own["_count"], own["_unit"])
    return pd.Timestamp(np.datetime64(ticks, own["_unit"])).tz_localize(own["_zone"])


def _of_timedelta(real: Any) -> _Own:
    if real.nanoseconds:
        raise Unsupported("compiled code cannot use a Timedelta with nanoseconds")
    return {"_count": real // pd.Timedelta(microseconds=1)}


stand_ins.register(pd.Series, Series, _of_series, _series)
stand_ins.register(pd.DataFrame, DataFrame, _of_frame, _frame)
stand_ins.register(pd.Timestamp, dates.Timestamp, _of_timestamp, _timestamp)
stand_ins.register(
    pd.Timedelta, dates.Timedelta, _of_timedelta, lambda own: pd.Timedelta(own["_count"], "us")
)
for _kind in (axes.Index, axes.RangeIndex, axes.DatetimeIndex):
    stand_ins.register(
        _kind.STANDS_FOR,
        _kind,
        lambda real: {"_axis": _axis_of(real)},
        lambda own: _index_for(own["_axis"]),
    )


def _made_of_constants(kind: type, *args: object, **keywords: object) -> object:
    is_clock = any(isinstance(x, str) and x.lower() in ("now", "today") for x in args)
    if is_clock or not folding.is_plain((args, keywords)):
        raise Unsupported(
            f"compiled code can make a {kind.__name__} only of constants: use datetime's"
        )
    return constants.for_rules(kind(*args, **keywords))


for _real in (pd.Timestamp, pd.Timedelta):
    intrinsic(_real, folds=False)(functools.partial(_made_of_constants, _real))
