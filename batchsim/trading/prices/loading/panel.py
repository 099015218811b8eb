"""From a grid with gaps to `Prices`, with what is doubtful about it."""

import numpy as np

from batchsim.support.text import counted, listed, quoted
from batchsim.trading.prices import adjustments, doubts
from batchsim.trading.prices.loading.bars import Bars
from batchsim.trading.prices.loading.grid import Grid, arrange
from batchsim.trading.prices.loading.job import LoadJob, hint
from batchsim.trading.prices.panel import Prices
from batchsim.trading.prices.times import DAY

_STRAY_CLOSES = 0.05  # The share of a symbol's closes that may lie outside their bars by mistake.


def join(pieces: list[Bars], job: LoadJob) -> Prices:
    grid = arrange(pieces, job)
    _check_timing(grid, pieces, job)
    arrays, symbols, close = grid.arrays, tuple(grid.symbols), grid.arrays["close"]
    if "splits" in arrays:
        others = [arrays[name] for name in ("open", "dividends", "left out") if name in arrays]
        job.warn(*adjustments.apply_splits(arrays["splits"], close, others, symbols))
    if "left out" in arrays and (
        missed := adjustments.missed_payouts(arrays["left out"], close, symbols)
    ):
        job.warn(
            f"the closes of {listed(missed)} fall by their dividends, as if they did not include "
            "them; to have them paid, give adjusted=False (--no-adjusted) and the plain close"
        )
    job.warn(*doubts.odd_prices(grid.dates, close, symbols))

    present = ~np.isnan(close)
    keep = slice(None) if present.all() else _dates_to_keep(grid, present, job)
    opens, dividends, problem = arrays.get("open"), arrays.get("dividends"), None
    if opens is not None:
        opens[~present] = np.nan
        opens = opens[keep]
        if problem := _open_problem(grid, keep, opens, present):
            job.note(f"next-open fills are refused: {problem}")
        opens = opens if (np.isfinite(opens) == present[keep]).all() else None
    kept = np.arange(len(close))[keep]
    if dividends is not None:
        # A dividend on a dropped date is paid on the next date that is kept.
        starts = np.r_[kept[0], kept[:-1] + 1]
        dividends = np.add.reduceat(np.nan_to_num(dividends[: kept[-1] + 1]), starts, axis=0)
    # The first bar that is kept may be in a gap: give it the last close before that.
    close[kept[0]] = close[kept[0] - present[kept[0] :: -1].argmax(axis=0), range(len(symbols))]
    dates, notes = grid.dates[keep], tuple(job.notes)
    return Prices(dates, symbols, close[keep], opens, dividends, notes, problem, present[keep])


def _check_timing(grid: Grid, pieces: list[Bars], job: LoadJob) -> None:
    """No symbol's close may be seen while another's earlier one can still be traded."""
    timed = {bool((p.stamps % DAY).any()): p.table.source for p in pieces if np.ptp(p.stamps)}
    if len(timed) == 2:
        raise ValueError(
            f"{timed[True]} has times of day and {timed[False]} has only dates; "
            "load files of one kind together"
        )
    if len(grid.symbols) == 1:
        return
    if len(kinds := doubts.bar_kinds(grid.dates, grid.arrays["close"])) > 1:
        examples = {kind: grid.symbols[place] for kind, place in [*kinds.items()][:2]}
        problem = " and ".join(f"{quoted(name)} has {kind}" for kind, name in examples.items())
        problem += ", so the longer bars may show their close before it was known"
        if not any({*examples.values()} <= {*piece.symbols} for piece in pieces):
            raise ValueError(f"{grid.source}: {problem}; use one length, or date bars by their end")
        job.warn(problem)
    pieces = [piece for piece in pieces if not {*grid.symbols}.isdisjoint(piece.symbols)]
    if True in timed and len(zones := sorted({piece.zone for piece in pieces})) > 1:
        job.warn(f"times in {listed(zones)} are taken as one time zone; give each its offset")
    hours = [hour for piece in pieces for hour in piece.hours]
    # Two hours allow for neighbouring zones and summer time.
    if True not in timed and hours and np.ptp(hours) > 2:
        job.warn(
            f"daily bars from time zones UTC{min(hours):+g} to UTC{max(hours):+g} share their "
            "dates, so a western close is seen early, hours after the eastern market has shut"
        )


def _dates_to_keep(grid: Grid, present: np.ndarray, job: LoadJob) -> np.ndarray:
    dates, starts = grid.dates, present.argmax(axis=0)
    ends = len(dates) - 1 - present[::-1].argmax(axis=0)
    late, early = quoted(grid.symbols[starts.argmax()]), quoted(grid.symbols[ends.argmin()])
    keep = np.arange(starts.max() if job.missing == "forward" else 0, len(dates))
    gaps = (~present[keep]).sum(axis=0)
    most = f"{gaps.max():,} of them for {quoted(grid.symbols[gaps.argmax()])}"
    why = f"before the first price of {late}"
    if job.missing == "drop":
        keep, why = np.flatnonzero(present.all(axis=1)), f"that lack a price, {most}"
        if ends.min() < len(dates) - 1:
            why += f"; all prices end by {dates[ends.min()]}, the last date of {early}"
    elif gaps.any():
        job.note(f"filled {counted(gaps.sum(), 'gap')}, where no order fills, {most}")
    if not len(keep):
        raise ValueError(
            f"{grid.source}: the symbols share no date; {late} starts on {dates[starts.max()]} "
            f"and {early} ends on {dates[ends.min()]}. Choose some "
            f"with {hint('symbols', '[...]')}, or keep every date with " + hint("missing", "'mask'")
        )
    if len(lost := np.delete(dates, keep)):
        span = f"{lost[0]} to {lost[-1]}" if len(lost) > 1 else str(lost[0])
        note = f"dropped {len(lost):,} of {len(dates):,} dates ({span}) {why}"
        (job.warn if len(lost) > len(keep) else job.note)(note)
    return keep


def _open_problem(
    grid: Grid, keep: np.ndarray | slice, opens: np.ndarray, present: np.ndarray
) -> str | None:
    for name, cause in (
        ("raw open", "the closes are"),
        ("outside", "{:,.0f} of {:,} closes lie outside low to high, so the closes seem to be"),
    ):
        if name in grid.arrays:
            counts, bars = np.nansum(grid.arrays[name], axis=0), present.sum(axis=0)
            for at in np.flatnonzero(counts > _STRAY_CLOSES * bars):
                cause = f"{cause.format(counts[at], bars[at])} adjusted but the opens are not"
                return f"for {quoted(grid.symbols[at])}, {cause}"
    # Some sites write 0 for an open that they lack.
    lacking = ~np.isfinite(opens) | ((opens == 0) & (grid.arrays["close"][keep] > 0))
    if not (lacking := lacking & present[keep]).any():
        return None
    day, place = np.unravel_index(lacking.argmax(), lacking.shape)
    first = f"the first for {quoted(grid.symbols[place])} on {grid.dates[keep][day]}"
    return f"{counted(lacking.sum(), 'bar')} without an open, {first}"
