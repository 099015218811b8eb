"""`backtest`: a policy beside the baselines, on the same prices and after the same costs."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from batchsim.backtesting.account import Stage, lane, rule_options, trade
from batchsim.backtesting.baselines import Rule, baselines
from batchsim.backtesting.ledger import Ledger
from batchsim.backtesting.report import Report
from batchsim.prices.panel import Prices, Window
from batchsim.support.checks import integer
from batchsim.support.tensors import as_array, policy_caller
from batchsim.trading.lane import REJECTED_ABOVE
from batchsim.trading.markets import window_of

# A backtest is one account, and one pass over its window.
EPISODE_OPTIONS = (
    "num_envs",
    "lanes",
    "autoreset_mode",
    "max_episode_steps",
    "episode_length",
    "levels",
)
# A policy works under other values of these, but leaving one out by mistake can flatter it.
_MARKET_OPTIONS = ("costs", "fill", "delay", "band")


def backtest(
    prices: Prices, policy: Any, window: Window | None = None, *, seed: int = 0, **options: Any
) -> Report:
    """Trade `policy` once through `window` (by default all bars), and so too the baselines.

    policy: maps observations (1, D) to actions (1, symbols), as on a batch of one lane. Or a list
        of (window, policy) pairs in order of time, each taking over the holdings of the one
        before. Or None, for the baselines alone.
    seed: of the execution noise.
    options: as for `make("Trading-v0")`.
    """
    if not isinstance(prices, Prices):
        raise TypeError(
            f"prices must be a Prices, as from load_prices, not {type(prices).__name__}"
        )
    for name in EPISODE_OPTIONS:
        if options.pop(name, None) is not None:
            raise ValueError(f"a backtest trades one account once through its window; drop {name}")
    seed = integer("seed", seed, 0, 2**64 - 1)
    pairs = _pairs(policy, window, len(prices.dates))
    start, end = pairs[0][0][0], pairs[-1][0][1]
    if end - start < 2:
        raise ValueError(f"a backtest needs at least 2 bars, and the window is {(start, end)}")
    if callable(options.get("features")):
        options["features"] = options["features"](prices)

    largest_order = lane(prices, *pairs[0][0], options).get_attr("max_participation")[0]
    rules = baselines(prices.close, start, float(largest_order))
    for bars, own in pairs:
        if hasattr(own, "warn_if_in_sample"):  # A trained policy knows what it was trained on.
            own.check_env(env := lane(prices, *bars, options))
            own.warn_if_in_sample(env)
            if forgotten := [k for k in _MARKET_OPTIONS if k in own.options and k not in options]:
                trained = ", ".join(f"{name}={own.options[name]!r:.80}" for name in forgotten)
                advice = "this backtest has the default instead; pass the option to choose"
                warnings.warn(f"the policy was trained with {trained}, and {advice}", stacklevel=2)

    def ledgers() -> Iterator[tuple[str, Ledger]]:
        if policy is not None:
            stages = [Stage(*bars, _acting(own, bars[0], prices)) for bars, own in pairs]
            ledger = trade(prices, stages, options, seed)
            if rejected := int(ledger.rejected.sum()):
                warnings.warn(
                    f"{rejected:,} of the policy's orders were rejected, for a weight beyond "
                    f"±{REJECTED_ABOVE:g}. A weight is a share of NAV: 25% is 0.25",
                    stacklevel=4,  # Past Report and backtest.
                )
            yield "policy", ledger
        for name, rule in rules.items():
            stages = [Stage(start, end, _following(rule))]
            yield name, trade(prices, stages, rule_options(options), seed)

    return Report(prices.dates[start:end], prices.symbols, ledgers())


def _pairs(policy: Any, window: Any, days: int) -> list[tuple[Window, Any]]:
    wanted = "policy must be callable, or a list of (window, policy) pairs"
    if policy is None or callable(policy):
        return [(window_of(window, days), policy)]
    if not isinstance(policy, list | tuple):
        raise TypeError(f"{wanted}, not {type(policy).__name__}")
    if window is not None:
        raise ValueError("the (window, policy) pairs give the windows; drop window")
    if not policy:
        raise ValueError("the list of (window, policy) pairs is empty")
    pairs: list[tuple[Window, Any]] = []
    for pair in policy:
        if not (isinstance(pair, list | tuple) and len(pair) == 2 and callable(pair[1])):
            raise TypeError(f"{wanted}; pair {len(pairs)} is {pair!r:.80}")
        bars = window_of(pair[0], days)
        if pairs and bars[0] < pairs[-1][0][1]:
            raise ValueError(
                f"windows must be in order and must not overlap: {bars} follows {pairs[-1][0]}"
            )
        pairs.append((bars, pair[1]))
    return pairs


def _acting(policy: Any, start: int, prices: Prices) -> Callable[[np.ndarray, int], Any]:
    """Policies are called as `collect` calls them."""
    call = policy_caller(policy)

    def act(observations: np.ndarray, bar: int) -> Any:
        answer = call(observations, np.array([[bar == start]]), 0)
        if isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], Mapping):
            answer = answer[0]
        answer = as_array(answer)
        return answer[None] if answer.shape == (len(prices.symbols),) else answer

    return act


def _following(rule: Rule) -> Callable[[np.ndarray, int], Any]:
    return lambda observations, bar: rule(bar)[None]
