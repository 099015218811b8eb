"""What trading costs."""

import math
from dataclasses import dataclass

from batchsim.support.checks import choice, known_names, real


@dataclass(frozen=True)
class Costs:
    """In basis points, but for `max_participation`: the largest order, as a share of NAV.

    The defaults are the profile "typical". None, like infinity, leaves orders unlimited.
    """

    fee_bps: float = 2.0
    slippage_bps: float = 3.0
    impact_bps: float = 50.0
    financing_bps: float = 5.0
    max_participation: float | None = math.inf

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            unlimited = name == "max_participation" and (value is None or value == math.inf)
            object.__setattr__(self, name, math.inf if unlimited else real(name, value, 0.0))


PROFILES = {
    "none": Costs(0, 0, 0, 0),
    "typical": Costs(),
    "worst_case": Costs(10, 15, 150, 20, 0.1),
}
LANE_OPTIONS = (*vars(Costs()), "band")
"""The options of `make` that may have a value for each lane."""


def costs_of(costs: object) -> Costs:
    """From a profile's name, a Costs, or its fields as a saved policy holds them."""
    if isinstance(costs, dict):
        known_names("cost", costs, vars(Costs()))
        return Costs(**costs)
    return costs if isinstance(costs, Costs) else PROFILES[choice("costs", costs, PROFILES)]
