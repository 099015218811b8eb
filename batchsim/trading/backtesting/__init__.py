"""Backtests.

`backtesting` checks the arguments. `account` trades a policy, a table of `weights` or the
`baselines` into a `Ledger` each. `report` holds their `metrics`, with the `statistics` on luck and
on a `benchmark`; it prints a `summary`, and saves the `plot` and the `fills`.
"""

from batchsim.trading.backtesting.backtesting import backtest
from batchsim.trading.backtesting.report import Report

__all__ = ["Report", "backtest"]
