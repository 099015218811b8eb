"""Checks that the built-in tasks share."""

from collections.abc import Mapping

import numpy as np


def check_range(values: Mapping[str, np.ndarray], low: float, high: float, *names: str) -> None:
    """For `validate`: every number of these fields lies from `low` to `high`."""
    for name in names:
        if len(bad := np.argwhere((values[name] < low) | (values[name] > high))):
            value = values[name][tuple(bad[0])]
            raise ValueError(f"lane {bad[0, 0]}: {name} must be from {low} to {high}, not {value}")
