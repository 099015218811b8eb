"""Joining tables into one panel without gaps."""

import numpy as np

from batchsim.prices.loading import limits
from batchsim.prices.loading.bars import ARRAYS, KEEP_ONE, Bars
from batchsim.prices.loading.options import Options, hint
from batchsim.prices.loading.report import Report, counted, listed, quoted
from batchsim.prices.loading.spelling import DAY, SECOND
from batchsim.prices.panel import Prices
from batchsim.support.checks import suggestion


def join(pieces: list[Bars], options: Options, report: Report) -> Prices:
    bars = pieces[0] if len(pieces) == 1 else _merge(pieces, options, report)
    _select(bars, options, report)
    dates, close = _as_dates(bars.dates), bars.arrays["close"]
    present = ~np.isnan(close)
    opens, dividends = bars.arrays.get("open"), bars.arrays.get("dividends")
    keep = np.arange(len(dates))
    if not present.all():
        keep = _dates_to_keep(bars, dates, present, options, report)
        if options.missing == "forward":  # The first bar kept may be in a gap.
            first = keep[0] - present[keep[0] :: -1].argmax(axis=0)
            close[keep[0]] = close[first, np.arange(len(first))]
        opens = None if opens is None else np.where(present, opens, np.nan)[keep]
        dates, close, present = dates[keep], close[keep], present[keep]
    if dividends is not None:
        # One that falls on a dropped date is paid on the next date that is kept.
        starts = np.r_[keep[0], keep[:-1] + 1]
        dividends = np.add.reduceat(np.nan_to_num(dividends[: keep[-1] + 1]), starts, axis=0)

    if (worthless := (close <= 0) & present).any():
        day, symbol = np.unravel_index(worthless.argmax(), close.shape)
        report.warn(
            f"{counted(worthless.sum(), 'price')} at or below zero, where no order fills; "
            f"the first is {close[day, symbol]:g} "
            f"for {quoted(bars.symbols[symbol])} on {dates[day]}"
        )
    problem = None if opens is None else _open_problem(bars, dates, close, opens, present)
    if problem:
        report.notes.append(f"next-open fills are refused: {problem}")
    if opens is not None and not (np.isfinite(opens) | ~present).all():
        opens = None
    symbols, notes = tuple(bars.symbols), tuple(report.notes)
    return Prices(dates, symbols, close, opens, dividends, notes, problem, present)


def _as_dates(stamps: np.ndarray) -> np.ndarray:
    """In the coarsest unit that loses nothing."""
    unit = "D" if not (stamps % DAY).any() else "s" if not (stamps % SECOND).any() else "us"
    return stamps.astype("datetime64[us]").astype(f"datetime64[{unit}]")


def _merge(pieces: list[Bars], options: Options, report: Report) -> Bars:
    timed = {bool((piece.dates % DAY).any()): piece for piece in pieces if len(piece.dates) > 1}
    if len(timed) == 2:
        # A daily bar is dated at midnight, so its close would be seen before it was known.
        raise ValueError(
            f"{timed[True].source} has times of day and {timed[False].source} has only dates; "
            "load files of one kind together"
        )
    dates = np.unique(np.concatenate([piece.dates for piece in pieces]))
    symbols = list(dict.fromkeys(symbol for piece in pieces for symbol in piece.symbols))
    given = sum(piece.arrays["close"].size for piece in pieces)
    limits.check_panel("the panel of these files", len(dates), len(symbols), given)
    places = {symbol: place for place, symbol in enumerate(symbols)}
    names = [name for name in ARRAYS if any(name in piece.arrays for piece in pieces)]
    arrays = {name: np.full((len(dates), len(symbols)), np.nan) for name in names}
    problems: dict[str, str] = {}
    for piece in pieces:
        columns = np.array([places[symbol] for symbol in piece.symbols])
        where = np.ix_(np.searchsorted(dates, piece.dates), columns)
        old, new = arrays["close"][where], piece.arrays["close"]
        if (both := ~np.isnan(old) & ~np.isnan(new)).any():
            if options.duplicates == "error" and (clash := both & (old != new)).any():
                day, symbol = np.argwhere(clash)[0]
                raise ValueError(
                    f"{piece.source} and an earlier file give {quoted(piece.symbols[symbol])} "
                    f"different prices on {_as_dates(piece.dates)[day]}; {KEEP_ONE}"
                )
            shared = counted(both.sum(), "price")
            report.notes.append(f"{piece.source}: {shared} also in an earlier file, counted once")
        replace = ~np.isnan(new) if options.duplicates == "last" else ~np.isnan(new) & ~both
        for name, array in arrays.items():
            free = replace | (np.isnan(old) & np.isnan(array[where]))
            array[where] = np.where(free, piece.arrays.get(name, np.nan), array[where])
        problems |= piece.open_problems
    return Bars(f"the {len(pieces):,} files", dates, symbols, arrays, problems)


def _select(bars: Bars, options: Options, report: Report) -> None:
    """Keep the symbols that were asked for, or else those that have any price."""
    empty = np.isnan(bars.arrays["close"]).all(axis=0)
    places = {symbol: place for place, symbol in enumerate(bars.symbols) if not empty[place]}
    if not places:
        raise ValueError(f"{bars.source}: every price is missing")
    for symbol in options.symbols or ():
        if symbol not in places:
            nearest = suggestion(symbol, list(places)[:1000])[:300]
            raise ValueError(f"{bars.source}: no prices for the symbol {symbol!r}. {nearest}")
    if options.symbols is None and empty.any():
        names = [symbol for symbol in bars.symbols if symbol not in places]
        report.warn(f"dropped {counted(len(names), 'symbol')} without any price: {listed(names)}")
    if (symbols := list(options.symbols or places)) != bars.symbols:
        columns = [places[symbol] for symbol in symbols]
        bars.symbols = symbols
        bars.arrays = {name: array[:, columns] for name, array in bars.arrays.items()}


def _dates_to_keep(
    bars: Bars, dates: np.ndarray, present: np.ndarray, options: Options, report: Report
) -> np.ndarray:
    starts = present.argmax(axis=0)
    late = quoted(bars.symbols[starts.argmax()])
    if options.missing != "drop":
        keep = np.arange(starts.max() if options.missing == "forward" else 0, len(dates))
        why = f"before the first price of {late}"
        if (gaps := (~present[keep]).sum(axis=0)).any():
            report.notes.append(
                f"filled {counted(gaps.sum(), 'gap')}, where no order fills, "
                f"{gaps.max():,} of them for {quoted(bars.symbols[gaps.argmax()])}"
            )
    else:
        keep = np.flatnonzero(present.all(axis=1))
        gaps = (~present).sum(axis=0)
        why = f"that lack a price, {gaps.max():,} of them for {quoted(bars.symbols[gaps.argmax()])}"
        if not len(keep):
            ends = len(dates) - 1 - present[::-1].argmax(axis=0)
            raise ValueError(
                f"{bars.source}: the symbols share no date; {late} starts on {dates[starts.max()]} "
                f"and {quoted(bars.symbols[ends.argmin()])} ends on {dates[ends.min()]}. Choose "
                f"some with {hint('symbols', '[...]')}, or fill gaps with "
                + hint("missing", "'forward'")
            )
    if dropped := len(dates) - len(keep):
        lost = np.delete(dates, keep)
        span = f"{lost[0]} to {lost[-1]}" if dropped > 1 else str(lost[0])
        note = f"dropped {dropped:,} of {len(dates):,} dates ({span}) {why}"
        (report.warn if dropped > len(keep) else report.notes.append)(note)
    return keep


def _open_problem(
    bars: Bars, dates: np.ndarray, close: np.ndarray, opens: np.ndarray, present: np.ndarray
) -> str | None:
    for symbol in bars.symbols:
        if symbol in bars.open_problems:
            return f"for {quoted(symbol)}, {bars.open_problems[symbol]}"
    # Some sites write 0 for an open that they lack.
    if (lacking := present & (~np.isfinite(opens) | ((opens == 0) & (close > 0)))).any():
        day, place = np.unravel_index(lacking.argmax(), lacking.shape)
        return (
            f"{counted(lacking.sum(), 'bar')} without an open, "
            f"the first for {quoted(bars.symbols[place])} on {dates[day]}"
        )
    return None
