"""Backtests.

`backtesting` checks the arguments; `account` trades a policy, or one of the `baselines`, into a
`Ledger`; `report` holds the `metrics` of each, and saves the `plot` and the `fills`.
"""

from batchsim.backtesting.backtesting import backtest
from batchsim.backtesting.report import Report

__all__ = ["Report", "backtest"]
