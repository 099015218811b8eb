"""A trading lane that writes down each bar, and can follow a plan without returning to Python."""

import math
from typing import Any, NamedTuple

import numpy as np

from batchsim.trading import calendars, fields, lane
from batchsim.trading.markets import Markets
from batchsim.trading.task import Trading

# The columns of `journal`: sums over the symbols, in units of the starting cash.
COLUMNS = ("nav", "dividends", "interest", "financing", "traded", "costs", "gross", "net")
NAV, DIVIDENDS, INTEREST, FINANCING, TRADED, COSTS, GROSS, NET = range(len(COLUMNS))
# Where `Plan.rows` names no row: trade the action; place no order; and let open ones lapse too.
ASK, HOLD, LAPSE = -1, -2, -3


class Plan(NamedTuple):
    """What each of some accounts does at each bar of the window."""

    rows: np.ndarray
    """int (accounts, bars): a row of `weights`, or ASK, HOLD or LAPSE."""
    weights: np.ndarray = np.zeros((0, 0))
    """(rows, symbols). NaN places no order."""
    rebalances: np.ndarray | None = None
    """bool (days,): the bars that place orders, where the option `rebalance` is not to say."""


class State(fields.State):
    journal = np.zeros((0, 0))
    bars_written: int
    # Each bar's `fill_shares`, `fill_price` and `fill_fee`, if the fills are kept.
    all_fills = np.zeros((0, 0, 0))
    filled: int
    rejected: int
    concentrated: int
    _weights = np.zeros(0)


class Params(fields.Params):
    _account: int


class Tables(fields.Tables):
    rows = np.zeros((0, 0), np.int64)
    weights = np.zeros((0, 0))
    asks: bool


def step(
    state: State, params: Params, tables: Tables, action: np.ndarray
) -> tuple[float, bool, bool]:
    """One bar where the plan asks for actions, and else all of them."""
    while True:
        bar = state.bar
        _choose(state, tables, tables.rows[params._account, state.bars_written], action)
        reward, ruined, is_last = lane.step(state, params, tables, state._weights, state)
        _write(state, tables, bar)
        if tables.asks or ruined or is_last:
            return reward, ruined, is_last


def _choose(state: State, tables: Tables, row: int, action: np.ndarray) -> None:
    weights = state._weights
    if row >= 0:
        planned = tables.weights[row]
        for symbol in range(len(weights)):
            weights[symbol] = planned[symbol]
    elif row == ASK:
        for symbol in range(len(weights)):
            weights[symbol] = action[symbol]
    else:
        weights[:] = math.nan
    if row == LAPSE:
        state._waiting[:] = math.nan


def _write(state: State, tables: Tables, bar: int) -> None:
    close, at, symbols = tables.close[bar], state.bars_written, len(state.shares)
    quotes = tables.open[bar] if len(tables.open) else close
    shares, bought, price, fee = state.shares, state.fill_shares, state.fill_price, state.fill_fee
    traded = costs = gross = 0.0
    for symbol in range(symbols):
        traded += abs(bought[symbol] * price[symbol])
        costs += fee[symbol] + bought[symbol] * (price[symbol] - quotes[symbol])
        gross += abs(shares[symbol] * close[symbol])
    entry = state.journal[at]
    entry[NAV], entry[DIVIDENDS] = state.nav, state.dividends_received
    entry[INTEREST], entry[FINANCING] = state.interest_received, state.financing_paid
    entry[TRADED], entry[COSTS] = traded, costs
    entry[GROSS], entry[NET] = gross, state.nav - state.cash
    if len(state.all_fills):
        kept = state.all_fills[at]
        for symbol in range(symbols):
            kept[0, symbol] = bought[symbol]
            kept[1, symbol] = price[symbol]
            kept[2, symbol] = fee[symbol]
    state.bars_written = at + 1


class Journalled(Trading):
    """Trading-v0 on one Prices, once through its window, with a lane for each planned account."""

    name = Trading.name
    State, Params, Tables = State, Params, Tables  # type: ignore[assignment]
    step = staticmethod(step)  # type: ignore[assignment]

    class Info:  # type: ignore[override]
        """State has the counts, for all bars together."""

    def __init__(self, plan: Plan, keeps_fills: bool, **options: Any) -> None:
        self.tables.asks = bool((plan.rows == ASK).any())
        super().__init__(**options | {"ledger": True})
        (self.num_lanes, bars), symbols = plan.rows.shape, len(self.state.shares)
        self.params._account = np.arange(self.num_lanes)
        self.tables.rows, self.tables.weights = plan.rows.astype(np.int64), plan.weights
        if plan.rebalances is not None:
            self.tables.period, self.tables.ages = 0, calendars.ages(plan.rebalances)
        self.state._weights = np.zeros(symbols)
        self.state.journal = np.zeros((bars, len(COLUMNS)))
        self.state.all_fills = np.zeros((bars * keeps_fills, 3, symbols))

    def _history(self, markets: Markets) -> np.ndarray:
        if self.tables.asks:
            return super()._history(markets)
        return np.zeros(self.tables.close.shape[::-1], np.float32)  # Nobody looks.
