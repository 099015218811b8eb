"""Gymnasium ids for the built-in tasks. `import batchsim` runs this, so it loads no engine."""

import gymnasium

# Each task's time limit, and the return at which Gymnasium counts it as solved.
SPECS: dict[str, tuple[int | None, float | None]] = {
    "CartPole-v1": (500, 475.0),
    "Pendulum-v1": (200, None),
    "Acrobot-v1": (500, -100.0),
    "MountainCar-v0": (200, -110.0),
    "MountainCarContinuous-v0": (999, 90.0),
    "Trading-v0": (None, None),
}


def register() -> None:
    for task, (limit, solved) in SPECS.items():
        if f"batchsim/{task}" not in gymnasium.registry:
            gymnasium.register(
                f"batchsim/{task}",
                entry_point="batchsim.interop.single:SingleEnv",
                vector_entry_point="batchsim.tasks:make",
                max_episode_steps=limit,
                reward_threshold=solved,
                kwargs={"task": task},
            )
