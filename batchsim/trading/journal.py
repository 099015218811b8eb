"""A trading lane that records each bar, and can follow a schedule without returning to Python."""

import math
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.lib import quads
from batchsim.compiler.lib.quads import add_up, load, magnitude, store
from batchsim.compiler.marks import no_negative_indices
from batchsim.trading import calendars, fields, lane
from batchsim.trading.markets import Markets
from batchsim.trading.task import Trading

# The columns of `journal`: sums over the symbols, in units of the starting cash.
COLUMNS = ("nav", "dividends", "interest", "financing", "traded", "costs", "gross", "net")
NAV, DIVIDENDS, INTEREST, FINANCING, TRADED, COSTS, GROSS, NET = range(len(COLUMNS))
# What `OrderSchedule.rows` holds in place of a row: trade the action (ASK); place no order (HOLD);
# or place none, and let the open ones lapse too (LAPSE).
ASK, HOLD, LAPSE = -1, -2, -3


class OrderSchedule(NamedTuple):
    """What each of some accounts does at each bar of the window."""

    rows: np.ndarray
    """int (accounts, bars): a row of `weights`, or ASK, HOLD or LAPSE."""
    weights: np.ndarray = np.zeros((0, 0))
    """(rows, symbols). NaN places no order."""
    rebalances: np.ndarray | None = None
    """bool (days,): the bars that place orders, where the option `rebalance` is not to say."""
    budgets: np.ndarray | None = None
    """(accounts,): each one's own `max_gross`."""


class JournalState(fields.State):
    journal = np.zeros((0, 0))
    bars_written: int
    # Each bar's `fill_shares` and `fill_price`, if the fills are kept.
    all_fills = np.zeros((0, 0, 0))
    filled: int
    rejected: int
    concentrated: int
    _weights = np.zeros(0)


class JournalParams(fields.Params):
    _account: int


class JournalTables(fields.Tables):
    rows = np.zeros((0, 0), np.int64)
    weights = np.zeros((0, 0))
    asks: bool


@no_negative_indices
def step(
    state: JournalState, params: JournalParams, tables: JournalTables, action: np.ndarray
) -> tuple[float, bool, bool]:
    """Trade one bar if the schedule takes the caller's actions, and else every bar to the end."""
    while True:
        bar = state.bar
        _choose(state, tables, tables.rows[params._account, state.bars_written], action)
        reward, ruined, is_last = lane.step(state, params, tables, state._weights, state)
        _write(state, tables, bar)
        if tables.asks or ruined or is_last:
            return reward, ruined, is_last


@no_negative_indices
def observe(
    state: JournalState, params: JournalParams, tables: JournalTables, out: np.ndarray
) -> None:
    if tables.asks:
        lane.observe(state, params, tables, out)
    else:
        out[:] = 0.0


def _choose(state: JournalState, tables: JournalTables, row: int, action: np.ndarray) -> None:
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


def _write(state: JournalState, tables: JournalTables, bar: int) -> None:
    close, at, symbols = tables.close[bar], state.bars_written, len(state.shares)
    quotes = tables.open[bar] if len(tables.open) else close
    traded = costs = gross = 0.0 * load(close, 0, symbols)
    for first in range(0, symbols, quads.WIDTH):
        bought, price = (
            load(state.fill_shares, first, symbols),
            load(state.fill_price, first, symbols),
        )
        fee = load(state.fill_fee, first, symbols)
        traded = traded + magnitude(bought * price)
        costs = costs + fee + bought * (price - load(quotes, first, symbols))
        gross = gross + magnitude(load(state.shares, first, symbols) * load(close, first, symbols))
        if len(state.all_fills):
            store(state.all_fills[at, 0], first, symbols, bought)
            store(state.all_fills[at, 1], first, symbols, price)
    entry = state.journal[at]
    entry[NAV], entry[DIVIDENDS] = state.nav, state.dividends_received
    entry[INTEREST], entry[FINANCING] = state.interest_received, state.financing_paid
    entry[TRADED], entry[COSTS] = add_up(0.0, traded), add_up(0.0, costs)
    entry[GROSS], entry[NET] = add_up(0.0, gross), state.nav - state.cash
    state.bars_written = at + 1


class Journalled(Trading):
    """Trading-v0 on one Prices, once through its window, with a lane for each planned account."""

    name = Trading.name
    State, Params, Tables = JournalState, JournalParams, JournalTables  # type: ignore[assignment]
    step = staticmethod(step)  # type: ignore[assignment]
    observe = staticmethod(observe)  # type: ignore[assignment]
    kept = (*Trading.kept, "all_fills")  # type: ignore[assignment]

    class Info:  # type: ignore[override]
        """Empty, since State counts the orders of all bars together."""

    def __init__(self, plan: OrderSchedule, keeps_fills: bool, **options: Any) -> None:
        self.tables.asks = bool((plan.rows == ASK).any())
        unobserved: dict[str, Any] = {} if self.tables.asks else {"lookback": 1}
        options |= unobserved | {"ledger": True}
        super().__init__(**options)
        (self.num_lanes, bars), symbols = plan.rows.shape, len(self.state.shares)
        self.params._account = np.arange(self.num_lanes)
        self.tables.rows, self.tables.weights = plan.rows.astype(np.int64), plan.weights
        if plan.rebalances is not None:
            self.tables.period, self.tables.ages = 0, calendars.ages(plan.rebalances)
        if plan.budgets is not None:
            self.params.max_gross = plan.budgets
        self.state._weights = np.zeros(symbols)
        self.state.journal = np.zeros((bars, len(COLUMNS)))
        self.state.all_fills = np.broadcast_to(0.0, (bars * keeps_fills, 2, symbols))

    def _history(self, markets: Markets) -> np.ndarray:
        return super()._history(markets) if self.tables.asks else fields.Tables.history
