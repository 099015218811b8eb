"""The papers' tasks, from their own packages, with the steps allowed and the return to reach."""

from collections.abc import Callable
from typing import NamedTuple

import gymnasium
from gymnasium.wrappers import TimeLimit


class PaperTask(NamedTuple):
    package: str
    build: Callable[[], gymnasium.Env]
    """What batchsim compiles to train on, and what a policy is scored in."""
    steps: int
    goal: float
    settings: dict
    """All that `train_ppo` is told beyond its defaults."""


def _minatar(game, goal, limit=1000):
    """gymnax's variant of the game. The goal is the return that gymnax publishes for PPO."""

    def build():
        from minatar.gym import BaseEnv

        return TimeLimit(BaseEnv(game, use_minimal_action_set=True, sticky_action_prob=0.0), limit)

    return PaperTask("minatar", build, 10_000_000, goal, {})


def _popgym(name):
    def build():
        return gymnasium.make(f"popgym:popgym-{name}-v0", disable_env_checker=True)

    return PaperTask("popgym", build, 5_000_000, 0.9, {"network": "gru"})


PAPERS = {
    "Breakout": _minatar("breakout", 28),
    "Asterix": _minatar("asterix", 15),
    "Freeway": _minatar("freeway", 58, limit=2500),
    "SpaceInvaders": _minatar("space_invaders", 131),
    **{name: _popgym(name) for name in ("RepeatPreviousEasy", "PositionOnlyCartPoleEasy")},
}
