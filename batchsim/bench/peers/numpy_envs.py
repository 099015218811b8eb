"""Peers that take and give NumPy arrays."""

from typing import Any

import gymnasium
import numpy as np

from batchsim.bench.peers.gymnasium_envs import own_python
from batchsim.bench.timing import NamedLoops, TimedLoop, action_pool
from batchsim.support.machine import usable_cores
from batchsim.tasks import TASKS

# The rules of version 4 differ only in options that are off by default.
_IN_ENVPOOL = {"Taxi-v4": "Taxi-v3"}


def gymnasium_sync(task: str, lanes: int, **options: Any) -> NamedLoops:
    if task not in TASKS:
        yield from own_python(task, lanes, **options)
        return
    env = gymnasium.make_vec(task, lanes, "sync", {"copy": False}, disable_env_checker=True)
    yield "no copies, no checker", _vector_loop(env)


def gymnasium_numpy(task: str, lanes: int) -> NamedLoops:
    yield "defaults", _vector_loop(gymnasium.make_vec(task, lanes, "vector_entry_point"))


def envpool(task: str, lanes: int) -> NamedLoops:
    import envpool

    cores, name = min(usable_cores(), lanes), _IN_ENVPOOL.get(task, task)
    pool = action_pool(envpool.make_spec(name).action_space, lanes)
    pool = [a.astype(np.int32) if a.dtype.kind == "i" else a for a in pool]
    for threads in sorted({1, max(cores // 2, 1), cores}):
        env = envpool.make(name, "gymnasium", num_envs=lanes, num_threads=threads, seed=0)
        env.reset()
        yield f"num_threads={threads}", TimedLoop(env.step, pool, lanes, resets_next_step=True)


def rlox(task: str, lanes: int) -> NamedLoops:
    import rlox

    pool = action_pool(gymnasium.make(task).action_space, lanes)
    pools: dict[str, list[Any]] = {"float32 actions": pool}
    if pool[0].dtype.kind == "i":
        pools = {
            "actions as a list": [actions.tolist() for actions in pool],
            "uint32 actions": [actions.astype(np.uint32) for actions in pool],
        }
    for name, given in pools.items():
        env = rlox.VecEnv(lanes, 0, task)
        env.reset_all(0)
        yield name, TimedLoop(env.step_all, given, lanes)


def sharpearena(task: str, lanes: int, **options: Any) -> NamedLoops:
    from sharpearena.vector import SharpeArenaVectorEnv

    yield "defaults", _vector_loop(SharpeArenaVectorEnv(lanes, **options))


def _vector_loop(env: Any) -> TimedLoop:
    env.reset(seed=0)
    pool = action_pool(env.single_action_space, env.num_envs)
    return TimedLoop(env.step, pool, env.num_envs, resets_next_step=True)
