"""A dog drives a flock of sheep into a pen."""

import numpy as np
from gymnasium.spaces import Box, Dict

import batchsim

SHEEP, NEAREST, FIELD = 8, 3, 5.0
PEN = np.array([3.0, 3.0])
CONFIG = {"cohesion": 0.3, "alignment": 0.2, "separation": 0.5, "fear": 2.0, "top_speed": 1.2}


def unit(vectors):
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-8)


def flocking(position, velocity):
    offsets = position[:, None, :] - position[None, :, :]
    distances = np.sqrt((offsets**2).sum(axis=2))
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, axis=1)[:, :NEAREST]
    crowding = np.where(distances < 0.8, 1 / distances, 0.0)
    return (
        CONFIG["cohesion"] * (position[nearest].mean(axis=1) - position)
        + CONFIG["alignment"] * (velocity[nearest].mean(axis=1) - velocity)
        + CONFIG["separation"] * np.einsum("ij,ijk->ik", crowding, unit(offsets))
    )


class Herding(batchsim.Task):
    observation_space = Dict(
        {"dog": Box(-FIELD, FIELD, (2,)), "sheep": Box(-np.inf, np.inf, (SHEEP, 4))}
    )
    action_space = Box(-1, 1, (2,))
    max_episode_steps = 80

    class State:
        dog = np.array([-4.0, -4.0])
        position = np.zeros((SHEEP, 2))
        velocity = np.zeros((SHEEP, 2))

    class Params:
        dt: float = 0.1
        noise: float = 0.05

    class Info:
        penned: int

    def reset(state, rng):
        state.position = rng.uniform(-3, 3, (SHEEP, 2))

    def step(state, params, action, rng, info):
        state.dog = np.clip(state.dog + 2 * params.dt * action, -FIELD, FIELD)
        away = state.position - state.dog
        scared = np.hypot(*away.T) < 2.5

        force = flocking(state.position, state.velocity)
        force[scared] += CONFIG["fear"] * unit(away[scared])
        force += params.noise * rng.standard_normal(force.shape)

        velocity = state.velocity + params.dt * force
        speed = np.linalg.norm(velocity, axis=1)
        too_fast = speed > CONFIG["top_speed"]
        velocity[too_fast] *= (CONFIG["top_speed"] / speed[too_fast])[:, np.newaxis]
        state.position += params.dt * velocity
        velocity[np.abs(state.position) > FIELD] *= -1
        np.clip(state.position, -FIELD, FIELD, out=state.position)
        state.velocity = velocity

        to_pen = np.linalg.norm(state.position - PEN, axis=1)
        info.penned = np.sum(to_pen < 1.5)
        return -np.mean(to_pen) - 0.1 * state.position.std(axis=0).sum(), info.penned == SHEEP

    def observe(state):
        relative = state.position - state.dog
        order = np.argsort(np.linalg.norm(relative, axis=1))
        return {"dog": state.dog, "sheep": np.column_stack([relative, state.velocity])[order]}
