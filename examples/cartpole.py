"""CartPole as a task of one's own. Try: batchsim bench examples/cartpole.py:CartPole"""

import math

import numpy as np
from gymnasium.spaces import Box, Discrete

import batchsim


class CartPole(batchsim.Task):
    observation_space = Box(-np.inf, np.inf, (4,))
    action_space = Discrete(2)
    max_episode_steps = 500

    class State:
        x: float
        x_dot: float
        theta: float
        theta_dot: float

    class Params:
        gravity: float = 9.8
        cart_mass: float = 1.0
        pole_mass: float = 0.1
        half_length: float = 0.5

    def reset(state, rng):
        state.x = rng.uniform(-0.05, 0.05)
        state.x_dot = rng.uniform(-0.05, 0.05)
        state.theta = rng.uniform(-0.05, 0.05)
        state.theta_dot = rng.uniform(-0.05, 0.05)

    def step(state, params, action):
        mass, moment = params.cart_mass + params.pole_mass, params.pole_mass * params.half_length
        sin, cos = math.sin(state.theta), math.cos(state.theta)
        force = 10.0 if action == 1 else -10.0
        shove = (force + moment * state.theta_dot**2 * sin) / mass
        inertia = params.half_length * (4 / 3 - params.pole_mass * cos**2 / mass)
        theta_acc = (params.gravity * sin - cos * shove) / inertia
        state.x += 0.02 * state.x_dot
        state.x_dot += 0.02 * (shove - moment * theta_acc * cos / mass)
        state.theta += 0.02 * state.theta_dot
        state.theta_dot += 0.02 * theta_acc
        return 1.0, abs(state.x) > 2.4 or abs(state.theta) > math.radians(12)

    def observe(state):
        return state.x, state.x_dot, state.theta, state.theta_dot
