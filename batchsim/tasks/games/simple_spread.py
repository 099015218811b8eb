"""SimpleSpread-v4: agents cover as many landmarks between them, and try not to collide."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from batchsim.engine.task import Agents, Rng, Task
from batchsim.support.checks import flag, integer
from batchsim.tasks.games import pictures
from batchsim.tasks.ranges import check_range

DT, DAMPING, THRUST = 0.1, 0.25, 5.0
RADIUS, CAPTURE_RADIUS = 0.15, 0.1
CONTACT_FORCE, CONTACT_MARGIN = 100.0, 0.001
# Farther apart, two agents push each other by less than a float32 can show.
CONTACT_RANGE = 2 * RADIUS + 110 * CONTACT_MARGIN
MOST_AGENTS = 64


def length(vectors: np.ndarray) -> Any:
    return np.sqrt(np.sum(vectors * vectors, axis=-1))


def thrust(action: np.ndarray) -> np.ndarray:
    """Each agent stays, or pushes left, right, down or up; with a Box, some of each."""
    amounts = np.clip(action, 0, 1) if action.ndim == 2 else action[:, None] == np.arange(5)
    amounts = amounts.astype(np.float32)
    return (amounts[:, 2::2] - amounts[:, 1::2]).astype(np.float64) * THRUST


class SimpleSpread(Task):
    """Cover the landmarks together, without colliding.

    N: how many agents there are, and landmarks.
    max_cycles: the time limit.
    continuous_actions: five numbers from 0 to 1 for each agent, instead of one of five.
    """

    name = "SimpleSpread-v4"
    render_fps = 10
    ppo_preset: Mapping[str, Any] = {
        "total_steps": 1_500_000,
        "num_envs": 128,
        "rollout_steps": 25,
        "epochs": 2,
        "minibatch_size": 512,
        "decay_steps": 500_000,
        "gamma": 0.9,
        "lam": 0.8,
    }

    class State:
        positions = np.zeros((3, 2))
        velocities = np.zeros((3, 2))
        landmarks = np.zeros((3, 2))

    class Params:
        local_ratio: float = 0.5  # The weight of an agent's own collisions in its reward.
        terminate_on_success: bool = False

    def __init__(self, N: int = 3, max_cycles: int = 25, continuous_actions: bool = False) -> None:
        count = integer("N", N, 1, MOST_AGENTS)
        self.agents = Agents(count)
        self.observation_space = Box(-np.inf, np.inf, (6 * count,))
        continuous = flag("continuous_actions", continuous_actions)
        self.action_space = Box(0, 1, (5,)) if continuous else Discrete(5)
        self.max_episode_steps = integer("max_cycles", max_cycles)
        self.state.positions, self.state.velocities, self.state.landmarks = np.zeros((3, count, 2))

    @staticmethod
    def reset(state: State, rng: Rng) -> None:
        state.positions = rng.uniform(-1, 1, state.positions.shape)
        state.landmarks = rng.uniform(-1, 1, state.landmarks.shape)

    @staticmethod
    def step(state: State, params: Params, action: np.ndarray) -> tuple[np.ndarray, bool]:
        forces, count = thrust(action), len(action)
        for a in range(count):
            for b in range(a + 1, count):
                apart = state.positions[a] - state.positions[b]
                distance = length(apart)
                if distance < CONTACT_RANGE:
                    depth = np.logaddexp(0, (2 * RADIUS - distance) / CONTACT_MARGIN)
                    push = CONTACT_FORCE * apart / distance * (depth * CONTACT_MARGIN)
                    forces[a] += push
                    forces[b] -= push
        state.positions += state.velocities * DT
        state.velocities = state.velocities * (1 - DAMPING) + forces * DT

        nearest = length(state.landmarks[:, None] - state.positions).min(axis=1)
        touching = length(state.positions[:, None] - state.positions) < 2 * RADIUS
        collisions = touching.sum(axis=1) - 1  # Each touches itself.
        rewards = -nearest.sum() * (1 - params.local_ratio) - collisions * params.local_ratio
        return rewards, params.terminate_on_success and nearest.max() < CAPTURE_RADIUS

    @staticmethod
    def observe(state: State, agent: int) -> np.ndarray:
        """Its velocity, its position, the ways to landmarks and others, and zeros for messages."""
        here, before = state.positions[agent], np.arange(len(state.positions) - 1)
        others = state.positions[before + (before >= agent)]
        ways = (state.landmarks - here).ravel(), (others - here).ravel()
        return np.concatenate([state.velocities[agent], here, *ways, np.zeros(others.size)])

    def render(self, state: Any) -> np.ndarray:
        return pictures.particles(state.positions, RADIUS, state.landmarks)

    def validate(self, values: Mapping[str, np.ndarray]) -> None:
        check_range(values, 0, 1, "local_ratio")
