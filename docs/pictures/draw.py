"""Draws the pictures of docs/builtin.md again, beside this file."""

from pathlib import Path

import numpy as np
from PIL import Image

import batchsim

# Each task, and how many random steps it takes first.
SHOWN = {
    "CartPole-v1": 12,
    "Pendulum-v1": 0,
    "Acrobot-v1": 90,
    "MountainCar-v0": 0,
    "Trading-v0": 120,
    "FrozenLake-v1": 2,
    "Taxi-v4": 0,
    "MiniGrid-Empty-8x8-v0": 20,
    "MiniGrid-DoorKey-8x8-v0": 0,
    "MiniGrid-FourRooms-v0": 0,
    "MiniGrid-LavaCrossingS9N2-v0": 0,
    "ConnectFour-v3": 15,
    "SimpleSpread-v4": 0,
}

for task, steps in SHOWN.items():
    env = batchsim.make(task, compiled=False)
    env.reset(seed=3)
    env.action_space.seed(3)
    for _ in range(steps):
        env.step(env.action_space.sample())
    picture = Image.fromarray(np.asarray(env.render()[0])).reduce(2).quantize(64)
    picture.save(Path(__file__).with_name(f"{task}.png"), optimize=True)
