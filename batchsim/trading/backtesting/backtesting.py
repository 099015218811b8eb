"""`backtest`: a policy beside the baselines, on the same prices and after the same costs."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any
from weakref import WeakSet

import numpy as np

from batchsim.engine.env import BatchEnv
from batchsim.learn.policy import Player, Policy
from batchsim.support.checks import integer, unmasked
from batchsim.support.tensors import as_array, policy_caller
from batchsim.trading.backtesting import account
from batchsim.trading.backtesting.baselines import trade_baselines
from batchsim.trading.backtesting.benchmark import benchmark_of
from batchsim.trading.backtesting.fills import Market
from batchsim.trading.backtesting.report import Report
from batchsim.trading.backtesting.weights import is_table, plan_of
from batchsim.trading.features import features_of
from batchsim.trading.lane import RATES
from batchsim.trading.markets import window_of
from batchsim.trading.notes import TradedDates
from batchsim.trading.orders import REJECTED_ABOVE
from batchsim.trading.prices.doubts import odd_prices
from batchsim.trading.prices.panel import Prices, Window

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
_MARKET_OPTIONS = ("costs", "fill", "delay", "band", "max_gross", "rebalance", *RATES)
_EXAMINED: WeakSet[Prices] = WeakSet()


def backtest(
    prices: Prices,
    policy: Any = None,
    window: Window | None = None,
    *,
    weights: Any = None,
    seed: int = 0,
    benchmark: Any = None,
    trials: int = 1,
    **options: Any,
) -> Report:
    """Trade `policy` once through `window` (by default all bars), and so too the baselines.

    policy: maps observations (1, D) to actions (1, symbols), as on a batch of one lane. Or a list
        of (window, policy) pairs in order of time, each taking over the holdings of the one
        before. Or a DataFrame of target weights by date and symbol. Or a dict or Series of weights
        by symbol, to return to as `rebalance` says. Or None, for the baselines.
    weights: a name for those weights, in place of `policy`.
    seed: of the execution noise.
    benchmark: a symbol, a baseline, or a series of prices or returns, for alpha and beta.
    trials: how many variants were tried to arrive at this one. It deflates the Sharpe ratio.
    options: as for `make("Trading-v0")`.
    """
    if not isinstance(prices, Prices):
        raise TypeError(
            f"prices must be a Prices, as from load_prices, not {type(prices).__name__}"
        )
    if weights is not None and policy is not None:
        raise ValueError("give a policy or weights, not both")
    policy = policy if weights is None else weights
    for name in EPISODE_OPTIONS:
        if options.pop(name, None) is not None:
            raise ValueError(f"a backtest trades one account once through its window; drop {name}")
    seed, trials = integer("seed", seed, 0, 2**64 - 1), integer("trials", trials, 1, 10**15)
    pairs = _pairs(policy, window, len(prices.dates))
    window = start, end = pairs[0][0][0], pairs[-1][0][1]
    if end - start < 2:
        raise ValueError(f"a backtest needs at least 2 bars, and the window is {window}")
    against = None if benchmark is None else benchmark_of(benchmark, prices, window)
    if options.get("features") is not None:
        options["features"] = features_of(options["features"], prices)

    _warn_of_odd_prices(prices)

    ledgers = {}
    notes: list[str] = []
    if is_table(policy):
        plan, notes = plan_of(policy, prices, window, options)
        env = account.accounts(prices, window, plan, options)
        (ledgers["policy"],) = account.trade_plan(env, seed)
    else:
        env = account.accounts(prices, window, account.asking([bars for bars, _ in pairs]), options)
        if policy is not None:
            for (first, stop), own in pairs:
                if isinstance(own, Policy):
                    own.check_env(env)
                    dates = prices.dates[first], prices.dates[stop - 1]
                    TradedDates(dates).check_evaluation(own.notes)
                    _warn_if_forgotten(own.options, options)
            stages = [account.Stage(*w, _acting(own, w[0], env)) for w, own in pairs]
            ledgers["policy"] = account.trade_stages(env, stages, seed)
    if ledgers and (rejected := ledgers["policy"].rejected):
        warnings.warn(
            f"{rejected:,} of the policy's orders were rejected, for a weight beyond "
            f"±{REJECTED_ABOVE:g}. A weight is a share of NAV: 25% is 0.25",
            stacklevel=2,
        )
    ledgers |= trade_baselines(prices, window, options, env, seed)

    quotes: Any = prices.open if options.get("fill") == "next_open" else prices.close
    bars = slice(start, end)
    market = Market(prices.dates[bars], prices.symbols, quotes[bars], prices.tradable[bars])
    return Report(market, ledgers, against, trials, notes)


def _warn_of_odd_prices(prices: Prices) -> None:
    """Warn, once for each panel, of implausible prices. If it has notes, the loader has warned."""
    if prices.notes or prices in _EXAMINED:
        return
    _EXAMINED.add(prices)
    close, tradable = prices.close, prices.tradable
    own = close if tradable.all() else np.where(tradable, close, np.nan)
    for doubt in odd_prices(prices.dates, own, prices.symbols):
        warnings.warn(doubt, stacklevel=3)


def _warn_if_forgotten(trained: Mapping[str, Any], options: Mapping[str, Any]) -> None:
    if forgotten := [name for name in _MARKET_OPTIONS if name in trained and name not in options]:
        named = ", ".join(f"{name}={trained[name]!r:.80}" for name in forgotten)
        advice = "this backtest has the default instead; pass the option to choose"
        warnings.warn(f"the policy was trained with {named}, and {advice}", stacklevel=3)


def _pairs(policy: Any, window: Any, days: int) -> list[tuple[Window, Any]]:
    wanted = (
        "policy must be callable, a table or dict of weights, or a list of (window, policy) pairs"
    )
    if policy is None or callable(policy) or is_table(policy):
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


def _acting(policy: Any, start: int, env: BatchEnv) -> Callable[[np.ndarray, int], Any]:
    """`policy` as a function of the observations and the bar, called as `collect` would call it."""
    player = Player(policy) if isinstance(policy, Policy) and policy.state_size else policy
    call, shape = policy_caller(player), env.single_action_space.shape
    first = np.array([[False], [True]])

    def act(observations: np.ndarray, bar: int) -> Any:
        answer = call(observations, first, 1 if bar == start else 0)
        if type(answer) is not np.ndarray:
            if isinstance(answer, tuple) and len(answer) == 2 and isinstance(answer[1], Mapping):
                answer = answer[0]
            unmasked("the policy's actions", answer)
            answer = as_array(env.task.actions_by_label(answer))
        return answer[None] if answer.shape == shape else answer

    return act
