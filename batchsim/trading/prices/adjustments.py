"""Checking the splits and dividends that a source lists against its closes.

Arrays are (dates, symbols), with NaN for a gap.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from batchsim.support.text import listed

_CLEAR_SPLIT = 1.2  # A smaller split cannot be told from a day's move.
_CLEAR_PAYOUTS = 3.5  # The fall, in standard errors, that shows closes not to include payouts.


def apply_splits(
    splits: np.ndarray, close: np.ndarray, others: Sequence[np.ndarray], symbols: Sequence[str]
) -> Iterator[str]:
    """Scale `close` and `others` in place before each split that shows as a jump; give warnings.

    Sources write a split as new shares for old or the other way up, and some a bar early or late.
    """
    applied: dict[str, None] = {}
    unclear: dict[str, None] = {}
    is_split = np.isfinite(splits) & (splits > 0) & (splits != 1)
    for symbol in np.flatnonzero(is_split.any(axis=0)).tolist():
        rows = np.flatnonzero(close[:, symbol] > 0)
        for day in np.flatnonzero(is_split[:, symbol]):
            factor = max(splits[day, symbol], 1 / splits[day, symbol])
            is_clear, at = bool(factor >= _CLEAR_SPLIT), int(np.searchsorted(rows, day))
            near = rows[max(at - 1 - is_clear, 0) : at + 1 + is_clear]
            # ±1 at a bar where the close jumps by the split's factor.
            moves = np.diff(np.log(close[near, symbol])) / np.log(factor)
            misses = np.abs(np.abs(moves) - 1)
            if is_clear and (misses < 1 / 3).any():
                best = misses.argmin()
                for values in (close, *others):
                    values[: near[best + 1], symbol] *= factor ** np.sign(moves[best])
                applied[symbols[symbol]] = None
            elif (misses < 2 / 3).any():
                unclear[symbols[symbol]] = None
    if applied:
        yield f"applied the listed splits of {listed([*applied])} to the prices before them"
    if unclear:
        yield f"the closes of {listed([*unclear])} may not be adjusted for the listed splits"


def missed_payouts(left_out: np.ndarray, close: np.ndarray, symbols: Sequence[str]) -> list[str]:
    """The symbols whose closes were taken to include these payouts, and yet fall by them."""
    missed = []
    for symbol in np.flatnonzero((left_out > 0).any(axis=0)).tolist():
        rows = np.flatnonzero(close[:, symbol] > 0)
        before, after = close[rows[:-1], symbol], close[rows[1:], symbol]
        yields, falls = np.nan_to_num(left_out[rows[1:], symbol]) / before, 1 - after / before
        if yields.any() and not yields.all():
            noise, size = np.sqrt(np.mean(falls[yields == 0] ** 2)), np.linalg.norm(yields)
            if falls @ yields / size > max(size / 2, _CLEAR_PAYOUTS * noise):
                missed.append(symbols[symbol])
    return missed
