"""Trading-v0: from its options to the fields that the lane's rules read."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, MultiDiscrete

from batchsim.engine.items import Items
from batchsim.engine.task import Task, Validation
from batchsim.support.checks import choice, flag, integer, real
from batchsim.support.machine import check_memory
from batchsim.trading import calendars, fields, lane, learning
from batchsim.trading.costs import LANE_OPTIONS, Costs
from batchsim.trading.features import Features, features_of
from batchsim.trading.labels import by_symbol
from batchsim.trading.markets import LaneConfig, Markets, window_of
from batchsim.trading.notes import TradedDates
from batchsim.trading.orders import REJECTED_ABOVE
from batchsim.trading.prices.panel import Prices, Window
from batchsim.trading.scenarios import MAX_SEED, MODES
from batchsim.trading.scene import account


class Trading(Task):
    """Rebalance an account over synthetic or real prices, with costs."""

    name = "Trading-v0"
    State, Params, Tables, Info = fields.State, fields.Params, fields.Tables, fields.Info  # type: ignore[assignment]
    reset = staticmethod(lane.reset)
    step = staticmethod(lane.step)
    observe = staticmethod(lane.observe)
    kept = ("_seed", "_has_scenario", "_close", "_history")
    added_fields = ("max_gross", "interest_received")
    allows_float32_state = False
    check_bounds = False  # `validate` holds every index in range instead.
    sizes_vary = True
    render_fps = 10
    render = staticmethod(account)
    ppo_preset = learning.PRESET

    def __init__(
        self,
        *,
        n_symbols: int | None = None,
        n_days: int | None = None,
        distribution_mode: str = "calm",
        window: Window | None = None,
        costs: str | Costs = "typical",
        exec_seed: int | None = None,
        prices: Any = None,
        lanes: Sequence[LaneConfig] | None = None,
        observation: str = "returns",
        lookback: int = 20,
        features: Any = None,
        max_weight: float = 1.0,
        allow_short: bool = True,
        discrete: bool = False,
        nan_means_hold: bool = False,
        fill: str = "close",
        delay: int = 0,
        reward: str = "simple",
        episode_length: int | None = None,
        levels: tuple[int, int] | None = None,
        ledger: bool = False,
        max_gross: float | None = None,
        rebalance: str | int | None = None,
        cash_rate: Any = None,
        borrow_rate: Any = None,
        margin_rate: Any = None,
        observe_tradable: bool = False,
    ) -> None:
        """docs/trading.md explains each option."""
        alike = LaneConfig(
            n_symbols, n_days, None, exec_seed, distribution_mode, window, costs, prices
        )
        tables = self.tables
        tables.lookback = integer("lookback", lookback, 1, 2**31)
        markets = Markets(_configs(lanes, alike), tables.lookback, name_lanes=lanes is not None)
        self.num_lanes = None if lanes is None else len(lanes)
        for name, values in markets.params.items():
            setattr(self.params, name, values[0] if len(set(values)) == 1 else values)

        tables.raw = choice("observation", observation, ["returns", "raw"]) == "raw"
        tables.highest_weight = real("max_weight", max_weight, 1e-9, REJECTED_ABOVE)
        tables.lowest_weight = -tables.highest_weight if flag("allow_short", allow_short) else 0.0
        tables.discrete = flag("discrete", discrete)
        tables.reward = lane.REWARDS.index(choice("reward", reward, lane.REWARDS))
        self.allows_nan_actions = flag("nan_means_hold", nan_means_hold)
        next_open = choice("fill", fill, ["close", "next_open"]) == "next_open"
        self._draw_episodes(markets, episode_length, levels)
        self._allocate(markets, integer("delay", delay, 0) + next_open, flag("ledger", ledger))
        vars(tables).update(markets.price_tables(next_open))
        tables.history = self._history(markets)
        if max_gross is not None and max_gross != np.inf:
            self.params.max_gross = real("max_gross", max_gross, 1e-9)
        self._follow_calendar(markets, rebalance, (cash_rate, borrow_rate, margin_rate))
        self._features = Features.none(markets.widest)
        if features is not None:
            self._features = features_of(features, prices)
            window_bars = window_of(window, len(self._features.table))
            tables.features = self._features.within(window_bars, prices)
        self._observes_tradable = flag("observe_tradable", observe_tradable)
        if observe_tradable:
            if not isinstance(prices, Prices):
                raise ValueError("observe_tradable needs a Prices, as prices=")
            given = [tables.features] * (features is not None)
            tables.features = np.concatenate([*given, prices.tradable], axis=1, dtype=np.float32)

        symbols = markets.widest
        size = symbols * (tables.lookback + 1) + 1 + tables.features.shape[1]
        self.observation_space = Box(-np.inf, np.inf, (size,))
        weights = Box(tables.lowest_weight, tables.highest_weight, (symbols,))
        self.action_space = MultiDiscrete([3] * symbols) if discrete else weights
        dated = markets.panels[0].dated if prices is not None else None
        self._named = markets.names
        self._symbols = dated and list(dated.symbols)
        self.dates: tuple[np.datetime64, np.datetime64] | None = None
        if dated:
            start, end = window_of(window, len(dated.dates))
            self.dates = dated.dates[start], dated.dates[end - 1]

    def actions_by_label(self, actions: Any) -> Any:
        if not self._named:
            return actions
        ordered = by_symbol(actions, self._named[0], absent=float(self.tables.discrete))
        if ordered is not actions and len(self._named) > 1:
            raise ValueError("these lanes have different symbols, so weights cannot be labelled")
        return ordered

    def signature(self) -> dict[str, Any]:
        tables = self.tables
        return {
            "observation": "raw" if tables.raw else "returns",
            "lookback": tables.lookback,
            "features": self._features.table.shape[1],
            "n_symbols": len(self.state.shares),
            "symbols": self._symbols,
            "discrete": tables.discrete,
            "max_weight": tables.highest_weight,
            "allow_short": tables.lowest_weight < 0,
        } | ({"observe_tradable": True} if self._observes_tradable else {})

    def policy_notes(self) -> TradedDates:
        return TradedDates(self.dates)

    def like_items(self) -> Items:
        (lag, symbols), budget = self.state._waiting.shape, self.params.max_gross
        return learning.per_symbol(self.tables, symbols, self._features, budget, lag)

    @classmethod
    def training_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        return learning.training_options(options)

    @classmethod
    def validation_plan(cls, options: Mapping[str, Any]) -> Validation | None:
        return learning.validation_plan(options)

    @classmethod
    def stored_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        return {name: vars(v) if isinstance(v, Costs) else v for name, v in options.items()}

    @classmethod
    def check_resume(cls, signature: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        if priced_symbols(signature) and options.get("prices") is None:
            raise ValueError(
                "the run to resume was trained on real prices, which its file does not hold: "
                "give them again, with --prices or prices="
            )

    def env_attributes(self) -> dict[str, Any]:
        return {
            "seeds": self._scenario_seeds,
            "symbol_mask": self._symbol_mask,
            "dates": lambda values: self.dates,
        }

    def _symbol_mask(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """bool (B, symbols): which of a lane's symbols are real, and not padding."""
        return np.arange(len(self.state.shares)) < values["_symbols"][:, None]

    def _scenario_seeds(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.where(values["_pins_seed"], values["_pinned_seed"], values["_seed"])

    def validate(self, values: Mapping[str, np.ndarray]) -> None:
        tables, days, row, end = self.tables, values["_days"], values["_row"], values["_end"]
        first, last = values["_window_start"], values["_window_end"]
        rows = len(tables.close) - tables.lookback + 1
        room = np.where(row < 0, len(self.state._close), rows - row)
        ranges: dict[str, Any] = {  # Each bound is checked before those that lean on it.
            "_row": (-1, len(tables.close) - 1),
            "_days": (1, room),
            "_symbols": (1, len(self.state.shares)),
            "_mode": (0, len(MODES) - 1),
            "_window_end": (1, days),
            "_window_start": (0, last - max(tables.episode_length, 1)),
            "_end": (0, last),
            "bar": (np.where(end > 0, first, 0), np.where(end > 0, end, last) - 1),
        } | dict.fromkeys([*LANE_OPTIONS, "max_gross"], (0, np.inf))
        for name, (low, high) in ranges.items():
            value, low, high = np.broadcast_arrays(values[name], low, high)
            if (bad := np.flatnonzero(~((low <= value) & (value <= high)))).size:
                at = bad[0]
                raise ValueError(
                    f"lane {at}: {name} must be from {low[at]} to {high[at]}, not {value[at]}"
                )
        if (held := np.argwhere(values["shares"] * ~self._symbol_mask(values))).size:
            at, symbol = held[0]
            raise ValueError(f"lane {at}: symbol {symbol} is padding, and can have no shares")

    def _history(self, markets: Markets) -> np.ndarray:
        return markets.history(self.tables.close, self.tables.raw)

    def _follow_calendar(self, markets: Markets, rebalance: Any, rates: Sequence[Any]) -> None:
        period = calendars.checked_rebalance(rebalance)
        if isinstance(period, str):
            self.tables.ages = markets.ages(period)
        else:
            self.tables.period = period
        given = {name: r for name, r in zip(lane.RATES, rates, strict=True) if r is not None}
        if given:
            self.tables.accruals = markets.accruals(given)
        self.tables.has_margin_rate = "margin_rate" in given

    def _draw_episodes(self, markets: Markets, length: Any, levels: Any) -> None:
        if length is not None:
            bars = np.subtract(markets.params["_window_end"], markets.params["_window_start"]).min()
            if integer("episode_length", length) > bars:
                raise ValueError(f"episode_length is {length:,}, but a window has {bars:,} bars")
            self.tables.episode_length = length
        if levels is not None:
            if not isinstance(levels, tuple | list) or len(levels) != 2:
                raise TypeError(f"levels must be a pair (start, count), not {levels!r:.60}")
            if markets.panels or any(markets.params["_pins_seed"]):
                raise ValueError("levels draws scenarios, so it excludes prices and pinned seeds")
            self.tables.levels = integer("the count of levels", levels[1], 1, 2**53)
            last_start = MAX_SEED - self.tables.levels + 1
            self.tables.first_level = integer("the start of levels", levels[0], 0, last_start)

    def _allocate(self, markets: Markets, lag: int, ledger: bool) -> None:
        state, symbols, days = self.state, markets.widest, markets.scenario_days
        rows = 2 * days + lag + 8 * self.tables.lookback
        check_memory(8 * symbols * rows, f"one lane of {symbols:,} symbols, with these options,")
        state.shares = np.zeros(symbols)
        state.fill_shares = state.fill_price = state.fill_fee = np.zeros(symbols * ledger)
        state._waiting = np.full((lag, symbols), np.nan)
        state._close = np.zeros((days, symbols))
        state._history = np.zeros((symbols, days and days + self.tables.lookback - 1), np.float32)


def priced_symbols(signature: Mapping[str, Any] | None) -> list[str] | None:
    """The symbols, if a policy's `signature` is of real prices, which its file does not hold."""
    return signature.get("symbols") if signature and signature.get("task") == Trading.name else None


def _configs(lanes: Any, alike: LaneConfig) -> Sequence[LaneConfig]:
    if lanes is None:
        return [alike]
    if not isinstance(lanes, Sequence):
        raise TypeError(f"lanes must be a list of LaneConfig, not {type(lanes).__name__}")
    if not lanes:
        raise ValueError("lanes must hold at least one LaneConfig")
    for name, default in vars(LaneConfig()).items():
        value = getattr(alike, name)
        if value is not default and not (isinstance(value, str) and value == default):
            raise ValueError(f"with lanes=, {name} belongs in each LaneConfig")
    return lanes
