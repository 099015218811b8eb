"""batchsim in the timing loop, through its public calls."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from batchsim.bench.timing import TimedLoop, action_pool, made_legal
from batchsim.engine.env import BatchEnv

# Enough for an env to have tried other thread counts, and for episodes to have begun to end.
_WARM_UP_SECONDS, _WARM_UP_STEPS = 0.05, 24


def env_loop(env: BatchEnv) -> TimedLoop:
    """Reset `env`, and give the loop that steps it with random legal actions."""
    env.reset(seed=0)

    def step_and_reset(actions: np.ndarray) -> Any:
        result = env.step(actions)
        ended = result[2] | result[3]
        return env.reset(options={"reset_mask": ended}) if ended.any() else result

    def legal(actions: np.ndarray, before: Any) -> np.ndarray:
        masks = env.action_masks() if before is None else before[-1]["action_mask"]
        return made_legal(actions, masks, env.single_action_space, rng)

    mode, rng = env.autoreset_mode, np.random.default_rng(0)
    step = step_and_reset if mode is AutoresetMode.DISABLED else env.step
    pool = action_pool(env.single_action_space, env.num_envs, env.agents.axis if env.agents else ())
    prepare = legal if env.has_action_mask else None
    return TimedLoop(step, pool, env.num_envs, mode is AutoresetMode.NEXT_STEP, prepare)


def warm_loop(env: BatchEnv) -> TimedLoop:
    loop = env_loop(env)
    loop.run(_WARM_UP_SECONDS, _WARM_UP_STEPS)
    return loop
