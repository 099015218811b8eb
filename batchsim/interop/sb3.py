"""`to_sb3`. Its class is a module apart, since defining it imports PyTorch."""

from typing import Any

from gymnasium.vector import AutoresetMode, VectorEnv

from batchsim.engine.protocol import MODES, BatchSteppable, mode_of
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
    mode = mode_of(env)
    if mode is not AutoresetMode.SAME_STEP:
        name = next(name for name in MODES if MODES[name] is mode)
        raise ValueError(
            "Stable-Baselines3 expects a lane to restart in the step that ends its episode, and "
            f'this env is in {name} mode: make it with autoreset_mode="same_step"'
        )
    if env.single_observation_space.shape is None:
        raise TypeError(
            f"observations must be arrays, not {env.single_observation_space}: "
            "flatten them with a wrapper"
        )
    return BatchVecEnv(env)
