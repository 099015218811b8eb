"""What a new run must share with the policy that it starts from."""

import hashlib
from collections.abc import Mapping
from typing import Any

from batchsim.learn.nn.spaces import Spaces
from batchsim.learn.policy import Policy
from batchsim.learn.train.settings import RunSettings


def checked_policy(value: object) -> Policy:
    if not isinstance(value, Policy):
        raise TypeError(
            "start_from must be a trained policy, its file, a checkpoint or a run, not "
            f"{type(value).__name__}"
        )
    return value


def digest_of(policy: Policy) -> str:
    """Equal for policies that have learnt the same."""
    return hashlib.sha256(policy.weights.tobytes() + policy.scaling.tobytes()).hexdigest()[:16]


def settings_of(policy: Policy, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that its weights fix. The caller must not have `chosen` others."""
    fixed: dict[str, Any] = {"hidden": policy.hidden, "network": policy.network}
    wanted = RunSettings(**{name: chosen.get(name, own) for name, own in fixed.items()})
    for name, own in fixed.items():
        if (given := getattr(wanted, name)) not in (None, own):
            raise ValueError(
                f"{name} is {given!r}, and the policy to start from has {name}={own!r}: "
                f"leave {name} out"
            )
    return fixed


def check_env(policy: Policy, env: Any) -> None:
    """Its task and options may be any others, but it needs the wrappers that it learnt through."""
    if not policy.spaces.matches(spaces := Spaces.of(env)):
        raise ValueError(
            f"the policy to start from was trained on {policy.spaces}; the env has {spaces}"
        )
    if policy.wrappers:
        if policy.wrapping and policy.wrapping.lacks_statistics(env):
            policy.restore_statistics(env)
        policy.ignoring("signature").check_env(env)


def check_inputs(policy: Policy, new: Policy) -> None:
    if not policy.inputs.matches(new.inputs):
        raise ValueError(
            "the task describes its items otherwise than for the policy to start from: give the "
            "options that it had"
        )
