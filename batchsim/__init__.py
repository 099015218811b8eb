"""Thousands of reinforcement-learning environments, stepped at once on a CPU."""

import importlib
from typing import TYPE_CHECKING, Any

from batchsim._version import __version__
from batchsim.compiler.frontend import versions as _versions  # noqa: F401  It refuses other Pythons.
from batchsim.interop.registration import register as _register

if TYPE_CHECKING:
    from batchsim import trading
    from batchsim.checking import check_task
    from batchsim.engine.env import BatchEnv
    from batchsim.engine.items import Items
    from batchsim.engine.protocol import BatchStep, BatchSteppable
    from batchsim.engine.storage.fields import Uniform
    from batchsim.engine.storage.seeds import derive_seeds
    from batchsim.engine.storage.snapshots import Snapshot, load_snapshot
    from batchsim.engine.task import Agents, Task, Validation
    from batchsim.interop.pettingzoo import to_pettingzoo
    from batchsim.interop.python_envs import from_gymnasium
    from batchsim.interop.sb3 import to_sb3
    from batchsim.learn import collect, evaluate, gae, load_policy, sweep, train_ppo
    from batchsim.tasks import make
    from batchsim.trading.backtesting import backtest
    from batchsim.trading.costs import Costs
    from batchsim.trading.markets import LaneConfig
    from batchsim.trading.prices.loading import load_prices
    from batchsim.trading.prices.lookahead import check_lookahead
    from batchsim.trading.prices.panel import Prices

__all__ = [
    "Agents",
    "BatchEnv",
    "BatchStep",
    "BatchSteppable",
    "Costs",
    "Items",
    "LaneConfig",
    "Prices",
    "Snapshot",
    "Task",
    "Uniform",
    "Validation",
    "__version__",
    "backtest",
    "check_lookahead",
    "check_task",
    "collect",
    "derive_seeds",
    "evaluate",
    "from_gymnasium",
    "gae",
    "load_policy",
    "load_prices",
    "load_snapshot",
    "make",
    "sweep",
    "to_pettingzoo",
    "to_sb3",
    "trading",
    "train_ppo",
]

# Where each name lives. Modules load on first use, so that a plain import stays quick.
_MODULES = {
    "make": "tasks",
    "BatchEnv": "engine.env",
    "BatchStep": "engine.protocol",
    "BatchSteppable": "engine.protocol",
    "derive_seeds": "engine.storage.seeds",
    "Agents": "engine.task",
    "Items": "engine.items",
    "Task": "engine.task",
    "Validation": "engine.task",
    "Uniform": "engine.storage.fields",
    "Snapshot": "engine.storage.snapshots",
    "load_snapshot": "engine.storage.snapshots",
    "check_task": "checking",
    "collect": "learn",
    "gae": "learn",
    "train_ppo": "learn",
    "sweep": "learn",
    "evaluate": "learn",
    "load_policy": "learn",
    "from_gymnasium": "interop.python_envs",
    "to_pettingzoo": "interop.pettingzoo",
    "to_sb3": "interop.sb3",
    "Costs": "trading.costs",
    "LaneConfig": "trading.markets",
    "Prices": "trading.prices.panel",
    "load_prices": "trading.prices.loading",
    "check_lookahead": "trading.prices.lookahead",
    "backtest": "trading.backtesting",
}

_register()


def __getattr__(name: str) -> Any:
    if name == "trading":
        return importlib.import_module("batchsim.trading")
    if name not in _MODULES:
        raise AttributeError(f"module 'batchsim' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"batchsim.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
