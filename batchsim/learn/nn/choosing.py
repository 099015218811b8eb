"""Which network an env gets."""

from collections.abc import Callable
from typing import Any

from batchsim.engine.env import BatchEnv
from batchsim.engine.items import PLAIN, Items
from batchsim.learn.nn.inputs import Inputs
from batchsim.learn.nn.spaces import Spaces


def inputs_for(env: Any, network: str | None) -> tuple[Inputs, Callable[..., Any] | None]:
    """The network's inputs, and any `Items.rewards`. None asks for the task's own, if any."""
    spaces, inner = Spaces.of(env), getattr(env, "unwrapped", env)
    items = None if network == PLAIN else _like_items(inner)
    if network not in (None, PLAIN) and (items is None or network != items.name):
        names = f"{PLAIN!r}" + ("" if items is None else f" or {items.name!r}")
        raise ValueError(f"network must be {names} for this env, not {network!r}")
    if items is None:
        return Inputs.whole(spaces), None
    if not spaces.matches(Spaces.of(inner)) or inner.signature["rescale_action"] is not None:
        if network is None:
            return Inputs.whole(spaces), None
        raise ValueError(
            f"network={network!r} needs the task's own observations and actions, "
            "which a wrapper or rescale_action has changed"
        )
    if items.rewards and inner.agents and inner.agents.take_turns:
        raise ValueError("Items.rewards cannot be used where agents take turns")
    return Inputs.of_items(spaces, items, inner.frame_stack), items.rewards


def _like_items(env: Any) -> Items | None:
    hook = env.task.like_items if isinstance(env, BatchEnv) else None
    items = hook() if callable(hook) else None
    if not isinstance(items, Items | None):
        raise TypeError(f"like_items must return batchsim.Items or None, not {items!r:.80}")
    return items
