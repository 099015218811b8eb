"""Small tasks that use the whole contract, and a slow version of `collect` for them."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

import batchsim


class Corridor(batchsim.Task):
    """Walk to the far end, where nothing is left to do. Walls mask the moves into them."""

    observation_space = Dict(
        image=Box(0, 255, (2, 5), np.uint8), place=Discrete(5), fuel=Box(-99, 9, (1,), np.float64)
    )
    action_space = Discrete(3, start=-1)
    max_episode_steps = 6

    class State:
        place: int
        fuel: float

    class Info:
        moved: int
        left: float

    def reset(state, rng):
        state.place, state.fuel = rng.integers(4), rng.uniform(5.0, 9.0)

    def step(state, action, info):
        state.place = min(max(state.place + action, 0), 4)
        state.fuel -= 0.1
        info.moved, info.left = action, state.fuel
        return 1.0 * action, state.place == 4

    def observe(state):
        image = np.zeros((2, 5), np.uint8)
        image[1, state.place] = 255
        return {"image": image, "place": state.place, "fuel": np.array([state.fuel])}

    def action_mask(state):
        return np.array([0 < state.place < 4, state.place % 2 == 1, state.place < 4])


class Herd(batchsim.Task):
    """Three agents move together, each in two ways, and each earns its own."""

    observation_space = Box(-50, 50, (2, 2), np.int16)
    action_space = MultiDiscrete([2, 3])
    agents = batchsim.Agents(3)
    max_episode_steps = 5

    class State:
        places = np.zeros(3, np.int64)

    def reset(state, rng):
        for agent in range(3):
            state.places[agent] = rng.integers(5)

    def step(state, action):
        state.places += action[:, 0] + action[:, 1]
        return 0.5 * state.places, state.places.sum() > 22

    def observe(state, agent):
        return np.array([[state.places[agent], agent], [state.places.sum(), 1]])

    def action_mask(state, agent):
        return np.array([True, agent != 1, state.places[agent] % 2 == 0, True, True])


class Nim(batchsim.Task):
    """Take 1 to 3 stones; who takes the last wins. Taking 2 earns another move, at a `toll`."""

    observation_space = Discrete(12)
    action_space = Discrete(3)
    agents = batchsim.Agents(2, take_turns=True)

    class State:
        stones: int
        mover: int

    class Params:
        toll: float = 0.0

    def reset(state, rng):
        state.stones, state.mover = rng.integers(5, 12), 0

    def step(state, action, params):
        state.stones -= action + 1
        gain = 1.0 if state.stones <= 0 else -params.toll * (action == 1)
        rewards = np.array([gain, -gain]) if state.mover == 0 else np.array([-gain, gain])
        if action != 1:
            state.mover = 1 - state.mover
        return rewards, state.stones <= 0

    def observe(state):
        return max(state.stones, 0)

    def action_mask(state):
        return np.arange(3) < state.stones

    def next_agent(state):
        return state.mover


def last_legal(env):
    """A policy for `env` that depends on its mask alone."""
    space = env.single_action_space
    edges = np.cumsum(np.ravel(getattr(space, "nvec", None) if space.shape else space.n))[:-1]

    def policy(observations, action_mask):
        parts = np.split(action_mask, edges, axis=-1)
        picks = [part.shape[-1] - 1 - part[..., ::-1].argmax(-1) for part in parts]
        return (np.stack(picks, -1) if space.shape else picks[0]) + space.start

    return policy


def transitions(task, seed, steps, **options):
    """One lane's first real transitions under `last_legal`, by the plainest public calls."""
    env = batchsim.make(task, 1, autoreset_mode="disabled", compiled=False, **options)
    (seen, info), policy, rows = env.reset(seed=seed), last_legal(env), []
    for _ in range(steps):
        row = {"observations": seen, "action_masks": info["action_mask"], "first": info["first"]}
        row |= {"actions": policy(seen, info["action_mask"]), "agents": info.get("agent")}
        seen, row["rewards"], row["terminated"], row["truncated"], info = env.step(row["actions"])
        rows.append(row | {"next_observations": seen, "next_agents": info.get("agent")})
        if row["terminated"] or row["truncated"]:
            seen, info = env.reset()
    return rows


def pick(value, index):
    if isinstance(value, dict):
        return {key: each[index] for key, each in value.items()}
    return None if value is None else value[index]
