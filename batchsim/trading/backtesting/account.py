"""Trading accounts once through a window, by the rules that training uses."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from batchsim.engine.env import BatchEnv
from batchsim.support.checks import known_names
from batchsim.tasks import make
from batchsim.trading import journal
from batchsim.trading.backtesting.ledger import Ledger
from batchsim.trading.costs import LANE_OPTIONS, Costs
from batchsim.trading.journal import Journalled, OrderSchedule
from batchsim.trading.lane import RATES
from batchsim.trading.prices.panel import Prices, Window
from batchsim.trading.task import Trading

_OF_TASK = inspect.signature(Trading).parameters.keys()
_OF_MAKE = [
    name
    for name, parameter in inspect.signature(make).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY
]
# These describe the market. All other options belong to the policy.
_MARKET = ("costs", "fill", "delay", "exec_seed", "compiled", *vars(Costs()), *RATES)


class Stage(NamedTuple):
    start: int
    end: int
    act: Callable[[np.ndarray, int], Any]  # (observations, bar) to actions, for one lane


def market_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in _MARKET if name in options}


def accounts(
    prices: Prices,
    window: Window,
    plan: OrderSchedule,
    options: Mapping[str, Any],
    keeps_fills: bool = True,
) -> BatchEnv:
    """A lane for each account of `plan`."""
    known_names("option", options, [*_OF_TASK, *_OF_MAKE, *LANE_OPTIONS])
    own = {name: value for name, value in options.items() if name in _OF_TASK}
    task = Journalled(plan, keeps_fills, **own | {"prices": prices, "window": window})
    others = {name: value for name, value in options.items() if name not in own}
    others |= {"autoreset_mode": "disabled", "num_threads": 1}
    return make(task, len(plan.rows), **others)


def costs_in(env: BatchEnv) -> Costs:
    """The env's costs: its `costs` profile, changed by any option such as `fee_bps`."""
    return Costs(**{name: env.get_attr(name)[0] for name in vars(Costs())})


def asking(windows: Sequence[Window]) -> OrderSchedule:
    """The schedule of one account that asks a policy in these windows, and holds between them."""
    first = windows[0][0]
    rows = np.full((1, windows[-1][1] - first), journal.LAPSE)
    for start, end in windows:
        rows[0, start - first : end - first] = journal.ASK
    return OrderSchedule(rows)


def trade_stages(env: BatchEnv, stages: Sequence[Stage], seed: int) -> Ledger:
    """Let each stage's policy trade its window. `env` has the schedule that `asking` gives."""
    observations, step, reached = env.reset(seed=seed)[0], env.step, stages[0].start
    unused = _unused_actions(env)
    for start, end, act in stages:
        for bar in range(reached, end):
            observations, _, ruined, _, _ = step(act(observations, bar) if bar >= start else unused)
            if ruined[0]:
                return _ledgers(env)[0]
        reached = end
    return _ledgers(env)[0]


def trade_plan(env: BatchEnv, seed: int) -> list[Ledger]:
    """Trade the env's whole schedule, which takes one step. All accounts get the same noise."""
    env.reset(seed=[seed] * env.num_envs)
    env.step(_unused_actions(env))
    return _ledgers(env)


def _unused_actions(env: BatchEnv) -> np.ndarray:
    space: Any = env.single_action_space
    return np.zeros((env.num_envs, *space.shape), space.dtype)


def _ledgers(env: BatchEnv) -> list[Ledger]:
    fields = map(env.get_attr, ("journal", "bars_written", "rejected"))
    return [
        Ledger(
            **dict(zip(journal.COLUMNS, np.ascontiguousarray(rows[:bars].T), strict=True)),
            rejected=int(rejected),
            fills=partial(_fills, env, bars) if env.task.state.all_fills.size else None,
        )
        for rows, bars, rejected in zip(*fields, strict=True)
    ]


def _fills(env: BatchEnv, bars: int) -> tuple[np.ndarray, ...]:
    """The shares, price and fee of each fill. They are large, so they are read only on demand."""
    shares, price = env.get_attr("all_fills")[0, :bars].swapaxes(0, 1)
    return shares, price, np.abs(shares * price) * (costs_in(env).fee_bps * 1e-4)
