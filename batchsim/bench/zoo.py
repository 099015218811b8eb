"""PPO's settings in RL Baselines3 Zoo, the tuned ones that Stable-Baselines3's authors publish.

From hyperparams/ppo.yml of github.com/DLR-RM/rl-baselines3-zoo, at commit 00128b5. Whatever is not
named keeps its default. "lin_x" falls in a line from x to 0 over `n_timesteps`.
"""

from typing import Any

ZOO: dict[str, dict[str, Any]] = {
    "CartPole-v1": {
        "n_envs": 8,
        "n_timesteps": 100_000,
        "n_steps": 32,
        "batch_size": 256,
        "gae_lambda": 0.8,
        "gamma": 0.98,
        "n_epochs": 20,
        "ent_coef": 0.0,
        "learning_rate": "lin_0.001",
        "clip_range": "lin_0.2",
    },
    "Pendulum-v1": {
        "n_envs": 4,
        "n_timesteps": 100_000,
        "n_steps": 1024,
        "gae_lambda": 0.95,
        "gamma": 0.9,
        "n_epochs": 10,
        "ent_coef": 0.0,
        "learning_rate": 1e-3,
        "clip_range": 0.2,
        "use_sde": True,
        "sde_sample_freq": 4,
    },
    "Acrobot-v1": {
        "normalize": True,
        "n_envs": 16,
        "n_timesteps": 1_000_000,
        "n_steps": 256,
        "gae_lambda": 0.94,
        "gamma": 0.99,
        "n_epochs": 4,
        "ent_coef": 0.0,
    },
    # As in release 2.0 of the Zoo. Its flat observations also spell out the mission, which never
    # changes; sb3_training.py leaves those 2,688 inputs out, and so trains faster.
    "MiniGrid-DoorKey-5x5-v0": {
        "normalize": True,
        "n_envs": 8,
        "n_timesteps": 100_000,
        "n_steps": 128,
        "gamma": 0.99,
        "learning_rate": 2.5e-4,
    },
}
