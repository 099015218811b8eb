"""The built-in tasks' PPO settings, and how many steps each gets by default.

They are tuned for the time to reach each task's usual target, so networks and batches are small.
"""

from typing import Any

_SMALL = {
    "rollout_steps": 64,
    "minibatch_size": 128,
    "hidden": (16, 16),
    "learning_rate": 6e-3,
    "decay_steps": 100_000,
}

PRESETS: dict[str | None, dict[str, Any]] = {
    "CartPole-v1": {
        "num_envs": 32,
        "minibatch_size": 64,
        "hidden": (8, 8),
        "learning_rate": 8e-3,
        "decay_steps": 25_000,
        "lam": 0.96,
        "clip_range": 0.3,
        "value_coef": 0.4,
        "entropy_coef": 0.0,
        "max_grad_norm": 0.25,
    },
    # Wide, lasting noise swings the pole up; the entropy bonus keeps it from shrinking too soon.
    "Pendulum-v1": {
        "num_envs": 96,
        "epochs": 3,
        "minibatch_size": 128,
        "hidden": (24, 24),
        "learning_rate": 8e-3,
        "decay_steps": 30_000,
        "gamma": 0.97,
        "lam": 0.9,
        "value_coef": 0.3,
        "entropy_coef": 0.1,
        "max_grad_norm": 0.4,
        "action_noise": 1.5,
        "noise_steps": 10,
    },
    "Acrobot-v1": _SMALL | {"entropy_coef": 0.0},
    # Fresh noise at each step cancels out, and the car never leaves the valley.
    "MountainCar-v0": _SMALL | {"noise_steps": 16},
    "MountainCarContinuous-v0": _SMALL
    | {"noise_steps": 16, "entropy_coef": 0.05, "action_noise": 2.0, "gamma": 0.997, "lam": 0.98},
    # A position pays within a few bars, so a longer horizon would add only noise.
    "Trading-v0": {
        "num_envs": 128,
        "epochs": 2,
        "hidden": (32, 32),
        "learning_rate": 2e-3,
        "gamma": 0.9,
        "lam": 0.85,
        "entropy_coef": 0.0,
        "action_noise": 0.5,
    },
}

TOTAL_STEPS: dict[str | None, int] = {
    None: 1_000_000,
    "CartPole-v1": 200_000,
    "Pendulum-v1": 500_000,
    "Acrobot-v1": 500_000,
    "MountainCarContinuous-v0": 500_000,
}
