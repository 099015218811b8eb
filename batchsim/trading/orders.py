"""From target weights to fills, four symbols at a time."""

import math
from typing import Any, NamedTuple

import numpy as np

from batchsim.compiler.lib import quads
from batchsim.compiler.lib.quads import copysign, count, load, magnitude, store, where
from batchsim.trading.fields import Params, Tables

REJECTED_ABOVE = 5.0
_CONCENTRATED_ABOVE = 0.5
_DUST = 1e-9  # Smaller orders are not placed.


class _Extras(NamedTuple):
    """The options that most accounts go without."""

    lag: int = 0
    has_gaps: bool = False
    has_calendar: bool = False
    has_budget: bool = False
    keeps_ledger: bool = False


def trade(
    state: Any, params: Params, tables: Tables, action: np.ndarray, info: Any, prices: np.ndarray
) -> None:
    """Move each holding towards the target weight that is due at this bar."""
    extras = _Extras(
        lag=len(state._waiting),
        has_gaps=(len(tables.waits) > 0) & (params._row >= 0),
        has_calendar=(tables.period > 0) | (len(tables.ages) > 0),
        has_budget=params.max_gross < math.inf,
        keeps_ledger=len(state.fill_shares) > 0,
    )
    if any(extras):
        _trade(state, params, tables, action, info, prices, extras)
    else:  # With constants here, this is compiled without their tests.
        _trade(state, params, tables, action, info, prices, _Extras())


def _trade(
    state: Any,
    params: Params,
    tables: Tables,
    action: np.ndarray,
    info: Any,
    prices: np.ndarray,
    extras: _Extras,
) -> None:
    shares, symbols, lag = state.shares, params._symbols, extras.lag
    nav = state.cash + worth(shares, prices, symbols)
    if params._row < 0:  # sharpearena's rule, which has a scale and lets a ruined account trade.
        dust, per_nav = _DUST, 1.0 / max(nav, _DUST)
    elif nav > 0.0:
        dust, per_nav = max(_DUST * nav, 1e-300), 1.0 / max(nav, 1e-300)
    else:
        dust, per_nav = math.inf, 0.0
    unlimited = params.max_participation == math.inf
    largest = math.inf if unlimited else params.max_participation * max(nav, 0.0)
    band, fee = params.band * nav, params.fee_bps * 1e-4
    slippage, impact = params.slippage_bps * 1e-4, params.impact_bps * 1e-4
    age, scale = _age(state, params, tables) if extras.has_calendar else 0, 1.0
    if extras.has_budget:
        scale = _share_in_budget(state, params, tables, action, prices, extras, age, per_nav)

    for at in range(0, symbols, quads.WIDTH):
        weight, price = _due(state, params, tables, action, at, lag), load(prices, at, symbols)
        if lag:
            store(state._waiting[state.bar % lag], at, symbols, _given(params, tables, action, at))
        takes_orders = _quotes(state, params, tables, price, at, extras, age) > 0.0
        # NaN fails every comparison, so it is neither rejected nor ordered.
        info.rejected += count(takes_orders & (magnitude(weight) > REJECTED_ABOVE))
        ordered = takes_orders & (REJECTED_ABOVE >= magnitude(weight))  # noqa: SIM300
        if not (count(ordered) or extras.has_gaps):  # As between two rebalances.
            if extras.keeps_ledger:
                nothing = where(ordered, price, 0.0)
                _note(state, at, symbols, nothing, nothing, nothing)
            continue
        weight = _clipped(tables, weight) * scale
        info.concentrated += count(ordered & (magnitude(weight) > _CONCENTRATED_ABOVE))

        held = load(shares, at, symbols)
        wanted = weight * nav - held * price
        size = where(magnitude(wanted) > largest, largest, magnitude(wanted))
        filled = ordered & (size >= dust) & (magnitude(wanted) >= band)
        info.filled += count(filled)
        state._noise, unit = quads.draws(state._noise, filled)
        slip = slippage * (1.0 + magnitude(2.0 * unit - 1.0)) + impact * quads.sqrt(size * per_nav)
        quantity = where(filled, copysign(size, wanted), 0.0) / where(filled, price, 1.0)
        fill = where(filled, price * (1.0 + copysign(slip, wanted)), 0.0)
        fees = magnitude(quantity * fill) * fee
        if extras.has_gaps:
            paid_out = (0.0 > _waits(state, params, tables, at)) & (magnitude(held) > 0.0)  # noqa: SIM300
            quantity, fill = where(paid_out, 0.0 - held, quantity), where(paid_out, price, fill)
        store(shares, at, symbols, held + quantity)
        state.cash = -quads.add_up(-state.cash, quantity * fill + fees)
        if extras.keeps_ledger:
            _note(state, at, symbols, quantity, fill, fees)


def worth(shares: np.ndarray, prices: np.ndarray, symbols: int) -> float:
    total = 0.0
    for symbol in range(symbols):
        total += shares[symbol] * prices[symbol]
    return total


def first_bar(state: Any, params: Params, tables: Tables) -> int:
    """Of the episode."""
    return state._end - tables.episode_length if tables.episode_length else params._window_start


def _note(state: Any, at: int, symbols: int, quantity: Any, price: Any, fees: Any) -> None:
    store(state.fill_shares, at, symbols, quantity)
    store(state.fill_price, at, symbols, price)
    store(state.fill_fee, at, symbols, fees)


def _given(params: Params, tables: Tables, action: np.ndarray, at: int) -> Any:
    weight = load(action, at, params._symbols)
    if tables.discrete:
        weight = (weight - 1.0) * tables.highest_weight / params._symbols
    return weight


def _due(state: Any, params: Params, tables: Tables, action: np.ndarray, at: int, lag: int) -> Any:
    if lag:
        return load(state._waiting[state.bar % lag], at, params._symbols)
    return _given(params, tables, action, at)


def _clipped(tables: Tables, weight: Any) -> Any:
    lowest, highest = tables.lowest_weight, tables.highest_weight
    return where(weight > highest, highest, where(lowest > weight, lowest, weight))


def _age(state: Any, params: Params, tables: Tables) -> int:
    """The bars since the latest rebalance was due to fill."""
    placed = state.bar - len(state._waiting)
    since_first = placed - first_bar(state, params, tables)
    if since_first <= 0:
        return 0
    if tables.period:
        return since_first % tables.period
    return min(since_first, int(tables.ages[params._row + placed]))


def _waits(state: Any, params: Params, tables: Tables, at: int) -> Any:
    return load(tables.waits[params._row + state.bar], at, params._symbols)


def _quotes(
    state: Any, params: Params, tables: Tables, price: Any, at: int, extras: _Extras, age: int
) -> Any:
    """`price`, or 0 unless this is the first bar since the rebalance on which the symbol trades."""
    if extras.has_gaps:
        return where(_waits(state, params, tables, at) > age, price, 0.0)
    return price * 0.0 if age else price


def _share_in_budget(
    state: Any,
    params: Params,
    tables: Tables,
    action: np.ndarray,
    prices: np.ndarray,
    extras: _Extras,
    age: int,
    per_nav: float,
) -> float:
    """What to multiply the targets by. Holdings that get no order use up the budget first."""
    targets = movable = fixed = 0.0
    for at in range(0, params._symbols, quads.WIDTH):
        weight = _due(state, params, tables, action, at, extras.lag)
        price = load(prices, at, params._symbols)
        if extras.has_gaps:  # What is being paid out is no longer held, or wanted.
            price = where(_waits(state, params, tables, at) >= 0.0, price, 0.0)
        accepted = (price > 0.0) & (REJECTED_ABOVE >= magnitude(weight))  # noqa: SIM300
        ordered = accepted & (_quotes(state, params, tables, price, at, extras, age) > 0.0)
        size = magnitude(_clipped(tables, weight))
        held = magnitude(load(state.shares, at, params._symbols) * price)
        targets = quads.add_up(targets, where(accepted, size, 0.0))
        movable = quads.add_up(movable, where(ordered, size, 0.0))
        fixed = quads.add_up(fixed, where(ordered, 0.0, held))
    room = max(params.max_gross - fixed * per_nav, 0.0)
    scale = params.max_gross / targets if targets > params.max_gross else 1.0
    return room / movable if movable * scale > room else scale
