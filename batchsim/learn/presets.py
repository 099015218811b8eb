"""The built-in tasks' PPO settings.

They are tuned for the time to reach each task's usual target, so networks and batches are small.
"""

from typing import Any

PRESETS: dict[str | None, dict[str, Any]] = {}

TOTAL_STEPS: dict[str | None, int] = {None: 1_000_000}
