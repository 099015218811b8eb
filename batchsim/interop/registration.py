"""Gymnasium ids for the built-in tasks. `import batchsim` runs this, so it loads no engine."""

import gymnasium

_MINIGRID = [
    *(f"Empty-{size}x{size}" for size in (5, 6, 8, 16)),
    *(f"Empty-Random-{size}x{size}" for size in (5, 6)),
    *(f"DoorKey-{size}x{size}" for size in (5, 6, 8, 16)),
    "FourRooms",
    *(f"LavaCrossing{size}" for size in ("S9N1", "S9N2", "S9N3", "S11N5")),
    *(f"SimpleCrossing{size}" for size in ("S9N1", "S9N2", "S9N3", "S11N5")),
]

# Each task's time limit, and the return at which Gymnasium counts it as solved.
SPECS: dict[str, tuple[int | None, float | None]] = {
    "CartPole-v1": (500, 475.0),
    "Pendulum-v1": (200, None),
    "Acrobot-v1": (500, -100.0),
    "MountainCar-v0": (200, -110.0),
    "MountainCarContinuous-v0": (999, 90.0),
    "FrozenLake-v1": (100, 0.7),
    "FrozenLake8x8-v1": (200, 0.85),
    "Taxi-v4": (200, 8.0),
    **{f"MiniGrid-{name}-v0": (None, None) for name in _MINIGRID},  # They keep their own limits.
    # For make_vec. A single env refuses their agents, and says what takes them.
    "ConnectFour-v3": (None, None),
    "SimpleSpread-v4": (None, None),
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
