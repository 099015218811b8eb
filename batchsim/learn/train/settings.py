"""The settings that every run has. An algorithm adds its own in a subclass."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, ClassVar, TypeVar

from batchsim.learn.policy.network import hidden_sizes
from batchsim.support import checks
from batchsim.support.checks import flag

SEED_BITS = 128
OPPONENTS = ("random", "self")

_T = TypeVar("_T")
Check = Callable[[str, Any], Any]
"""From a setting's name and its given value to the value to keep. It raises for a wrong one."""


def checked_by(check: Check, *, default: _T) -> _T:
    """Declare a setting."""
    return field(default=default, metadata={"check": check})


def integer(low: int, high: int = 2**62) -> Check:
    return partial(checks.integer, low=low, high=high)


def real(low: float, high: float = math.inf) -> Check:
    return partial(checks.real, low=low, high=high)


def above_zero(name: str, value: object) -> float:
    if (number := checks.real(name, value, 0)) == 0:
        raise ValueError(f"{name} must be above 0")
    return number


def _network(name: str, value: object) -> str | None:
    """Which names there are depends on the task, so only the type is checked here."""
    if not isinstance(value, str | None):
        raise TypeError(f"{name} must be a name, such as 'mlp', not {value!r}")
    return value


def _opponent(name: str, value: object) -> object:
    if not (isinstance(value, str) or callable(value)):
        raise TypeError(f'{name} must be "random", "self" or a policy, not {value!r:.60}')
    return value if callable(value) else checks.choice(name, value, OPPONENTS)


@dataclass(frozen=True)
class RunSettings:
    """docs/learning.md explains each."""

    num_envs: int = checked_by(integer(1), default=64)
    rollout_steps: int = checked_by(integer(1), default=32)
    minibatch_size: int = checked_by(integer(1), default=256)
    hidden: tuple[int, ...] = checked_by(lambda _, value: hidden_sizes(value), default=(64, 64))
    network: str | None = checked_by(_network, default=None)
    learning_rate: float = checked_by(real(0), default=3e-3)
    decay_steps: int = checked_by(integer(1), default=1_000_000)
    noise_steps: int = checked_by(integer(1), default=1)
    eval_episodes: int = checked_by(integer(2, 1_000_000), default=128)
    eval_every: int = checked_by(integer(0), default=0)
    eval_opponent: object = checked_by(_opponent, default="random")
    validation: bool = checked_by(flag, default=True)

    of_network: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """The defaults that differ for a kind of network."""

    def __post_init__(self) -> None:
        for each in fields(self):
            value = each.metadata["check"](each.name, getattr(self, each.name))
            object.__setattr__(self, each.name, value)

    @classmethod
    def names(cls) -> list[str]:
        return [each.name for each in fields(cls)]


def checked_seed(seed: object) -> int:
    return checks.integer("seed", seed, 0, 2**SEED_BITS - 1)
