"""Performance figures, annualised from the dates."""

import math

import numpy as np

from batchsim.trading.backtesting.ledger import Ledger
from batchsim.trading.backtesting.statistics import Sharpe, regression, standard_deviation
from batchsim.trading.calendars import years_between


def years_spanned(dates: np.ndarray) -> float:
    return float(years_between(dates[[0, -1]])[0])


def drawdowns(nav: np.ndarray) -> np.ndarray:
    """The share lost since the highest earlier NAV, or since the starting cash of 1."""
    return 1 - nav / np.maximum.accumulate(np.maximum(nav, 1))


def returns_of(nav: np.ndarray) -> np.ndarray:
    """No time has passed at the first close, so its costs count towards the first return."""
    equity = np.r_[1.0, nav[1:] if len(nav) > 1 else nav]
    return equity[1:] / equity[:-1] - 1


def measure(
    ledger: Ledger,
    dates: np.ndarray,
    riskless: np.ndarray,
    benchmark: np.ndarray | None,
    trials: int,
) -> dict[str, float]:
    """An account's figures. After ruin its ledger is shorter than `dates` and the other series."""
    nav, years = ledger.nav, years_spanned(dates)
    bars_a_year = (len(dates) - 1) / years
    returns, root = returns_of(nav), math.sqrt(bars_a_year)
    excess = returns - riskless[: len(returns)]
    sharpe, solvent = Sharpe.of(excess), nav > 0
    low, high = sharpe.interval()
    with np.errstate(over="ignore"):
        growth = np.maximum(nav[-1], 0) ** (1 / years)
    figures = {
        "total_return": nav[-1] - 1,
        "annual_return": growth - 1,
        "volatility": standard_deviation(returns) * root,
        "sharpe": sharpe.ratio * root,
        "max_drawdown": drawdowns(nav).max(),
        "turnover": (ledger.traded / np.r_[1.0, nav[:-1]]).sum() / years,
        "costs": ledger.costs.sum() + ledger.financing.sum(),
        "gross_exposure": _mean(ledger.gross[solvent] / nav[solvent]),
        "net_exposure": _mean(ledger.net[solvent] / nav[solvent]),
        "sharpe_low": low * root,
        "sharpe_high": high * root,
        "deflated_sharpe": sharpe.deflated(trials),
    }
    if benchmark is not None:
        both = min(len(returns), len(benchmark))
        alpha, beta = regression(excess[:both], benchmark[:both] - riskless[:both])
        ratio = Sharpe.of(returns[:both] - benchmark[:both]).ratio
        figures |= {"alpha": alpha * bars_a_year, "beta": beta, "information_ratio": ratio * root}
    return {name: float(value) for name, value in figures.items()}


def _mean(values: np.ndarray) -> float:
    return values.mean() if len(values) else math.nan
