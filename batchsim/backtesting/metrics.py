"""Performance figures, annualised from the dates."""

import math

import numpy as np

from batchsim.backtesting.ledger import Ledger

_YEAR = np.timedelta64(int(365.25 * 86_400), "s")
_ROUNDING = 1e-14  # Returns that vary by less than this do not vary.


def years_spanned(dates: np.ndarray) -> float:
    if np.datetime_data(dates.dtype)[0] in ("Y", "M"):  # These units have no fixed length.
        dates = dates.astype("datetime64[D]")
    return float((dates[-1] - dates[0]) / _YEAR)


def drawdowns(nav: np.ndarray) -> np.ndarray:
    """The share lost since the highest earlier NAV, or since the starting cash of 1."""
    return 1 - nav / np.maximum.accumulate(np.maximum(nav, 1))


def measure(ledger: Ledger, dates: np.ndarray) -> dict[str, float]:
    """`dates` are those of the whole test, also where ruin cut the ledger short."""
    nav, years = ledger.nav, years_spanned(dates)
    bars_a_year = (len(dates) - 1) / years
    # No time has passed at the first close, so its costs count towards the first return.
    equity = np.r_[1.0, nav[1:] if len(nav) > 1 else nav]
    returns = equity[1:] / equity[:-1] - 1
    spread = returns.std(ddof=1) if len(returns) > 1 else math.nan
    sharpe = returns.mean() / spread if spread > _ROUNDING else math.nan
    traded = np.abs(ledger.shares * ledger.price).sum(axis=1) / np.r_[1.0, nav[:-1]]
    with np.errstate(over="ignore"):
        growth = np.maximum(nav[-1], 0) ** (1 / years)
    figures = {
        "total_return": nav[-1] - 1,
        "annual_return": growth - 1,
        "volatility": spread * math.sqrt(bars_a_year),
        "sharpe": sharpe * math.sqrt(bars_a_year),
        "max_drawdown": drawdowns(nav).max(),
        "turnover": traded.sum() / years,
        "costs": ledger.fee.sum() + ledger.slippage.sum() + ledger.financing.sum(),
    }
    return {name: float(value) for name, value in figures.items()}
