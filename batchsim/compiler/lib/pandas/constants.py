"""Letting pandas itself work out a method, where nothing depends on the lane."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from batchsim.compiler.context import trace
from batchsim.compiler.errors import Unsupported
from batchsim.compiler.lib import folding, operators, stand_ins
from batchsim.compiler.lib.pandas.columns import READ_ONLY, CodedValues, encoded
from batchsim.compiler.lib.registry import conversion_of, intrinsic
from batchsim.compiler.values.base import Varies, parts_of, with_parts
from batchsim.compiler.values.refs import Instance

VARIES: Any = object()
_Call = tuple[str, tuple[object, ...] | None, dict[str, object]]
"""A method's name and its arguments. A property has None for those."""
# These depend only on their object and their arguments, and change neither.
METHODS = """abs add agg all any argmax argmin astype autocorr between bfill clip corr count cov
    cummax cummin cumprod cumsum describe diff div dot drop_duplicates dropna duplicated ffill
    fillna idxmax idxmin interpolate isin isna isnull kurt max mean median min mode mul nlargest
    notna notnull nsmallest nunique pct_change pow prod quantile rank reindex rename replace
    reset_index round searchsorted select_dtypes set_index shift skew sort_index sort_values std
    sub sum to_numpy unique value_counts var""".split()  # noqa: SIM905


def _real(value: object) -> Any:
    own = stand_ins.lifted(value)
    if isinstance(own, Instance) and stand_ins.is_stand_in(own.kind):
        conversion: Any = conversion_of(own.kind)
        return conversion.remade(_real(own.attributes()))
    if (parts := parts_of(value)) is not None:
        return with_parts(value, map(_real, parts))
    return folding.settled(value)


def for_rules(value: object) -> object:
    """Its arrays are constants, so that a long one costs a lane nothing."""
    if stand_ins.is_real(type(value)):
        conversion: Any = conversion_of(type(value))
        return Instance.of(conversion.stand_in, for_rules(conversion.attributes_of(value)))  # type: ignore[arg-type]
    if isinstance(value, pd.api.extensions.ExtensionArray):
        return trace().call(CodedValues, *for_rules(encoded(pd.Series(value))), False)  # type: ignore[misc]
    if isinstance(value, np.ndarray):
        (value := np.array(value, order="C")).flags.writeable = False
    elif (parts := parts_of(value)) is not None:
        return with_parts(value, map(for_rules, parts))
    if not folding.is_plain(value):
        raise Unsupported(f"compiled code cannot use a {type(value).__name__}")
    return value


@intrinsic()
def by_pandas(owner: object, *calls: _Call) -> Any:
    """The result of each call on that of the one before, or VARIES."""
    calls = tuple((name, args, operators.known_mapping(given)) for name, args, given in calls)
    if any(keywords.get("inplace") for *_, keywords in calls):
        raise Unsupported(READ_ONLY)
    try:
        result, calls = _real(owner), _real(calls)
    except Varies:
        return VARIES
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, args, keywords in calls:
            result = getattr(result, name)
            result = result if args is None else result(*args, **keywords)
    return for_rules(result)


def trying_pandas(name: str, own: Callable[..., object] | None) -> Callable[..., object]:
    """A method that is left to pandas if it can be, and otherwise to `own`."""
    refusal = f"compiled code can call {name} only on a constant DataFrame or Series"

    def method(self: object, /, *args: object, **keywords: object) -> object:
        if (result := by_pandas(self, (name, args, keywords))) is not VARIES:
            return result
        if own is None:
            raise Unsupported(refusal)
        return own(self, *args, **keywords)

    return method


def with_pandas_methods(kind: Any) -> Any:
    """Decorates a stand-in."""
    for name in filter(lambda name: hasattr(kind.STANDS_FOR, name), METHODS):
        setattr(kind, name, trying_pandas(name, getattr(kind, name, None)))
    return kind
