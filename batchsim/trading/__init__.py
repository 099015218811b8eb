"""The trading task, its costs and its scenarios."""

from batchsim.trading.costs import Costs
from batchsim.trading.markets import LaneConfig
from batchsim.trading.prices.panel import Prices
from batchsim.trading.scenarios import scenario

__all__ = ["Costs", "LaneConfig", "Prices", "scenario"]
