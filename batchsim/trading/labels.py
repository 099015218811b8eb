"""Tables that carry dates or symbols, put in the order of the prices by those labels."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from batchsim.support.checks import suggestion, unmasked
from batchsim.trading.prices.panel import Prices
from batchsim.trading.prices.times import as_dates


def is_pandas(value: Any) -> bool:
    """Whether it is a Series or a DataFrame. Nobody can hold one without importing pandas."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.Series | pandas.DataFrame)


def indexed(table: Any) -> Any:
    """A data frame of any library as pandas', with its column of dates, if any, as the index."""
    if hasattr(table, "to_pandas") and hasattr(table, "columns"):
        table = table.to_pandas()
    if is_pandas(table) and table.ndim == 2 and table.index.dtype.kind in "iu":
        for name, dtype in table.dtypes.items():
            if dtype.kind == "M" or str(name).lower() == "date":
                return table.set_index(name)
    return table


def symbols_of(prices: Any) -> tuple[str, ...]:
    """Of a Prices or a DataFrame of closes; none if its columns are only numbered."""
    if isinstance(prices, Prices):
        return prices.symbols
    is_labelled = is_pandas(prices) and prices.ndim == 2 and prices.columns.nlevels == 1
    return tuple(map(str, prices)) if is_labelled and names_symbols(prices, ()) else ()


def bar_dates(prices: Any) -> np.ndarray | None:
    """Of a Prices, or of closes in a Series or DataFrame that is indexed by date."""
    if isinstance(prices, Prices):
        return prices.dates
    return as_dates(prices.index) if is_pandas(prices) and prices.index.dtype.kind == "M" else None


def as_numbers(name: str, value: Any, dtype: type = np.float64) -> np.ndarray:
    unmasked(name, value)
    try:
        with np.errstate(over="ignore"):
            if is_pandas(value):
                return value.to_numpy(dtype, na_value=np.nan)
            return np.asarray(value, dtype)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an array of numbers: {error}") from None


def dates_of(name: str, table: Any) -> np.ndarray | None:
    """The distinct dates of a table's rows, in its own order. None if they are only numbered."""
    if not is_pandas(table):
        return None
    index = table.index
    if index.dtype.kind in "iu":
        if not (len(index) and 10**7 <= index.min() <= index.max() < 10**8):
            return None
        index = index.astype(str)  # Like 20240131.
    if hasattr(index, "to_timestamp"):  # What belongs to a period is known when that ends.
        index = index.to_timestamp(how="end").normalize()
    try:
        dates = as_dates(index)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the rows of {name} must be labelled by date: {error}") from None
    ordered = np.sort(dates)
    if (repeated := ordered[1:][ordered[1:] == ordered[:-1]]).size:
        raise ValueError(f"{name} has more than one row for {repeated[0]}")
    return dates


def check_oldest_first(name: str, table: Any, advice: str) -> None:
    """For a table that is read by position, whatever its labels."""
    if (
        is_pandas(table)
        and table.index.dtype.kind == "M"
        and not table.index.is_monotonic_increasing
    ):
        raise ValueError(f"the dates of {name} must run from the oldest to the newest: {advice}")


def matching_rows(labels: np.ndarray, dates: np.ndarray) -> np.ndarray:
    """For each of `dates`, the row with that label, or -1."""
    rows = latest_rows(labels, dates)
    return np.where((rows >= 0) & (labels[rows] == dates), rows, -1) if len(labels) else rows


def latest_rows(labels: np.ndarray, dates: np.ndarray) -> np.ndarray:
    """For each of `dates`, the row with the latest label that is not after it, or -1."""
    order = np.argsort(labels)
    return np.r_[-1, order][np.searchsorted(labels[order], dates, "right")]


def symbol_columns(name: str, labels: Sequence[Any], symbols: Sequence[str]) -> list[int]:
    """The place among `symbols` of each label."""
    places = {symbol: place for place, symbol in enumerate(symbols)}
    for label, count in Counter(map(str, labels)).items():
        if label not in places:
            hint = suggestion(label, symbols)
            raise ValueError(f"{name} name {label!r}, which the prices do not have. {hint:.200}")
        if count > 1:
            raise ValueError(f"{name} name {label!r} {count} times")
    return [places[str(label)] for label in labels]


def names_symbols(labels: Any, symbols: Sequence[str]) -> bool:
    """False for the numbers 0, 1, 2, ... that pandas gives to what has no labels."""
    labels = list(labels)
    return labels != list(range(len(labels))) or set(map(str, labels)) <= set(symbols)


def by_symbol(weights: Any, symbols: Sequence[str], absent: float = 0.0) -> Any:
    """Weights in a dict, Series or DataFrame as an array (..., symbols); others as they are."""
    if isinstance(weights, list | tuple):  # One for each lane.
        if not any(isinstance(row, Mapping) or is_pandas(row) for row in weights):
            return weights
        return [by_symbol(row, symbols, absent) for row in weights]
    if isinstance(weights, Mapping):
        labels, values = list(weights), as_numbers("weights", list(weights.values())).T
    elif is_pandas(weights) and names_symbols(weights.axes[-1], symbols):
        labels, values = list(weights.axes[-1]), as_numbers("weights", weights)
    else:
        return weights
    columns = symbol_columns("the weights", labels, symbols)
    if columns == list(range(len(symbols))):
        return values
    array = np.full((*values.shape[:-1], len(symbols)), absent)
    array[..., columns] = values
    return array
