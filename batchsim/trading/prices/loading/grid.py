"""Putting the rows of all tables on one grid of dates × symbols."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from batchsim.support.checks import suggestion
from batchsim.support.machine import check_memory
from batchsim.support.text import counted, listed, quoted
from batchsim.trading.prices.loading import limits
from batchsim.trading.prices.loading.bars import Bars
from batchsim.trading.prices.loading.job import LoadJob, hint
from batchsim.trading.prices.times import as_dates


@dataclass
class Grid:
    source: str
    dates: np.ndarray
    symbols: list[str]
    arrays: dict[str, np.ndarray]  # a series' values, as (dates, symbols) with NaN for a gap


def arrange(pieces: list[Bars], job: LoadJob) -> Grid:
    source = pieces[0].table.source if len(pieces) == 1 else f"the {len(pieces):,} files"
    stamps = np.concatenate([piece.stamps for piece in pieces])
    in_order = (stamps[1:] > stamps[:-1]).all()
    days, stamps = (None, stamps) if in_order else pd.factorize(stamps, sort=True)
    symbols = pd.Index([symbol for piece in pieces for symbol in piece.symbols]).unique()
    cells, prices = len(stamps) * len(symbols), sum(piece.size for piece in pieces)
    what = f"cells ({len(stamps):,} dates × {len(symbols):,} symbols, for {prices:,} prices)"
    limits.check(source, cells, limits.cell_limit(prices), what)
    check_memory(32 * cells, source)
    grid = Grid(source, as_dates(stamps.view("datetime64[us]")), symbols.tolist(), {})
    series = [one for piece in pieces for one in piece.series]
    names = dict.fromkeys(name for one in series for name in one)
    if in_order and len(pieces) == 1 and len(series) == len(symbols):  # It is a grid already.
        grid.arrays = {name: np.stack([_values(one, name) for one in series]).T for name in names}
        return _select(grid, job)

    # Each value's place in the flattened (symbols, dates), series after series.
    days = np.arange(len(stamps)) if days is None else days
    own_days = np.split(days, np.cumsum([len(piece.stamps) for piece in pieces])[:-1])
    starts = [symbols.get_indexer(piece.symbols)[piece.codes] * len(stamps) for piece in pieces]
    slots = np.concatenate([(a + b).ravel() for a, b in zip(starts, own_days, strict=True)])
    taken = np.zeros(cells, bool)
    taken[slots] = True
    extra = len(slots) - np.count_nonzero(taken)
    repeats = np.flatnonzero(np.bincount(slots)[slots] > 1) if extra else slots[:0]
    for name in names:
        values = np.concatenate([_values(one, name) for one in series])
        array = np.full(cells, np.nan)
        array[slots] = values
        if extra:
            groups = pd.Series(values[repeats], repeats).groupby(slots[repeats])
            # Files from different days of download may differ in all but the closes.
            agreed = ("close", "open", "dividends") if len(pieces) == 1 else ("close",)
            strict = job.duplicates == "error" and name in agreed
            if strict and (differs := groups.min() < groups.max()).any():
                raise _clash(pieces, grid, slot := differs.idxmax(), groups.get_group(slot))
            kept = groups.last() if job.duplicates == "last" else groups.first()
            array[kept.index] = kept
        grid.arrays[name] = array.reshape(len(symbols), -1).T
    if extra:
        job.note(f"{source}: dropped {counted(extra, 'price')} with a repeated date")
    return _select(grid, job)


def _clash(pieces: list[Bars], grid: Grid, slot: int, group: pd.Series) -> ValueError:
    """The error for two prices of one symbol and date. `group` is indexed by their positions."""
    ends, places = np.cumsum([piece.size for piece in pieces]), []
    for position in sorted((group.idxmin(), group.idxmax())):
        piece = pieces[at := int(np.searchsorted(ends, position, "right"))]
        row = (position - ends[at]) % len(piece.stamps)
        places.append((piece.table.source, piece.table.place(row)))
    (first_source, first), (source, last) = places
    symbol, day = divmod(slot, len(grid.dates))
    long = f", or name a column of symbols with {hint('symbol_column')}"
    return ValueError(
        f"{source}, {last}, {piece.table.label(piece.date_column)}: repeats the date of "
        f"{'' if first_source == source else first_source + ', '}{first}, giving "
        f"{quoted(grid.symbols[symbol])} different prices on {grid.dates[day]}; keep one with "
        + hint("duplicates", "'first' or 'last'")
        + (long if first_source == source and piece.codes.shape[1] == 1 else "")
    )


def _select(grid: Grid, job: LoadJob) -> Grid:
    """Keep the symbols that were asked for, or else those that have any price."""
    empty = np.isnan(grid.arrays["close"]).all(axis=0)
    places = {symbol: place for place, symbol in enumerate(grid.symbols) if not empty[place]}
    if not places:
        raise ValueError(f"{grid.source}: every price is missing")
    for symbol in job.symbols or ():
        if symbol not in places:
            nearest = suggestion(symbol, list(places)[:1000])[:300]
            raise ValueError(f"{grid.source}: no prices for the symbol {symbol!r}. {nearest}")
    if job.symbols is None and empty.any():
        names = [symbol for symbol in grid.symbols if symbol not in places]
        job.warn(f"dropped {counted(len(names), 'symbol')} without any price: {listed(names)}")
    if (symbols := list(job.symbols or places)) != grid.symbols:
        columns = [places[symbol] for symbol in symbols]
        grid.symbols = symbols
        grid.arrays = {name: array[:, columns] for name, array in grid.arrays.items()}
    return grid


def _values(series: dict[str, np.ndarray], name: str) -> np.ndarray:
    return series[name] if name in series else np.full(len(series["close"]), np.nan)
