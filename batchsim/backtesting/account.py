"""Trading one account through a series of windows, on the lane that training uses."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from batchsim.backtesting.ledger import Ledger
from batchsim.engine.env import BatchEnv
from batchsim.prices.panel import Prices
from batchsim.tasks import make
from batchsim.trading.costs import Costs

# These describe the market. All other options belong to the policy.
_MARKET = ("costs", "fill", "delay", "exec_seed", "compiled", *vars(Costs()))


class Stage(NamedTuple):
    start: int
    end: int
    act: Callable[[np.ndarray, int], Any]  # (observations, bar) to actions, for one lane


def lane(prices: Prices, start: int, end: int, options: Mapping[str, Any]) -> BatchEnv:
    fixed: dict[str, Any] = {"prices": prices, "window": (start, end), "ledger": True}
    return make("Trading-v0", 1, autoreset_mode="disabled", **{**options, **fixed})


def rule_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options for a rule that gives plain weights, or NaN to hold, in the same market."""
    market = {name: options[name] for name in _MARKET if name in options}
    return market | {"nan_means_hold": True}


def trade(prices: Prices, stages: Sequence[Stage], options: Mapping[str, Any], seed: int) -> Ledger:
    """Stages are in order and do not overlap. Between two that do not touch, the account holds."""
    first = stages[0].start
    ledger = Ledger.blank(stages[-1].end - first, len(prices.symbols))
    quotes = prices.open if options.get("fill") == "next_open" else prices.close
    holdings: dict[str, np.ndarray] = {}
    for run, own_options in _runs(stages, options, len(prices.symbols)):
        env = lane(prices, run[0].start, run[-1].end, own_options)
        env.reset(seed=seed)
        for name, value in holdings.items():
            env.set_attr(name, value)
        observations = env.observations
        for start, end, act in run:
            for bar in range(start, end):
                observations, _, ruined, _, info = env.step(act(observations, bar))
                ledger.rejected[bar - first] = info["rejected"][0]
                _record(env, ledger, bar - first, quotes[bar])  # type: ignore[index]
                if ruined[0]:
                    return ledger.head(bar - first + 1)
        holdings = {name: env.get_attr(name) for name in ("cash", "shares", "nav")}
    return ledger


def _runs(
    stages: Sequence[Stage], options: Mapping[str, Any], symbols: int
) -> Iterator[tuple[list[Stage], Mapping[str, Any]]]:
    """Stages that touch share an episode, so that open orders and stacked frames carry over."""
    run = [stages[0]]
    for stage in stages[1:]:
        if stage.start > run[-1].end:
            yield run, options
            hold = Stage(run[-1].end, stage.start, lambda *_: np.full((1, symbols), np.nan))
            yield [hold], rule_options(options)
            run = []
        run.append(stage)
    yield run, options


def _record(env: BatchEnv, ledger: Ledger, row: int, quotes: np.ndarray) -> None:
    ledger.nav[row] = env.get_attr("nav")[0]
    ledger.dividends[row] = env.get_attr("dividends_received")[0]
    ledger.financing[row] = env.get_attr("financing_paid")[0]
    ledger.shares[row] = shares = env.get_attr("fill_shares")[0]
    ledger.price[row] = price = env.get_attr("fill_price")[0]
    ledger.fee[row] = env.get_attr("fill_fee")[0]
    ledger.slippage[row] = shares * (price - quotes)
