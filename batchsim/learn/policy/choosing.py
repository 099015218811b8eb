"""Which network an env gets."""

from dataclasses import replace
from typing import Any

from batchsim.engine.env import BatchEnv
from batchsim.engine.items import NETWORKS, PLAIN, Items
from batchsim.learn.nn.encoder.plan import plan_for
from batchsim.learn.nn.inputs import Inputs
from batchsim.learn.nn.spaces import Spaces
from batchsim.learn.policy.network import PolicyNetwork
from batchsim.support.checks import choice


def inputs_for(
    env: Any, network: str | None, hidden: tuple[int, ...], earlier: PolicyNetwork | None = None
) -> tuple[Inputs, Items | None]:
    """The network's inputs, and the items that it is shared by.

    A run that goes on from an `earlier` policy reads observations, and draws actions, as that did.
    """
    spaces, items = Spaces.of(env), items_for(env, network)
    goes_on = earlier if earlier is not None and earlier.spaces.matches(spaces) else None
    if goes_on:
        spaces = replace(spaces, rounded=goes_on.spaces.rounded)
    if items is not None:
        return Inputs.of_items(spaces, items, getattr(env, "unwrapped", env).frame_stack), items
    plan = goes_on.inputs.encoder if goes_on else plan_for(spaces.observation, network, hidden)
    return Inputs.whole(spaces, plan), None


def items_for(env: Any, network: str | None) -> Items | None:
    """The items that share `network`, if any. A `network` of None is any of the task's own."""
    inner = getattr(env, "unwrapped", env)
    items = None if network == PLAIN else _like_items(inner)
    if network is not None and (items is None or network != items.name):
        choice("network", network, (*NETWORKS, *([items.name] if items else [])))
        return None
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
