"""How PPO learns to trade: one network for all symbols, and the end of the window to stop by."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from batchsim.engine.items import Items
from batchsim.engine.task import Validation
from batchsim.trading.calendars import accrual
from batchsim.trading.costs import LANE_OPTIONS
from batchsim.trading.features import Features, features_of
from batchsim.trading.lane import DIFFERENTIAL_SHARPE
from batchsim.trading.markets import bars_in, window_of
from batchsim.trading.prices.panel import Prices

# A position pays within a few bars, so a longer horizon would add only noise.
PRESET = {
    "num_envs": 128,
    "epochs": 2,
    "hidden": (32, 32),
    "learning_rate": 2e-3,
    "decay_steps": 200_000,
    "gamma": 0.9,
    "lam": 0.85,
    "entropy_coef": 0.0,
    "action_noise": 0.5,
}
# Every symbol of a step is a sample for the shared network, so it needs fewer steps and passes.
_PER_SYMBOL = {"epochs": 1, "hidden": (16, 16), "learning_rate": 6e-3, "lam": 0.9}
_SAMPLES, _FEWEST_STEPS, _MOST_STEPS = 10**7, 50_000, 10**6
_MANY_SYMBOLS, _DISCOUNT = 50, 0.7
# Returns are many and mostly noise, and the older the less they tell. At full strength they are
# learnt by heart before a weak signal is found, above all a nonlinear one.
_LATEST_RETURN, _HOLDING = 0.5, 0.3
# A luckily chosen position costs most where there are too few symbols to even it out.
_RISK_AVERSION, _RISK_AVERSION_ALONE = 4.0, 16.0

_EPISODE = 252
_LEVELS = (10**9, 10**9)  # Far from the small seeds that people test on.
_HELD_BACK, _FEWEST_HELD_BACK = 0.2, 20  # A share of the window, and bars.
_EVERY, _PATIENCE = 16_384, 10
_ROUNDING = 1e-14
_MARGIN = 1.0  # In standard errors, by which a policy must beat cash to replace it.


def per_symbol(tables: Any, symbols: int, features: Features, max_gross: float, lag: int) -> Items:
    """Each symbol's inputs are its history, its holding and its own features, then shared ones."""
    each, lookback = np.arange(symbols), tables.lookback
    history = np.arange(symbols * lookback).reshape(symbols, -1)
    holdings, first_feature = history.size + each, history.size + symbols + 1
    size = first_feature + tables.features.shape[1]
    has_flags = tables.features.shape[1] > features.table.shape[1]
    budget = 1.0 if max_gross == math.inf else max_gross
    top = tables.highest_weight
    share = top / symbols if tables.discrete else min(budget / symbols, top)
    rewards, past = None, np.ones(lookback)
    if not tables.raw:
        past = _LATEST_RETURN / np.arange(lookback, 0, -1)
        if tables.reward != DIFFERENTIAL_SHARPE:
            stops_at_zero = tables.lowest_weight == 0 and not tables.discrete
            rewards = SymbolRewards(history[:, -1] - size, holdings - size, share, stops_at_zero)
    return Items(
        np.c_[history, holdings, first_feature + features.own],
        first_feature + features.shared,
        present=size - symbols + each if has_flags else None,
        budget=None if tables.discrete else budget,
        scale=None if tables.discrete else share,
        rewards=rewards,
        emphasis=np.r_[past, _HOLDING, np.ones(features.own.shape[1])],
        idle=1,
        ppo_preset=_preset(symbols, lag),
        name="per_symbol",
    )


def _preset(symbols: int, lag: int) -> dict[str, Any]:
    steps = min(max(_SAMPLES // symbols, _FEWEST_STEPS), _MOST_STEPS)
    # The horizon must reach past the delay, to the bar on which an order first pays.
    preset = _PER_SYMBOL | {"total_steps": steps, "gamma": _DISCOUNT ** (1 / (1 + lag))}
    if symbols > _MANY_SYMBOLS:  # Fewer steps must still make enough updates.
        preset |= {"num_envs": 32, "minibatch_size": 64}
    return preset


def training_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """A policy that replays one panel learns it by heart, so each episode gets a new one."""
    if options.get("lanes") is not None:
        return dict(options)
    if options.get("prices") is None:
        return {"levels": _LEVELS, **options}
    start, end = window_of(options.get("window"), bars_in(options["prices"]))
    return {"episode_length": min(_EPISODE, (end - start + 1) // 2), **options}


def validation_plan(options: Mapping[str, Any]) -> Validation | None:
    """One pass through the end of the window. Too few bars would choose by chance alone."""
    if options.get("prices") is None or options.get("lanes") is not None:
        return None
    start, end = window_of(options.get("window"), bars_in(options["prices"]))
    cut = end - int(_HELD_BACK * (end - start))
    if end - cut < _FEWEST_HELD_BACK:
        return None
    both = dict(options)
    if both.get("features") is not None:  # Built, and checked, once.
        both["features"] = features_of(both["features"], both["prices"])
    training = both | {"window": (start, cut)}
    if isinstance(length := both.pop("episode_length", None), int) and length <= end - start:
        training["episode_length"] = min(length, cut - start)
    # A value for each lane of training needs as many lanes here.
    lanes = max(np.size(both.get(name, 0)) for name in LANE_OPTIONS)
    held_back = both | {"window": (cut, end), "reward": "simple", "max_episode_steps": None}
    riskless = np.zeros(end)
    if both.get("cash_rate") is not None and isinstance(both["prices"], Prices):
        riskless = accrual("cash_rate", both["cash_rate"], both["prices"].dates, (cut, end))
    score = partial(t_statistic, riskless[cut:end])
    return Validation(training, held_back, end - cut, lanes, score, _EVERY, _PATIENCE, _MARGIN)


def t_statistic(riskless: np.ndarray, returns: np.ndarray) -> float:
    """By how many standard errors `returns`, (bars, lanes), are above those of cash."""
    excess = returns - riskless[:, None]
    deviation = excess.std()
    return float(excess.mean() / deviation * len(excess) ** 0.5) if deviation > _ROUNDING else 0.0


@dataclass(frozen=True)
class SymbolRewards:
    """Each symbol's credit for a step: the reward, less what the others' price moves earned.

    Those moves are noise to it, and would drown a weak signal among many symbols. It is also
    charged for the variance of its own gain, so that its weight follows the strength of a signal
    rather than only its sign.
    """

    returns: np.ndarray
    """The place of each symbol's latest return in an observation, counted from the end."""
    weights: np.ndarray
    scale: float
    """A symbol's even share of the budget."""
    stops_at_zero: bool
    """Whether weights are clipped at 0. There, exploring costs nothing, which would trap a policy
    in cash. So a symbol at 0 is charged what the others' trades cost on average."""

    def __call__(
        self, observations: np.ndarray, _next: np.ndarray, actions: np.ndarray, rewards: np.ndarray
    ) -> np.ndarray:
        returns, weights = observations[:, self.returns], observations[:, self.weights]
        gains = weights * returns / np.maximum(1 + returns, 0.01)  # As shares of the new NAV,
        gains /= np.maximum(1 - gains.sum(axis=1, keepdims=True), 0.01)  # and of the old.
        rest = (rewards - gains.sum(axis=1)).astype(np.float32)[:, None]
        own = gains / self.scale
        aversion = max(_RISK_AVERSION, _RISK_AVERSION_ALONE / own.shape[1])
        credit = own + rest / self.scale - aversion / 2 * own * own
        if self.stops_at_zero and (held := np.count_nonzero(actions)):
            credit += (actions == 0) * min(rest.sum() / held / self.scale, 0)
        return credit
