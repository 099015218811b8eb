"""`to_sb3`. Its class is a module apart, since defining it imports PyTorch."""

from typing import Any

from gymnasium.spaces import Dict, Tuple
from gymnasium.vector import AutoresetMode, VectorEnv

from batchsim.engine.protocol import MODES, BatchSteppable, mode_of
from batchsim.interop.lanes import refuse_agents
from batchsim.support.extras import require


def to_sb3(env: BatchSteppable | VectorEnv) -> Any:
    """`env`, made with `autoreset_mode="same_step"`, as a VecEnv for Stable-Baselines3.

    Episodes are reported as by its Monitor, so the result stands in for `make_vec_env`'s.
    """
    require("stable_baselines3", "sb3", "to_sb3")
    from batchsim.interop.sb3_env import BatchVecEnv

    if not isinstance(env, BatchSteppable | VectorEnv):
        raise TypeError(
            f"to_sb3 takes a batched env, not {type(env).__name__}: "
            'try to_sb3(batchsim.make("CartPole-v1", 8, autoreset_mode="same_step"))'
        )
    refuse_agents(getattr(env, "unwrapped", env), "Stable-Baselines3")
    mode = mode_of(env)
    if mode is not AutoresetMode.SAME_STEP:
        name = next(name for name in MODES if MODES[name] is mode)
        raise ValueError(
            "Stable-Baselines3 expects a lane to restart in the step that ends its episode, and "
            f'this env is in {name} mode: make it with autoreset_mode="same_step"'
        )
    space = env.single_observation_space
    parts: Any = space.spaces if isinstance(space, Dict | Tuple) else [space]
    if any(part.shape is None for part in (parts.values() if isinstance(space, Dict) else parts)):
        raise TypeError(
            f"observations must be arrays, or one Dict or Tuple of arrays, not {space}: "
            "flatten them with a wrapper, such as gymnasium.wrappers.FlattenObservation"
        )
    return BatchVecEnv(env)
