"""PPO's settings."""

from dataclasses import dataclass, fields
from typing import Any

from batchsim.learn.nn.policy import hidden_sizes
from batchsim.support import checks

_RANGES = {"epochs": (1, 1000), "eval_episodes": (2, 1_000_000), "eval_every": (0, 2**62)}


@dataclass(frozen=True)
class Settings:
    """The defaults favour learning an unknown task over speed. docs/learning.md explains each."""

    num_envs: int = 64
    rollout_steps: int = 32
    epochs: int = 4
    minibatch_size: int = 256
    hidden: tuple[int, ...] = (64, 64)
    network: str | None = None
    learning_rate: float = 3e-3
    decay_steps: int = 200_000
    gamma: float = 0.99
    lam: float = 0.95
    clip_range: float = 0.2
    value_coef: float = 0.5
    entropy_coef: float = 0.01
    max_grad_norm: float = 0.5
    action_noise: float = 1.0
    noise_steps: int = 1
    normalize_observations: bool = True
    normalize_rewards: bool = True
    eval_episodes: int = 128
    eval_every: int = 0
    eval_opponent: str = "random"
    validation: bool = True

    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, _checked(field.name, getattr(self, field.name)))


def _checked(name: str, value: Any) -> Any:
    default = getattr(Settings, name)
    if name == "hidden":
        return hidden_sizes(value)
    if name == "eval_opponent":
        return checks.choice(name, value, ("random", "self"))
    if name == "network":  # Which names there are depends on the task.
        if not isinstance(value, str | None):
            raise TypeError(f"network must be a name, such as 'mlp', not {value!r}")
        return value
    if isinstance(default, bool):
        return checks.flag(name, value)
    if isinstance(default, int):
        return checks.integer(name, value, *_RANGES.get(name, (1, 2**62)))
    if name in ("gamma", "lam"):
        return checks.real(name, value, 0, 1)
    if checks.real(name, value, 0) == 0 and name in ("clip_range", "max_grad_norm", "action_noise"):
        raise ValueError(f"{name} must be above 0")
    return float(value)


NAMES = tuple(field.name for field in fields(Settings))

SEED_BITS = 128


def checked_seed(seed: object) -> int:
    return checks.integer("seed", seed, 0, 2**SEED_BITS - 1)
