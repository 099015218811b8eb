"""What one account did, bar by bar."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Ledger(NamedTuple):
    """A row for each bar until the last, or until ruin. Money is in units of the starting cash."""

    nav: np.ndarray  # (bars,), at each close
    dividends: np.ndarray  # (bars,), negative where a short position paid them
    interest: np.ndarray  # (bars,), earned on cash
    financing: np.ndarray  # (bars,), paid for leverage and for borrowed shares
    traded: np.ndarray  # (bars,), the value bought and sold
    costs: np.ndarray  # (bars,), fees, and what was lost by not filling at the quoted price
    gross: np.ndarray  # (bars,), long plus short holdings at the close
    net: np.ndarray  # (bars,), long less short
    rejected: int  # The number of weights too large to be ordered.
    # Of the policy: gives the shares bought, their price and the fee, each (bars, symbols).
    fills: Callable[[], tuple[np.ndarray, ...]] | None
