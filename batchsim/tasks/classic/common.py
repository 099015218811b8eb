"""What the classic control tasks share."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

# Far inside the range in which an angle keeps its precision in float32.
_WIDEST_START = 1e4

# Presets are tuned for the time to reach a task's usual target, so networks and batches are small.
SMALL_PRESET: dict[str, Any] = {
    "rollout_steps": 64,
    "minibatch_size": 128,
    "hidden": (16, 16),
    "learning_rate": 6e-3,
    "decay_steps": 100_000,
}


def clip(value: Any, low: Any, high: Any) -> Any:
    return min(max(value, low), high)


def wrapped(angle: float) -> float:
    """The same direction, from -π to π."""
    turn = np.float64(type(angle)(math.tau))  # 2π as the angle's type rounds it, in float64.
    return angle - turn * np.rint(angle * (1 / turn))


def check_start(options: Mapping[str, Any]) -> None:
    """Check reset options that bound the first state: `low` and `high`, or half-widths."""
    for name, value in options.items():
        if abs(value) > _WIDEST_START:
            raise ValueError(f"the reset option {name} must lie within ±{_WIDEST_START:g}: {value}")
    if "low" in options and options["low"] > options["high"]:
        raise ValueError(f"the reset option low, {options['low']}, exceeds high, {options['high']}")


def check_positive(values: Mapping[str, np.ndarray], *names: str) -> None:
    for name in names:
        if (bad := np.flatnonzero(~(values[name] > 0))).size:
            raise ValueError(f"lane {bad[0]}: {name} must be positive, not {values[name][bad[0]]}")
