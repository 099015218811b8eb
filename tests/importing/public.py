"""Envs from public packages, under the names that `make` and `batchsim bench` take."""

from typing import NamedTuple

import gymnasium
import numpy as np
from gymnasium import wrappers


class Public(NamedTuple):
    package: str
    """As it is imported."""
    name: str


def _by_id(package, name):
    return Public(package, f"{package}:{name}")


def _built(package, function):
    return Public(package, f"{__file__}:{function.__name__}")


def pendulum_in_five_wrappers():
    env = gymnasium.make("Pendulum-v1")
    env = wrappers.RescaleAction(env, -1.0, 1.0)
    env = wrappers.ClipAction(env)
    env = wrappers.TimeAwareObservation(env)
    env = wrappers.TransformReward(env, lambda reward: reward / 10)
    return wrappers.FrameStackObservation(env, stack_size=3)


def flat_blackjack():
    return wrappers.FlattenObservation(gymnasium.make("Blackjack-v1", natural=True))


def _minatar(game):
    from minatar.gym import BaseEnv

    return BaseEnv(game)


def breakout():
    return _minatar("breakout")


def asterix():
    return _minatar("asterix")


def seaquest():
    return _minatar("seaquest")


def _without_mission(name):
    from minigrid.wrappers import ImgObsWrapper

    return ImgObsWrapper(gymnasium.make(name))


def key_corridor():
    return _without_mission("MiniGrid-KeyCorridorS3R2-v0")


def dynamic_obstacles():
    return _without_mission("MiniGrid-Dynamic-Obstacles-8x8-v0")


def _with_one_reward(name):
    import mo_gymnasium

    env = mo_gymnasium.make(name)
    return mo_gymnasium.wrappers.LinearReward(env, np.ones(env.unwrapped.reward_dim))


def deep_sea_treasure():
    return _with_one_reward("deep-sea-treasure-v0")


def four_room():
    return _with_one_reward("four-room-v0")


def stocks():
    return gymnasium.make("gym_anytrading:stocks-v0", frame_bound=(30, 180))


_GYMNASIUMS = "CartPole-v1 Pendulum-v1 Acrobot-v1 MountainCar-v0 MountainCarContinuous-v0"
_GYMNASIUMS += " Blackjack-v1 FrozenLake-v1 Taxi-v4 CliffWalking-v1"

PUBLIC = {
    **{name: _by_id("gymnasium", name) for name in _GYMNASIUMS.split()},
    "Pendulum in five wrappers": _built("gymnasium", pendulum_in_five_wrappers),
    "Blackjack, flattened": _built("gymnasium", flat_blackjack),
    "Breakout": _built("minatar", breakout),
    "Asterix": _built("minatar", asterix),
    "Seaquest": _built("minatar", seaquest),
    "RepeatPreviousEasy": _by_id("popgym", "popgym-RepeatPreviousEasy-v0"),
    "MineSweeperEasy": _by_id("popgym", "popgym-MineSweeperEasy-v0"),
    "KeyCorridorS3R2": _built("minigrid", key_corridor),
    "Dynamic-Obstacles-8x8": _built("minigrid", dynamic_obstacles),
    "deep-sea-treasure": _built("mo_gymnasium", deep_sea_treasure),
    "four-room": _built("mo_gymnasium", four_room),
    "stocks": _built("gym_anytrading", stocks),
    "2048": _by_id("gymnasium_2048", "gymnasium_2048/TwentyFortyEight-v0"),
    "Newsvendor": _by_id("or_gymnasium", "Newsvendor-v0"),
    "InvManagement-v1": _by_id("or_gymnasium", "InvManagement-v1"),
    "Snake": _by_id("gymnasium_snake_game", "Snake-v1"),
    "BitFlipping": Public("stable_baselines3", "stable_baselines3.common.envs:BitFlippingEnv"),
    "SimpleMultiObs": Public(
        "stable_baselines3", "stable_baselines3.common.envs:SimpleMultiObsEnv"
    ),
    "MultiBuffalo": _by_id("buffalo_gym", "MultiBuffalo-v0"),
    "MarsLander": _by_id("gymnasium_mars_lander", "gymnasium_mars_lander/MarsLander-v1"),
    "Drone": _by_id("envpack", "envpack/Drone-v0"),
    "WoundMacrophage": _by_id("woundsim", "woundsim/WoundMacrophage-v0"),
}
