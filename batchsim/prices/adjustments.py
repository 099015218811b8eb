"""Listed splits and payouts, held against what the closes show.

Arrays are (dates, symbols), with NaN for a gap.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from batchsim.support.text import listed

_CLEAR_SPLIT = np.log(1.2)  # A smaller one cannot be told from a day's move.
_CLEAR_PAYOUTS = 3.5  # standard errors


def apply_splits(
    splits: np.ndarray, close: np.ndarray, others: Sequence[np.ndarray], symbols: Sequence[str]
) -> Iterator[str]:
    """Scale `close` and `others` in place before each split that shows as a jump; give warnings.

    Sources write a split as new shares for old or the other way up, and some a bar early or late.
    """
    applied, unclear = {}, {}
    for day, symbol in np.argwhere(np.isfinite(splits) & (splits > 0) & (splits != 1)).tolist():
        factor = max(splits[day, symbol], 1 / splits[day, symbol])
        size, rows = np.log(factor), np.flatnonzero(close[:, symbol] > 0)
        at, reach = int(np.searchsorted(rows, day)), int(size >= _CLEAR_SPLIT)
        near = rows[max(at - 1 - reach, 0) : at + 1 + reach]
        if not len(moves := np.diff(np.log(close[near, symbol]))):
            continue
        best = np.abs(np.abs(moves) - size).argmin()
        miss = abs(abs(moves[best]) - size) / size
        if size >= _CLEAR_SPLIT and miss < 1 / 3:
            for values in (close, *others):
                values[: near[best + 1], symbol] *= factor ** np.sign(moves[best])
            applied[symbols[symbol]] = None
        elif miss < 2 / 3:
            unclear[symbols[symbol]] = None
    if applied:
        yield f"applied the listed splits of {listed([*applied])} to the prices before them"
    if unclear:
        yield f"the closes of {listed([*unclear])} may not be adjusted for the listed splits"


def missed_payouts(left_out: np.ndarray, close: np.ndarray, symbols: Sequence[str]) -> list[str]:
    """The symbols whose closes were taken to include these payouts, and yet fall by them."""
    missed = []
    for symbol in np.flatnonzero((left_out > 0).any(axis=0)):
        rows = np.flatnonzero(close[:, symbol] > 0)
        before, after = close[rows[:-1], symbol], close[rows[1:], symbol]
        yields, falls = np.nan_to_num(left_out[rows[1:], symbol]) / before, 1 - after / before
        if yields.any() and not yields.all():
            noise, size = np.sqrt(np.mean(falls[yields == 0] ** 2)), np.linalg.norm(yields)
            if falls @ yields / size > max(size / 2, _CLEAR_PAYOUTS * noise):
                missed.append(symbols[symbol])
    return missed
