"""Which network an env gets."""

from dataclasses import replace
from typing import Any

from batchsim.engine.env import BatchEnv
from batchsim.engine.items import PLAIN, Items
from batchsim.learn.nn.inputs import Inputs
from batchsim.learn.nn.spaces import Spaces


def inputs_for(
    env: Any, network: str | None, earlier: Spaces | None = None
) -> tuple[Inputs, Items | None]:
    """The network's inputs, and the items that it is shared by.

    A resumed run goes on drawing each entry of an action as its `earlier` policy did.
    """
    spaces, items = Spaces.of(env), items_for(env, network)
    if earlier is not None and earlier.matches(spaces):
        spaces = replace(spaces, rounded=earlier.rounded)
    if items is None:
        return Inputs.whole(spaces), None
    return Inputs.of_items(spaces, items, getattr(env, "unwrapped", env).frame_stack), items


def items_for(env: Any, network: str | None) -> Items | None:
    """The items that share `network`, if any. A `network` of None is the task's own, or "mlp"."""
    inner = getattr(env, "unwrapped", env)
    items = None if network == PLAIN else _like_items(inner)
    if network not in (None, PLAIN) and (items is None or network != items.name):
        names = f"{PLAIN!r}" + ("" if items is None else f" or {items.name!r}")
        raise ValueError(f"network must be {names} for this env, not {network!r}")
    if items is None:
        return None
    is_changed = not Spaces.of(env).matches(Spaces.of(inner))
    if is_changed or inner.signature["rescale_action"] is not None:
        if network is None:
            return None
        raise ValueError(
            f"network={network!r} needs the task's own observations and actions, "
            "which a wrapper or rescale_action has changed"
        )
    if items.rewards and inner.agents and inner.agents.take_turns:
        raise ValueError("Items.rewards cannot be used where agents take turns")
    return items


def _like_items(env: Any) -> Items | None:
    items = env.task.like_items() if isinstance(env, BatchEnv) else None
    if not isinstance(items, Items | None):
        raise TypeError(f"like_items must return batchsim.Items or None, not {items!r:.80}")
    return items
