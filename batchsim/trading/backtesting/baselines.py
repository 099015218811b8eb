"""Simple rules that a policy should beat. None knows which symbols will list, or will survive."""

import math
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from batchsim.engine.env import BatchEnv
from batchsim.trading.backtesting.account import accounts, costs_in, market_options, trade_plan
from batchsim.trading.backtesting.ledger import Ledger
from batchsim.trading.costs import Costs
from batchsim.trading.journal import HOLD, OrderSchedule
from batchsim.trading.prices.panel import Prices, Window

NAMES = ("cash", "buy_and_hold", "equal_weights", "momentum")
MOMENTUM_LOOKBACK, MOMENTUM_HOLD = 60, 20  # bars

# Target weights (rows, symbols), and for each bar the row that is traded, or HOLD.
Rule = tuple[np.ndarray, np.ndarray]

# The latest baselines on each panel. A study tries many strategies there, and Prices never change.
_LATEST: WeakKeyDictionary[Prices, tuple[Any, dict[str, Ledger]]] = WeakKeyDictionary()


def trade_baselines(
    prices: Prices, window: Window, options: Mapping[str, Any], like: BatchEnv, seed: int
) -> dict[str, Ledger]:
    """Each baseline's ledger. `like` is an env made with these `options`, so they are valid."""
    costs, tables = costs_in(like), like.task.tables
    plain = [options.get(name) for name in ("fill", "delay", "exec_seed", "compiled")]
    market = (window, seed, costs, tables.accruals.tobytes(), tables.has_margin_rate, plain)
    known, ledgers = _LATEST.get(prices, (None, {}))
    if known != market:
        ledgers = _trade(prices, window, options, costs, seed)
        _LATEST[prices] = market, ledgers
    return ledgers


def _trade(
    prices: Prices, window: Window, options: Mapping[str, Any], costs: Costs, seed: int
) -> dict[str, Ledger]:
    listed = _listed(prices.tradable)
    buying, budget = _buy_and_hold(prices, listed, window, costs, _lag(options))
    rules = [buying, _equal_weights(listed, window), _momentum(prices, listed, window)]
    rows, weights = [np.full(window[1] - window[0], HOLD)], np.zeros((0, len(prices.symbols)))
    for own_weights, own_rows in rules:
        rows.append(np.where(own_rows == HOLD, HOLD, own_rows + len(weights)))
        weights = np.r_[weights, own_weights]
    budgets = [budget if name == "buy_and_hold" else math.inf for name in NAMES]
    plan = OrderSchedule(np.array(rows), weights, budgets=np.array(budgets))
    env = accounts(prices, window, plan, market_options(options), keeps_fills=False)
    return dict(zip(NAMES, trade_plan(env, seed), strict=True))


def _lag(options: Mapping[str, Any]) -> int:
    return options.get("delay", 0) + (options.get("fill") == "next_open")


def _listed(tradable: np.ndarray) -> np.ndarray:
    """For each symbol, true from its first tradable bar to its last, holidays included."""
    if tradable.all():
        return tradable
    return np.logical_or.accumulate(tradable) & np.logical_or.accumulate(tradable[::-1])[::-1]


def _evenly(chosen: np.ndarray) -> np.ndarray:
    return chosen / np.maximum(chosen.sum(axis=-1, keepdims=True), 1)


def _distinct(chosen: np.ndarray) -> Rule:
    """The rows of `chosen` at which it changes, and the latest of those for each bar."""
    changes = np.r_[True, (chosen[1:] != chosen[:-1]).any(axis=1)]
    return chosen[changes], np.cumsum(changes) - 1


def _buy_and_hold(
    prices: Prices, listed: np.ndarray, window: Window, costs: Costs, lag: int
) -> tuple[Rule, float]:
    """The rule, and the share of cash that it spends. The rest covers costs: it never borrows."""
    start, end = window
    first = start + int(listed[start:end].any(axis=1).argmax())
    equal = _evenly(listed[first])
    cap = math.inf if costs.max_participation is None else costs.max_participation
    order = min(equal.max(), cap)
    slip = 2 * costs.slippage_bps + costs.impact_bps * math.sqrt(order)
    budget = 1 / ((1 + slip * 1e-4) * (1 + costs.fee_bps * 1e-4))
    # Where orders are capped, buying takes several bars. An order stands until it can fill.
    orders = max(1, math.ceil(equal.max() / max(cap, 1e-9)))
    fills = prices.tradable[first + lag : end] & (prices.close[first + lag : end] > 0)
    if fills[:orders].all():
        fills = fills[:orders]
    buying = fills & (np.cumsum(fills, axis=0) <= orders) & listed[first]
    bars = np.flatnonzero(buying.any(axis=1))
    rows = np.full(end - start, HOLD)
    rows[first - start + bars] = np.arange(len(bars))
    return (np.where(buying[bars], equal * budget, np.nan), rows), budget


def _equal_weights(listed: np.ndarray, window: Window) -> Rule:
    chosen, rows = _distinct(listed[slice(*window)])
    return _evenly(chosen), rows


def _momentum(prices: Prices, listed: np.ndarray, window: Window) -> Rule:
    close, chosen_at = prices.close, np.arange(*window, MOMENTUM_HOLD)[:, None]
    since = np.maximum(chosen_at - MOMENTUM_LOOKBACK, listed.argmax(axis=0))
    risen = close[chosen_at[:, 0]] > np.take_along_axis(close, since, axis=0)
    rows = np.arange(window[1] - window[0]) // MOMENTUM_HOLD
    return _evenly(risen & listed[chosen_at[:, 0]]), rows
