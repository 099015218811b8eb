"""What one account did, bar by bar."""

from dataclasses import dataclass, fields

import numpy as np


@dataclass(frozen=True, eq=False)
class Ledger:
    """A row for each bar until the last, or until ruin. Money is in units of the starting cash."""

    nav: np.ndarray  # (bars,), at each close
    dividends: np.ndarray  # (bars,), negative where a short position paid them
    financing: np.ndarray  # (bars,)
    rejected: np.ndarray  # (bars,), the number of weights too large to be ordered
    shares: np.ndarray  # (bars, symbols), bought; negative where sold
    price: np.ndarray  # (bars, symbols), of each fill, slippage included
    fee: np.ndarray  # (bars, symbols)
    slippage: np.ndarray  # (bars, symbols), lost by not filling at the quoted price

    @classmethod
    def blank(cls, bars: int, symbols: int) -> "Ledger":
        return cls(*np.zeros((4, bars)), *np.zeros((4, bars, symbols)))

    def head(self, bars: int) -> "Ledger":
        return Ledger(*(getattr(self, field.name)[:bars] for field in fields(self)))
