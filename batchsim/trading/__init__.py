"""Trading-v0, and all that batchsim knows of markets.

`task` turns its options into fields, and `lane` has its rules. prices/ loads and checks real
prices, `scenarios` makes synthetic ones, and backtesting/ reports how a policy would have done.
"""

from batchsim.trading.costs import Costs
from batchsim.trading.markets import LaneConfig
from batchsim.trading.prices.panel import Prices
from batchsim.trading.scenarios import scenario

__all__ = ["Costs", "LaneConfig", "Prices", "scenario"]
